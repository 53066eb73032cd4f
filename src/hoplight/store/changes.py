"""Bringing a model up to date with a store's deletions and changes to the catalogue."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import polars as pl

from hoplight.data.catalogue import GRAPH_TABLES, Catalogue
from hoplight.data.extending import Revisable, extended, nothing_revisable
from hoplight.errors import HoplightError, cause_of
from hoplight.features.text import with_text_vectors
from hoplight.recommender.items import revisable_columns
from hoplight.recommender.recommender import Recommender
from hoplight.recommender.storage import ModelMetadata
from hoplight.store.contract import Change, Deletions, Store
from hoplight.tables import read_items, read_table
from hoplight.tables.schema import for_new_items


@dataclass(frozen=True)
class Backlog:
    """The changes and deletions that a model lacks, up to the position `end` of the store with this identity."""

    identity: str
    end: int
    changes: list[Change]
    deletions: Deletions

    @classmethod
    def read(cls, store: Store, model: Recommender) -> Self:
        offset = model.metadata.change_offsets.get(store.identity, 0)
        # A server may be writing, so the end is fixed before anything is read.
        end = max(offset, store.end())
        return cls(store.identity, end, changes_between(store, offset, end), store.deletions(offset))

    @property
    def is_empty(self) -> bool:
        return not (self.changes or self.deletions.users)

    def apply_to(self, model: Recommender) -> list[str]:
        """Changes `model` as if it had taken each change when it was made, and says why any had to be left out."""
        changes = [change for change in self.changes if change.get("tables")]
        indexed_count = max((place + 1 for place, one in enumerate(changes) if not one.get("keeps_index")), default=0)
        metadata = model.metadata
        catalogue, problems = with_changes(model.data.catalogue, changes[:indexed_count], metadata)
        if indexed_count:
            model.take_catalogue(catalogue.settled())
        is_revisable = revisable_columns(metadata.schema)
        # An added item is scored as it first came, whatever was revised later.
        for later in _additions_and_revisions(model.data.catalogue, changes[indexed_count:]):
            catalogue, later_problems = with_changes(model.data.catalogue, later, metadata, is_revisable)
            model.take_catalogue(catalogue)
            problems += later_problems
        self.note_in(model)
        return problems

    def note_in(self, model: Recommender) -> None:
        """The hidden items, the deletions, and how far the model has come."""
        metadata = model.metadata
        hidden = set(metadata.hidden)
        for change in self.changes:
            hidden.update(change.get("hide", ()))
            hidden.difference_update(change.get("show", ()))
        model.amend(
            hidden=sorted(hidden),
            deleted_users=sorted({*metadata.deleted_users, *self.deletions.users}),
            masked_users=sorted({*metadata.masked_users, *self.deletions.users}),
            deleted_sessions=sorted({*metadata.deleted_sessions, *self.deletions.sessions}),
            change_offsets=metadata.change_offsets | {self.identity: self.end},
        )


def _additions_and_revisions(catalogue: Catalogue, changes: Sequence[Change]) -> tuple[list[Change], list[Change]]:
    """The changes that bring new items, without their rows about known ones. And those rows."""
    additions: list[Change] = []
    revisions: list[Change] = []
    added: set[str] = set()
    for change in changes:
        rows = change["tables"].get("items", [])
        new = {row["item"] for row in rows if catalogue.items.code_of(str(row["item"])) < 0} - added
        added |= new
        tables = change["tables"] | {"items": [row for row in rows if row["item"] in new]}
        if any(tables.values()):
            additions.append({**change, "tables": tables})
        if known_rows := [row for row in rows if row["item"] not in new]:
            revisions.append({**change, "tables": {"items": known_rows}})
    return additions, revisions


def item_values_of(changes: Sequence[Change]) -> list[Change]:
    """Their rows of `items` alone, which can be applied again without undoing anything later."""
    return [
        {"tables": {"items": change["tables"]["items"]}, "time": change["time"]}
        for change in changes
        if "items" in change.get("tables", {})
    ]


def changes_between(store: Store, after: int, until: int) -> list[Change]:
    """Each has its `time`."""
    return [{"time": position, **change} for position, change in store.changes(after) if position <= until]


def with_changes(
    catalogue: Catalogue,
    changes: Sequence[Change],
    metadata: ModelMetadata,
    is_revisable: Revisable = nothing_revisable,
) -> tuple[Catalogue, list[str]]:
    """The same catalogue as applying them in turn gives, in few steps. Also says why any had to be left out."""
    changes = [change for change in changes if change.get("tables")]
    known = {"title", "text", *catalogue.table.columns}
    # The change that brings an attribute fixes its type, so it is read alone.
    are_alike = len(changes) == 1 or all(known.issuperset(_columns_of(change)) for change in changes)
    if not changes:
        return catalogue, []
    if are_alike:
        try:
            return changed(catalogue, changes, metadata, is_revisable), []
        except HoplightError as error:
            if len(changes) == 1:
                return catalogue, [f"Left out a stored change to the catalogue. {error}"]
    middle = len(changes) // 2
    catalogue, early_problems = with_changes(catalogue, changes[:middle], metadata, is_revisable)
    catalogue, late_problems = with_changes(catalogue, changes[middle:], metadata, is_revisable)
    return catalogue, early_problems + late_problems


def changed(
    catalogue: Catalogue, changes: Sequence[Change], metadata: ModelMetadata, is_revisable: Revisable
) -> Catalogue:
    """Applies the changes in one step, or refuses them all. A value that is older than the catalogue's is left out."""
    try:
        graph_tables = {}
        for name in GRAPH_TABLES:
            rows = [row for change in changes for row in change.get("tables", {}).get(name, ())]
            if rows:
                # The reader keeps an entity's first name, and here the latest counts.
                graph_tables[name] = read_table(name, _as_text(rows[::-1] if name == "entities" else rows))[0]
        values, times = _latest_values(changes)
        items, source, _ = read_items(values, for_new_items(metadata.schema))
        items = catalogue.without_older(catalogue.in_own_types(items, source.spellings), times)
        items = with_text_vectors(items, metadata.text_encoder, catalogue.table)
        taken = [name for name in times.columns[1:] if name in items.columns and items[name].count()]
        times = times.select("item", *(pl.when(items[name].is_not_null()).then(name) for name in taken))
        return extended(catalogue, items, times, graph_tables, is_revisable)
    except pl.exceptions.PolarsError as error:
        raise HoplightError(f"These items do not fit the catalogue ({cause_of(error)}). Check their fields.") from None


def _columns_of(change: Change) -> set[str]:
    return {_column_name(name) for row in change["tables"].get("items", ()) for name in row}


def _column_name(field: str) -> str:
    return field.strip().lower()


def _latest_values(changes: Sequence[Change]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A row of text for each item, and the time of each value."""
    values: dict[str, dict[str, Any]] = {}
    times: dict[str, dict[str, int]] = {}
    for change in sorted(changes, key=lambda change: change["time"]):
        for row in change["tables"].get("items", ()):
            given = {_column_name(name): value for name, value in row.items() if value is not None}
            values.setdefault(row["item"], {}).update(given)
            times.setdefault(row["item"], {}).update(dict.fromkeys(given, change["time"]))
    # With all three columns there, no attribute is taken for one of them.
    text = _as_text(list(values.values()), ("item", "title", "text"))
    columns = [pl.Series(name, [row.get(name) for row in times.values()], pl.Int64) for name in text.columns[1:]]
    return text, pl.DataFrame([text["item"], *columns])


def _as_text(rows: Sequence[dict[str, Any]], first_columns: Sequence[str] = ()) -> pl.DataFrame:
    """As a CSV file would hold them, so that values read alike by every route."""
    names = dict.fromkeys([*first_columns, *(name for row in rows for name in row)])
    return pl.DataFrame([pl.Series(name, [_cell(row.get(name)) for row in rows], pl.String) for name in names])


def _cell(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)
