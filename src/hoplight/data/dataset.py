"""A team's tables, read and numbered."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Self, TypedDict, Unpack

import numpy as np
import polars as pl

from hoplight.data.arrays import Bools, Ints
from hoplight.data.attributes import vector_names
from hoplight.data.catalogue import Catalogue
from hoplight.data.events import Events
from hoplight.data.vocabulary import Vocabulary
from hoplight.errors import unknown_name
from hoplight.tables import TABLES, ItemSource, ReadOptions, Source, TableReport, find_sources, read_tables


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
    encoding: str
    separator: str | None
    date_order: Literal["day-first", "month-first"] | None
    events: Mapping[str, str]


class Dataset:
    """Interactions, and whatever else is known about the items.

    Each table is a path, or a Polars or pandas frame. `report` says what was read, guessed and left out.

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
        missing: Cells that mean "no value", such as `"NA"`.
        encoding: The encoding of text files.
        separator: The separator of text files. Found by default.
        date_order: How to read a date such as 03/04/2020.
        events: What values of the `event` column mean, as in `{"fav": "intent"}`.
    """

    catalogue: Catalogue
    users: Vocabulary
    events: Events
    pairs: pl.DataFrame
    report: tuple[TableReport, ...]
    read_options: ReadOptions
    item_source: ItemSource | None
    schema: Mapping[str, Any]

    def __init__(self, interactions: Source, **options: Unpack[DatasetOptions]) -> None:
        given = {"interactions": interactions} | {name: value for name, value in options.items() if value is not None}
        for name in given.keys() - {"interactions", *DatasetOptions.__annotations__}:
            raise unknown_name("table or reading option", name, DatasetOptions.__annotations__)
        self.read_options = ReadOptions(**{name: given[name] for name in given if name not in TABLES})  # type: ignore[arg-type]
        tables = read_tables({name: given[name] for name in TABLES if name in given}, self.read_options)
        self.report = tables.report
        self.item_source = tables.item_source
        self.schema = tables.schema
        self.catalogue = Catalogue.build(tables)
        logs = [log for log in (tables.interactions, tables.impressions) if log is not None and "user" in log.columns]
        self.users = Vocabulary.of(*(log["user"] for log in logs))
        self.events = Events.build(tables, self.catalogue.items, self.users)
        pairs = pl.DataFrame(schema=["item", "related"]) if tables.pairs is None else tables.pairs
        self.pairs = pl.DataFrame({name: self.catalogue.items.encode(pairs[name]) for name in ("item", "related")})

    @classmethod
    def read(cls, path: str | os.PathLike[str], **options: Unpack[DatasetOptions]) -> Self:
        """Reads one interactions file, or a folder of files named after the tables.

        Args:
            path: The file or the folder.
            options: As for `Dataset`. A table given here adds to the folder's, or replaces one.
        """
        given = {name: value for name, value in options.items() if value is not None}
        return cls(**{**find_sources(path), **given})  # type: ignore[arg-type]

    @classmethod
    def from_parts(cls, catalogue: Catalogue, users: Vocabulary, events: Events, pairs: pl.DataFrame) -> Self:
        """A data set from parts that are numbered already: a split, or what a model folder holds."""
        data = cls.__new__(cls)
        data.catalogue, data.users, data.events, data.pairs = catalogue, users, events, pairs
        data.report = ()
        data.read_options = ReadOptions()
        data.item_source = None
        data.schema = {}
        return data

    @property
    def pair_codes(self) -> Ints:
        """`pairs` as a `P × 2` array."""
        return self.pairs.to_numpy().astype(np.int64)

    def with_catalogue(self, catalogue: Catalogue) -> Self:
        """The same events over a catalogue that extends this one's."""
        return self.from_parts(catalogue, self.users, replace(self.events, item_count=len(catalogue)), self.pairs)

    def with_events(self, keep: Bools) -> Self:
        return self.from_parts(self.catalogue, self.users, self.events.filter(keep), self.pairs)

    def fingerprint(self, *facts: object) -> str:
        """Tells this data, with these facts about a job, from any other. Polars' own hashes change between versions."""
        digest = hashlib.sha256(repr(facts).encode())
        digest.update(self.catalogue.texts.str.join("\n").item().encode())
        for ids in (self.users.ids, self.catalogue.items.ids):
            digest.update(ids.str.join("\n").item().encode())
        vectors = [self.catalogue.table[name] for name in vector_names(self.catalogue.table)]
        columns = [*self.events.rows.drop("event_id", strict=False), *self.pairs, *self.catalogue.graph.triples]
        for column in [*columns, *(vector.explode() for vector in vectors)]:
            digest.update(column.to_physical().cast(pl.Float64).fill_null(-1).to_numpy().tobytes())
        return digest.hexdigest()

    def __repr__(self) -> str:
        return (
            f"<Dataset of {len(self.events):,} events, {len(self.users):,} users, {len(self.catalogue):,} items "
            f"and {len(self.catalogue.graph.triples):,} triples>"
        )
