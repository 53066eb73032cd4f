"""A store's entries, in the forms that a model takes."""

import json
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import polars as pl

from hoplight.data.dataset import Dataset
from hoplight.errors import HoplightError
from hoplight.recommender.recommender import Recommender
from hoplight.store.contract import Change, Event

_ROWS_AT_ONCE = 100_000
_KEYS = {"items": "item", "entities": "entity"}
_SCHEMA = pl.Schema(
    zip(
        Event._fields,
        (pl.String(), pl.Int64(), pl.String(), pl.String(), pl.Float64(), pl.Boolean(), pl.Float64()),
        strict=True,
    )
)


def as_dataset(events: Iterable[Event], timed: bool) -> Dataset | None:
    """Every event has a time, which is left out unless the model's own rows are `timed`."""
    source = iter(events)
    parts = [
        pl.DataFrame(rows, _SCHEMA, orient="row") for rows in iter(lambda: list(islice(source, _ROWS_AT_ONCE)), [])
    ]
    if not parts:
        return None
    rows = pl.concat(parts).sort("time", maintain_order=True).cast({"time": pl.Datetime("us")})
    rows = rows.select(column for column in rows if column.count() and (timed or column.name != "time"))
    # The reader drops a row with no label from a table that has some.
    return Dataset(rows.with_columns(pl.col("label").fill_null(True)) if "label" in rows.columns else rows)


def apply_change(model: Recommender, change: Change) -> None:
    """A change that does not fit the catalogue is refused, and leaves the model as it was."""
    if tables := change.get("tables"):
        frames = {name: _as_text(rows, _KEYS.get(name)) for name, rows in tables.items()}
        # `add_items` wants items, and one that is known changes nothing.
        items = frames.pop("items") if "items" in frames else model.data.catalogue.table.select("item").head(1)
        # With both columns there, no attribute is taken for one of them, whatever rows it comes with.
        items = items.with_columns(pl.lit(None, pl.String).alias(name) for name in {"title", "text"} - {*items.columns})
        try:
            model.add_items(items, **frames)
        except pl.exceptions.PolarsError as error:
            cause = str(error).partition("\n")[0]
            raise HoplightError(f"These items do not fit the catalogue ({cause}). Check their fields.") from None
    model.hide_items(change.get("hide", ()))
    model.hide_items(change.get("show", ()), hidden=False)


def apply_changes(model: Recommender, changes: Sequence[Change]) -> list[str]:
    """Applies as many at once as it can, since each step indexes the catalogue. Says why any had to be left out."""
    try:
        apply_change(model, _joined(changes))
    except HoplightError as error:
        if len(changes) == 1:
            return [f"Left out a stored change to the catalogue. {error}"]
        middle = len(changes) // 2
        return apply_changes(model, changes[:middle]) + apply_changes(model, changes[middle:])
    return []


def _joined(changes: Sequence[Change]) -> Change:
    tables: dict[str, list[dict[str, Any]]] = {}
    hidden: dict[str, bool] = {}
    for change in changes:
        for name, rows in change.get("tables", {}).items():
            tables.setdefault(name, []).extend(rows)
        hidden |= dict.fromkeys(change.get("hide", ()), True) | dict.fromkeys(change.get("show", ()), False)
    hide, show = ([item for item in hidden if hidden[item] is wanted] for wanted in (True, False))
    return {"tables": tables, "hide": hide, "show": show}


def _as_text(rows: Sequence[dict[str, Any]], key: str | None) -> pl.DataFrame:
    """As a CSV file would hold them, so that the one reader finds their types. The last word on a `key` counts."""
    merged: dict[Any, dict[str, Any]] = {}
    for place, row in enumerate(rows):
        given = {name.strip().lower(): value for name, value in row.items() if value is not None}
        merged.setdefault(row[key] if key else place, {}).update(given)
    names = dict.fromkeys(name for row in merged.values() for name in row)
    return pl.DataFrame(
        [pl.Series(name, [_cell(row.get(name)) for row in merged.values()], pl.String) for name in names]
    )


def _cell(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)
