"""The lists that answer a batch of queries, as a frame or as JSON."""

from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import accumulate
from typing import NotRequired, Self, TypeAlias

import numpy as np
import polars as pl
from pydantic_core import to_json
from typing_extensions import TypedDict

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.catalogue import Catalogue
from hoplight.recommender.reasons import PATHS, Path, Reason
from hoplight.recommender.requests import Skipped
from hoplight.recommender.reranking import Page, Reranker

# Every row of a list carries them, so more would make a frame grow with their number times k.
MOST_SKIPPED_IN_A_FRAME = 100
MOST_CACHED_RANKS = 1000
_NOTHING_SKIPPED = pl.Series("skipped", [None], pl.List(pl.String))

_Labels: TypeAlias = tuple[pl.DataFrame, pl.Series, pl.Series]
"""`query` and `rank`; `source`; and `skipped`."""


class Recommended(TypedDict):
    item: str
    title: str | None
    score: float
    reason: NotRequired[str]
    paths: NotRequired[list[Path]]
    rules: NotRequired[list[str]]


class Answer(TypedDict):
    """`source` is the model or the fallback that answered, and `skipped` the ids that the model does not know."""

    items: list[Recommended]
    source: str | None
    skipped: list[str]
    version: str | None


@dataclass(frozen=True)
class Lists:
    """`B × k` items, filled up with -1, their scores, and the rows that the fallback answered."""

    items: Ints
    scores: Floats
    fell_back: Bools
    page: Page | None = None
    """What rules did to them."""

    @classmethod
    def empty(cls, size: int, k: int) -> Self:
        return cls(np.full((size, k), -1), np.zeros((size, k), np.float32), np.zeros(size, np.bool_))


@dataclass(frozen=True)
class Result:
    """`sources` names the model and its fallback. `reasons`, if they were asked for, has one for each listed item."""

    catalogue: Catalogue
    lists: Lists
    sources: tuple[str, str]
    skipped: Skipped
    reasons: list[Reason] | None
    version: str | None
    reranker: Reranker | None = None

    def to_frame(self) -> pl.DataFrame:
        """One row for each listed item."""
        items, scores = self._entries()
        places, source, skipped = self._labels(len(scores))
        return places.hstack([*_entry_columns(self.catalogue, items, scores), source, *self._explanations(), skipped])

    def _labels(self, length: int) -> _Labels:
        fell_back = self.lists.fell_back
        if len(fell_back) == 1 and length <= MOST_CACHED_RANKS and not self.skipped and not self._unknown_pins:
            source = self.sources[1] if fell_back[0] else self.sources[0]
            return _labels_of_one_list(self._first_rank, length, source)
        rows, places = (self.lists.items >= 0).nonzero()
        sources = source_column(self.sources, fell_back[rows])
        return pl.DataFrame({"query": rows, "rank": places + self._first_rank}), sources, self._skipped_column(rows)

    def _explanations(self) -> list[pl.Series]:
        if self.reasons is None:
            return []
        # Polars reads nested lists from JSON several times as quickly as from Python's own.
        texts = [to_json(one["paths"], inf_nan_mode="null").decode() for one in self.reasons]
        paths = pl.Series("paths", texts, pl.String).str.json_decode(PATHS)
        columns = [pl.Series("reason", [one["reason"] for one in self.reasons], pl.String), paths]
        if (effects := self._effects()) is not None:
            columns.append(pl.Series("rules", effects, pl.List(pl.String)))
        return columns

    def to_answers(self) -> list[Answer]:
        """One JSON object for each query."""
        items, scores = self._entries()
        ids, titles = self.catalogue.items.ids[items].to_list(), self.catalogue.titles[items].to_list()
        entries: list[Recommended] = [
            {"item": item, "title": title, "score": score}
            for item, title, score in zip(ids, titles, scores.tolist(), strict=True)
        ]
        for entry, reason in zip(entries, self.reasons or (), strict=False):
            entry["reason"] = reason["reason"]
            entry["paths"] = reason["paths"]
        for entry, effects in zip(entries, self._effects() or (), strict=False):
            entry["rules"] = effects
        starts = list(accumulate(self._lengths(), initial=0))
        answers: list[Answer] = []
        for row, fell_back in enumerate(self.lists.fell_back.tolist()):
            listed = entries[starts[row] : starts[row + 1]]
            source = self.sources[1] if fell_back else self.sources[0]
            skipped = self._skipped_in(row) if self.skipped or self._unknown_pins else []
            answers.append(
                {"items": listed, "source": source if listed else None, "skipped": skipped, "version": self.version}
            )
        return answers

    def chances(self) -> list[list[float]]:
        """For each query, the probability that each item had of standing in its place."""
        chances: Floats = np.ones(self.lists.items.shape) if self.lists.page is None else self.lists.page.chances
        return [row[:length] for row, length in zip(chances.tolist(), self._lengths(), strict=True)]

    def _lengths(self) -> list[int]:
        lengths: list[int] = (self.lists.items >= 0).sum(axis=1).tolist()
        return lengths

    @property
    def _first_rank(self) -> int:
        return 1 if self.reranker is None else 1 + min(self.reranker.rules.offset, len(self.catalogue))

    def _effects(self) -> list[list[str]] | None:
        if self.reasons is None or self.reranker is None or self.lists.page is None:
            return None
        return self.reranker.effects(self.lists.page)

    def _entries(self) -> tuple[pl.Series, Floats]:
        """The listed items and their scores, list by list."""
        items, scores = self.lists.items, self.lists.scores
        is_one_full_list = len(items) == 1 and -1 not in items[0].tolist()
        listed = 0 if is_one_full_list else items >= 0
        return pl.Series("", items[listed].astype(np.uint32)), scores[listed]

    def _skipped_in(self, row: int) -> list[str]:
        return list(dict.fromkeys([*self.skipped.get(row, ()), *self._unknown_pins]))

    @property
    def _unknown_pins(self) -> list[str]:
        return [] if self.reranker is None else self.reranker.rules.unknown_pins

    def _skipped_column(self, rows: Ints) -> pl.Series:
        if not self.skipped and not self._unknown_pins:
            return _NOTHING_SKIPPED.new_from_index(0, len(rows))
        places = np.zeros(len(self.lists.items), np.uint32)
        places[list(self.skipped)] = np.arange(1, len(self.skipped) + 1)
        skipped = [self._unknown_pins, *map(self._skipped_in, self.skipped)]
        lists = [ids[:MOST_SKIPPED_IN_A_FRAME] or None for ids in skipped]
        return pl.Series("skipped", lists, pl.List(pl.String)).gather(places[rows])


def frame_of_one_list(catalogue: Catalogue, items: Ints, scores: Floats, source: str) -> pl.DataFrame:
    """`Result.to_frame` for one list, with no reasons and nothing skipped."""
    if items.item(-1) < 0:
        items, scores = items[items >= 0], scores[items >= 0]
    places, sources, skipped = _labels_of_one_list(1, len(items), source)
    return places.hstack([*_entry_columns(catalogue, pl.Series("", items.astype(np.uint32)), scores), sources, skipped])


def _entry_columns(catalogue: Catalogue, items: pl.Series, scores: Floats) -> tuple[pl.Series, ...]:
    """`item`, `title` and `score`."""
    return catalogue.items.ids[items], catalogue.titles[items], pl.Series("score", scores)


def source_column(sources: tuple[str, str], fell_back: Bools) -> pl.Series:
    names = _as_series(sources)
    if np.count_nonzero(fell_back):
        return names[pl.Series(fell_back.astype(np.uint32))]
    return names.new_from_index(0, len(fell_back))


@lru_cache(256)
def _labels_of_one_list(first_rank: int, length: int, source: str) -> _Labels:
    """Making them anew would take as long as a simple model takes to rank the items."""
    places = pl.DataFrame({"query": np.zeros(length, np.int64), "rank": np.arange(length) + first_rank})
    return places, pl.Series("source", [source] * length, pl.String), _NOTHING_SKIPPED.new_from_index(0, length)


@cache
def _as_series(sources: tuple[str, str]) -> pl.Series:
    return pl.Series("source", sources)
