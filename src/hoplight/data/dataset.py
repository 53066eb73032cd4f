"""A team's tables, read and numbered."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, Self, TypedDict, Unpack

import numpy as np
import polars as pl

from hoplight.data.arrays import Bools, Ints
from hoplight.data.attributes import vector_names
from hoplight.data.blocks import slices
from hoplight.data.catalogue import Catalogue
from hoplight.data.decoding import table_of
from hoplight.data.events import Events
from hoplight.data.people import People
from hoplight.data.profiling import with_policy
from hoplight.data.ragged import Ragged
from hoplight.data.vocabulary import Vocabulary, as_enum
from hoplight.errors import unknown_name
from hoplight.tables import (
    TABLES,
    ItemSource,
    ReadOptions,
    Source,
    TableReport,
    Tables,
    find_sources,
    read_compact_tables,
)
from hoplight.tables.long_columns import mapped_column
from hoplight.tables.roles import LOG_IDS
from hoplight.tables.schema import with_schema
from hoplight.tables.sources.folders import with_folder_schema

_MANY_EVENTS = 5_000_000
_MANY_NEW_ITEMS = 0.1


class DatasetOptions(TypedDict, total=False):
    """The optional tables, and how to read them all."""

    items: "Source | None"
    users: "Source | None"
    graph: "Source | None"
    links: "Source | None"
    entities: "Source | None"
    mentions: "Source | None"
    impressions: "Source | None"
    pairs: "Source | None"
    columns: Mapping[str, str]
    missing: Sequence[str]
    encoding: str | None
    separator: str | None
    date_order: Literal["day-first", "month-first"] | None
    events: Mapping[str, str]
    sql: str | Mapping[str, str] | None
    schema: str | os.PathLike[str] | Mapping[str, Any] | None


def _read_options(given: Mapping[str, Any]) -> ReadOptions:
    for name in given.keys() - {"interactions", *DatasetOptions.__annotations__}:
        raise unknown_name("table or reading option", name, DatasetOptions.__annotations__)
    return ReadOptions(**{name: value for name, value in given.items() if name not in TABLES})


class Dataset:
    """Interactions, and whatever else is known about the items.

    Each table is a path, a pattern, a database, a Polars or pandas frame, or a SciPy sparse matrix. `report` says what
    was read, guessed and left out, and `schema` holds those choices.

    Args:
        interactions: What people did: `item`, and a `user` or a `session`.
        items: The catalogue: `item`, `title`, `text` and attributes.
        users: What is known of people: `user` and attributes.
        graph: A knowledge graph: `head`, `relation`, `tail`.
        links: Each item's entity: `item`, `entity`.
        entities: Entities' names: `entity`, `name`.
        mentions: Entities in titles: `item`, `entity`, `start`, `end`.
        impressions: What was shown together: `impression`, `user`, `item`, `label`.
        pairs: Known related items: `item`, `related`.
        columns: Which column plays a role, as in `{"user": "CustomerID"}`.
        missing: Cells that mean "no value", such as `"NA"`, or `"user=0"` for one role.
        encoding: The encoding of text files.
        separator: The separator of text files. Found by default.
        date_order: How to read a date such as 03/04/2020.
        events: What values of the `event` column mean, as in `{"fav": "intent"}`.
        sql: The query that gives the interactions, or a query for each table by its name.
        schema: A schema file, or the schema of a data set or of a model. The other options come before it.
    """

    catalogue: Catalogue
    users: Vocabulary
    events: Events
    pairs: pl.DataFrame
    people: People
    listed: Bools | None
    """Which items a catalogue lists, whether or not they have events. None if all are known apart from the log."""
    report: tuple[TableReport, ...]
    read_options: ReadOptions
    item_source: ItemSource | None
    schema: Mapping[str, Any]
    cancelled: pl.DataFrame | None
    """The rows of cancelled orders, with raw ids. They are no events, and an update takes back those that it holds."""

    def __init__(self, interactions: Source, **options: Unpack[DatasetOptions]) -> None:
        given = {"interactions": interactions} | {name: value for name, value in options.items() if value is not None}
        reading = with_schema(_read_options(given))
        tables = read_compact_tables({name: given[name] for name in TABLES if name in given}, reading)
        _compact(tables.interactions)
        self.read_options = replace(reading, sql=None)  # For test files, which the queries do not name.
        self.report = tables.report
        self.item_source = tables.item_source
        self.schema = tables.schema
        self.cancelled = tables.cancelled
        self.catalogue = Catalogue.build(tables)
        logs = [log for log in (tables.interactions, tables.impressions) if log is not None and "user" in log.columns]
        self.users = Vocabulary.of(*(log["user"] for log in logs))
        self.events = with_policy(Events.build(tables, self.catalogue.items, self.users))
        self.people = People.build(tables.users, self.events.rows)
        self._users_table = tables.users
        self.listed = _listed(tables, self.catalogue)
        if unmatched := self.events.unmatched_returns:
            note = f"Found {unmatched:,} returns of what the log has no earlier purchase of."
            self.report = (replace(self.report[0], notes=(*self.report[0].notes, note)), *self.report[1:])
        pairs = pl.DataFrame(schema=["item", "related"]) if tables.pairs is None else tables.pairs
        self.pairs = pl.DataFrame({name: self.catalogue.items.encode(pairs[name]) for name in ("item", "related")})

    @classmethod
    def read(cls, path: str | os.PathLike[str], **options: Unpack[DatasetOptions]) -> Self:
        """Reads one interactions file, a pattern, a folder, a zip or a database.

        Args:
            path: Its path or URL. A folder's `hoplight.toml` is its schema, unless one is given.
            options: As for `Dataset`. A table given here adds to the folder's, or replaces one.
        """
        given = {name: value for name, value in options.items() if value is not None}
        reading = with_folder_schema(path, _read_options(given))
        return cls(**{**find_sources(path, reading, given), **given, **vars(reading)})

    @classmethod
    def from_parts(
        cls, catalogue: Catalogue, users: Vocabulary, events: Events, pairs: pl.DataFrame, people: People
    ) -> Self:
        """A data set from parts that are numbered already: a split, or what a model folder holds."""
        data = cls.__new__(cls)
        data.catalogue = catalogue
        data.users = users
        data.events = events
        data.pairs = pairs
        data.people = people
        data.listed = None
        data._users_table = None
        data.report = ()
        data.read_options = ReadOptions()
        data.item_source = None
        data.schema = {}
        data.cancelled = None
        return data

    @property
    def is_large(self) -> bool:
        """Whether an epoch takes so long, and a model so much memory, that each one fitted has to earn its place."""
        return len(self.events) > _MANY_EVENTS or self.catalogue.is_large

    @property
    def has_many_new_items(self) -> bool:
        """Whether a notable part of the catalogue is known only by what it is."""
        is_new = self.events.is_new if self.listed is None else self.events.is_new & self.listed
        return self.catalogue.has_features and bool(is_new.mean() > _MANY_NEW_ITEMS)

    @property
    def pair_codes(self) -> Ints:
        """`pairs` as a `P × 2` array."""
        return self.pairs.to_numpy().astype(np.int64)

    def with_catalogue(self, catalogue: Catalogue) -> Self:
        """The same events over a catalogue that extends this one's."""
        if len(catalogue) == len(self.catalogue):
            return self.replaced(catalogue=catalogue)
        return self.replaced(catalogue=catalogue, events=replace(self.events, item_count=len(catalogue)), listed=None)

    def with_events(self, keep: Bools) -> Self:
        return self.replaced(events=self.events.filter(keep))

    def with_policy(self, target: str | None, repeats: bool | None) -> Self:
        """With the user's choices, if there are any, in place of what the log suggests."""
        if target is None and repeats is None:
            return self
        return self.replaced(events=with_policy(self.events, target, repeats))

    def replaced(self, **parts: Any) -> Self:
        data = self.from_parts(self.catalogue, self.users, self.events, self.pairs, self.people)
        data.__dict__.update({"listed": self.listed, **parts})
        return data

    @cached_property
    def owner_traits(self) -> Ragged:
        return self.people.of_owners(self.events.rows, self.users, self.events.owner_count)

    def table(self, name: str) -> pl.DataFrame:
        """A table as it was understood: a Polars frame with raw ids and the roles' names.

        Args:
            name: Such as `"interactions"`, which has a Boolean `positive`, and keeps every row that was not dropped.
        """
        if name not in TABLES:
            raise unknown_name("table", name, TABLES)
        if name == "users" and self._users_table is not None:
            return self._users_table
        return table_of(name, self.catalogue, self.users, self.events, self.pairs, self.people)

    def fingerprint(self, *facts: object) -> str:
        """Tells this data, with these facts about a job, from any other. Polars' own hashes change between versions."""
        digest = hashlib.sha256(repr(facts).encode())
        digest.update(self.catalogue.texts.str.join("\n").item().encode())
        for ids in (self.users.ids, self.catalogue.items.ids):
            digest.update(ids.str.join("\n").item().encode())
        vectors = [self.catalogue.table[name] for name in vector_names(self.catalogue.table)]
        digest.update(repr((self.events.policy, self.people.traits.rows())).encode())
        digest.update(self.owner_traits.values.tobytes())
        columns = [
            *self.events.rows.select(pl.exclude(pl.String, pl.Categorical)),
            *self.pairs,
            *self.catalogue.graph.triples,
        ]
        for column in [*columns, *(vector.explode() for vector in vectors)]:
            for block in slices(len(column)):
                digest.update(column[block].to_physical().cast(pl.Float64).fill_null(-1).to_numpy().tobytes())
        return digest.hexdigest()

    def __repr__(self) -> str:
        return (
            f"<Dataset of {len(self.events):,} events, {len(self.users):,} users, {len(self.catalogue):,} items "
            f"and {len(self.catalogue.graph.triples):,} triples>"
        )


def _compact(log: pl.DataFrame) -> None:
    """In place, so that each column is freed before the next is copied."""
    for place, name in enumerate(log.columns):
        # Sessions are many, and are never looked up, so a table of their ids would only cost memory.
        is_compact = name not in LOG_IDS or name == "session"
        log.replace_column(place, mapped_column(log[name] if is_compact else as_enum(log[name])))


def _listed(tables: Tables, catalogue: Catalogue) -> Bools:
    is_from_log = tables.item_source is None or tables.item_source.is_derived
    listing = tables.links if is_from_log else tables.items
    named = [] if listing is None else [listing["item"]]
    named += [] if tables.pairs is None else [tables.pairs["item"], tables.pairs["related"]]
    return catalogue.items.ids.is_in(Vocabulary.of(*named).ids.implode()).to_numpy()
