"""Held-out rows as integers, and the questions with known answers that they pose."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import polars as pl

from hoplight.data.arrays import Bools, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.event_rows import GROUPS, with_every_column
from hoplight.data.events import Events
from hoplight.data.ragged import Ragged, spans
from hoplight.data.vocabulary import Vocabulary

_LONGEST_PREFIX = 200
_LARGEST_BASKET_ASKED = 15


@dataclass(frozen=True)
class HeldOut:
    """Rows that training never saw: events, or `item` and `related`, or a `prefix` of clicks and the `item` after it.

    `users` and `items` extend the training data's, so whatever it does not know has a number past its own.
    Events also have `is_liked`, `is_target` and `occasion`. `test_only` marks the items of the training catalogue that
    it would not have had without these rows.
    """

    rows: pl.DataFrame
    users: Vocabulary
    items: Vocabulary
    test_only: Bools | None = None

    @classmethod
    def of_events(cls, events: Events, chosen: Bools, users: Vocabulary, items: Vocabulary) -> Self:
        facts = {"is_liked": events.liked, "is_target": events.is_target, "occasion": events.occasions}
        rows = events.rows.filter(chosen).with_columns(**{name: values[chosen] for name, values in facts.items()})
        return cls(rows, users, items)

    @classmethod
    def encode(cls, train: Dataset, table: pl.DataFrame) -> Self:
        """From a test file's rows, with raw ids. A `session` that is a list holds the clicks before the `item`."""
        is_prefixes = table.schema.get("session") == pl.List(pl.String)
        named = [table[name] for name in ("item", "related") if name in table.columns]
        clicks = table["session"].explode().drop_nulls() if is_prefixes else pl.Series(dtype=pl.String)
        items = train.catalogue.items.extended(Vocabulary.of(*named, clicks).ids)
        codes = pl.DataFrame({column.name: items.encode(column) for column in named})
        if is_prefixes:
            prefixes = Ragged.from_lengths(
                table["session"].list.len().to_numpy().astype(np.int64), items.encode(clicks)
            )
            return cls(codes.with_columns(prefix=prefixes.to_series()), train.users, items)
        if "related" in table.columns:
            return cls(codes, train.users, items)
        rows = with_every_column(table)
        users = train.users.extended(Vocabulary.of(rows["user"]).ids)
        numbers = {name: Vocabulary.of(rows[name]).encode(rows[name]) for name in GROUPS}
        rows = rows.with_columns(codes["item"], user=users.encode(rows["user"]), **numbers)
        events = Events.of(rows, len(items), len(users), train.events.ordered, {}, train.events.policy)
        return cls.of_events(replace(events, scale=train.events.scale), np.ones(len(rows), np.bool_), users, items)

    def __len__(self) -> int:
        return len(self.rows)


@dataclass(frozen=True)
class Questions:
    """Each row asks for a list, for its user or from its `starts`, and has the `relevant` items that it should hold."""

    users: Ints
    starts: Ragged
    excluded: Ragged
    relevant: Ragged

    @classmethod
    def starting_from(cls, starts: Ragged, relevant: Ragged) -> Self:
        return cls(np.full(len(starts), -1), starts, Ragged.empty(len(starts)), relevant)

    def __len__(self) -> int:
        return len(self.users)

    def take(self, rows: Ints) -> Self:
        return type(self)(*(getattr(self, field.name).take(rows) for field in fields(self)))

    def among(self, is_candidate: Bools) -> Self:
        """Those that have a relevant item among the candidates, and only these as relevant."""
        relevant = self.relevant.filter(is_candidate[self.relevant.values])
        return replace(self, relevant=relevant).take(np.flatnonzero(relevant.lengths))


def feed_questions(train: Dataset, test: HeldOut) -> Questions:
    """For each user, what they converted on."""
    likes = test.rows.filter(pl.col("is_target"), pl.col("user") >= 0)
    by_user = likes.group_by("user", maintain_order=True).agg(pl.col("item").unique(maintain_order=True))
    nothing = Ragged.empty(len(by_user))
    return Questions(_ints(by_user["user"]), nothing, nothing, Ragged.from_series(by_user["item"]))


def next_click_questions(train: Dataset, test: HeldOut) -> Questions:
    """Every click but a session's first, with the clicks before it."""
    if "prefix" in test.rows.columns:
        return Questions.starting_from(
            Ragged.from_series(test.rows["prefix"]), Ragged.singles(_ints(test.rows["item"]))
        )
    sessions = _liked_sequences(test.rows.filter(pl.col("session") >= 0))
    lengths = np.minimum(np.arange(len(sessions.values)) - sessions.offsets[sessions.rows], _LONGEST_PREFIX)
    targets = np.flatnonzero(lengths > 0)
    prefixes = Ragged.from_lengths(
        lengths[targets], sessions.values[spans(targets - lengths[targets], lengths[targets])]
    )
    return Questions.starting_from(prefixes, Ragged.singles(sessions.values[targets]))


def related_item_questions(train: Dataset, test: HeldOut) -> Questions:
    """For each item, those paired with it or liked right after it. The lists leave out what training paired."""
    pairs = test.rows
    if "related" not in pairs.columns:
        sequences = _liked_sequences(pairs)
        places = np.flatnonzero(sequences.ages > 0)
        pairs = pl.DataFrame({"item": sequences.values[places], "related": sequences.values[places + 1]})
        pairs = pairs.filter(pl.col("item") != pl.col("related"))
    by_item = pairs.group_by("item", maintain_order=True).agg(pl.col("related").unique(maintain_order=True))
    asked = _ints(by_item["item"])
    first, second = train.pair_codes.T
    known = Ragged.from_rows(np.append(first, second), np.append(second, first), len(test.items))
    return Questions(
        np.full(len(asked), -1), Ragged.singles(asked), known.take(asked), Ragged.from_series(by_item["related"])
    )


def basket_questions(train: Dataset, test: HeldOut) -> Questions:
    """From a random half of each basket, the rest. Every other one names its user, as only some queries do."""
    lines = test.rows.filter(pl.col("is_target")).unique(["occasion", "item"], maintain_order=True)
    lines = lines.with_columns(lot=np.random.default_rng(0).random(len(lines)))
    baskets = lines.group_by("occasion", maintain_order=True).agg(pl.col("user").first(), pl.col("item").sort_by("lot"))
    baskets = baskets.filter(pl.col("item").list.len() > 1)
    items = Ragged.from_series(baskets["item"])
    is_given = items.ages < np.minimum(items.lengths // 2, _LARGEST_BASKET_ASKED)[items.rows]
    users = np.where(np.arange(len(items)) % 2 == 0, -1, _ints(baskets["user"]))
    return Questions(users, items.filter(is_given), Ragged.empty(len(items)), items.filter(~is_given))


def _liked_sequences(rows: pl.DataFrame) -> Ragged:
    likes = rows.filter(pl.col("is_liked"))
    return Ragged.from_series(likes.group_by("session", "user", maintain_order=True).agg("item")["item"])


def _ints(column: pl.Series) -> Ints:
    return column.to_numpy().astype(np.int64)
