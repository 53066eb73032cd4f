"""The stage between ranking and the cut to k, at which rules shape each list."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Self

import numpy as np

from hoplight.data.arrays import Floats, Ints
from hoplight.data.kernels import as_ints
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.data.vocabulary import Vocabulary
from hoplight.ensemble.candidates import is_permitted
from hoplight.ensemble.ensemble import Ensemble
from hoplight.ensemble.scoring import SCORES_AT_ONCE
from hoplight.query import ListOptions
from hoplight.recommender.appeal import Trials
from hoplight.recommender.rule_kernels import (
    BY_DIVERSITY,
    CapArrays,
    PageArrays,
    Parts,
    Placed,
    SparseRows,
    fill_places,
    give_trials,
)
from hoplight.recommender.rules import Rulebook, Rules

_LEAST_DEPTH = 64
_DEEPENING = 8
_NO_VECTORS = np.zeros(1, np.int64), np.zeros(0, np.int64), np.zeros(0, np.float32), np.zeros(0, np.float32)
_NO_APPEAL = np.zeros(0)
_LOWEST_SCORE = np.finfo(np.float32).min
_NOTABLE_FACTOR = 1.05


@dataclass(frozen=True)
class Page:
    """`B × k` items, filled up with -1, and what the rules did.

    Attributes:
        placed: Each item's `Placed`.
        causes: The rules that made a better item give way: a bit for each cap, and `BY_DIVERSITY`.
        chances: The probability that each item had of standing there.
    """

    items: Ints
    scores: Floats
    placed: Ints
    causes: Ints
    chances: Floats

    @classmethod
    def empty(cls, size: int, k: int) -> "Page":
        shape = size, k
        zeros = np.zeros(shape, np.int64)
        return cls(np.full(shape, -1), np.zeros(shape, np.float32), zeros, zeros.copy(), np.ones(shape))

    @property
    def arrays(self) -> PageArrays:
        return self.items, self.scores, self.placed, self.causes, self.chances

    def put(self, rows: Ints, other: "Page", start: int) -> None:
        """Takes these rows from `other`, from its place `start` on."""
        for name, array in vars(other).items():
            getattr(self, name)[rows, : array.shape[1] - start] = array[:, start:]


@dataclass(frozen=True)
class Feedback:
    """What a placement adds to a request.

    Attributes:
        sunk: For each query, a factor for each item that its user keeps passing over.
        explore: The share of places that go to items on trial.
        rng: Draws those places and items.
    """

    sunk: Sequence[Mapping[str, float]]
    explore: float
    rng: np.random.Generator


@dataclass(frozen=True)
class _Sunk:
    """For each query, the items that its user keeps passing over, and their factors."""

    items: Ragged
    factors: Floats

    @classmethod
    def of(cls, sunk: Sequence[Mapping[str, float]], vocabulary: Vocabulary) -> Self:
        codes = vocabulary.look_up([item for one in sunk for item in one])
        factors = np.array([factor for one in sunk for factor in one.values()], np.float64)
        return cls(Ragged.from_lengths(np.array([len(one) for one in sunk]), codes), factors)

    def factors_of(self, row: int, item: int) -> Floats:
        """One, or none."""
        return np.asarray(self.factors[(self.items.rows == row) & (self.items.values == item)])


@dataclass(frozen=True)
class _Exploration:
    share: float
    trials: Trials
    rng: np.random.Generator


@dataclass(frozen=True)
class _Ranking:
    """Whoever ranks a batch, and what turns its scores into log odds."""

    ensemble: Ensemble
    log_odds: Callable[[Floats], Floats]
    approximate: bool


@dataclass(frozen=True)
class _Search:
    """One look for candidates: the best `depth` of each of `parts`, from shortlists made for lists of `shortlist`."""

    parts: list[tuple[Ints, float]]
    """Some of the permitted items, and the largest log boost among them."""
    shortlist: int
    depth: int


@dataclass(frozen=True)
class Reranker:
    """Applies one request's rules."""

    rules: Rules
    log_odds: Callable[[Ensemble, Floats], Floats]
    sunk: _Sunk
    exploration: _Exploration | None

    @classmethod
    def of(
        cls,
        rulebook: Rulebook,
        size: int,
        options: ListOptions,
        log_odds: Callable[[Ensemble, Floats], Floats],
        feedback: Feedback | None,
    ) -> Self | None:
        """For `size` queries. None if the ranking is to stand as it is."""
        rules = rulebook.read(options, always=feedback is not None and bool(feedback.explore or any(feedback.sunk)))
        if rules is None:
            return None
        if feedback is None:
            return cls(rules, log_odds, _Sunk(Ragged.empty(size), np.zeros(0)), None)
        sunk = _Sunk.of(feedback.sunk, rulebook.data.catalogue.items)
        exploration = _Exploration(feedback.explore, rulebook.trials, feedback.rng) if feedback.explore else None
        return cls(rules, log_odds, sunk, exploration)

    def fill(
        self, page: Page, rows: Ints, ensemble: Ensemble, queries: QueryBatch, permitted: Ints, approximate: bool
    ) -> None:
        """Fills these `rows` of the request's page, for which `queries` ask."""
        ranking = _Ranking(ensemble, partial(self.log_odds, ensemble), approximate)
        k, offset = page.items.shape[1], self.rules.offset
        if offset >= permitted.size:
            return
        whole = Page.empty(len(queries), min(offset + k, permitted.size))
        self._pin(whole, queries, permitted)
        unfilled = np.arange(len(queries))
        for search in self._searches(permitted, k):
            step = max(1, SCORES_AT_ONCE // (search.depth * len(search.parts)))
            blocks = [unfilled[start : start + step] for start in range(0, len(unfilled), step)]
            unfilled = np.concatenate([self._extend(whole, one, rows[one], ranking, queries, search) for one in blocks])
            if not len(unfilled):
                break
        whole = _closed_up(whole)
        if self.exploration is not None and queries.allowed is None:
            self._explore(whole, queries, permitted, self.exploration)
        page.put(rows, whole, offset)

    def _pin(self, page: Page, queries: QueryBatch, permitted: Ints) -> None:
        length = page.items.shape[1]
        pins = sorted(self.rules.pins.items())
        pins = [(place, item) for place, item in pins if is_permitted(permitted, np.array(item))]
        for number, (place, item) in enumerate(pins):
            # Where fewer items are permitted than were asked for, the pins move up to the end of the list.
            place = min(place, length - len(pins) + number)
            page.items[:, place] = item
            page.items[queries.excluded.rows[queries.excluded.values == item], place] = -1
        if queries.allowed is not None:
            page.items[~queries.allowed.holds(page.items)] = -1
        page.placed[page.items >= 0] = Placed.BY_PIN

    def _searches(self, permitted: Ints, k: int) -> Iterator[_Search]:
        """Ever wider, and the same for every offset, so that the pages of a list follow one another."""
        rules = self.rules
        depth = max(_LEAST_DEPTH, 2 * k)
        parts = [(permitted, rules.boosts.largest_log)]
        yield _Search(parts, k, depth)
        if rules.boosts.each:
            tiers = rules.boosts.tiers[permitted[0]]
            members = [permitted[:, tiers == tier] for tier in np.unique(tiers)]
            parts = [(np.ascontiguousarray(items), float(rules.boosts.logs[items].max())) for items in members]
            yield _Search(parts, k, depth)
        while True:
            depth *= _DEEPENING
            yield _Search(parts, depth, depth)

    def _extend(
        self, page: Page, rows: Ints, request_rows: Ints, ranking: _Ranking, queries: QueryBatch, search: _Search
    ) -> Ints:
        """Fills further places of these rows. Gives those that a wider search could fill further still."""
        rules, sunk = self.rules, self.sunk
        found, parts = _found(ranking, queries.subset(rows), search)
        appeal = _NO_APPEAL if rules.appeal is None else rules.appeal
        adjustments = rules.boosts.logs, appeal, sunk.items.offsets, sunk.items.values, sunk.factors
        return fill_places(
            found, parts, request_rows, adjustments, self._caps, rules.diversity, self._vectors, rows, page.arrays
        )

    def _explore(self, page: Page, queries: QueryBatch, permitted: Ints, exploration: _Exploration) -> None:
        give_trials(
            exploration.trials.among(permitted),
            exploration.trials.claims,
            exploration.share,
            exploration.rng.random(page.items.shape),
            self.rules.offset,
            (as_ints(queries.excluded.offsets), as_ints(queries.excluded.values)),
            self._caps,
            page.arrays,
        )

    @property
    def _caps(self) -> CapArrays:
        caps = self.rules.caps
        return caps.groups.offsets, caps.groups.values, caps.limits, caps.origins

    @property
    def _vectors(self) -> SparseRows:
        likeness = self.rules.likeness
        if likeness is None:
            return _NO_VECTORS
        return likeness.indptr, likeness.indices, likeness.data, np.zeros(likeness.shape[1], np.float32)

    def effects(self, page: Page) -> list[list[str]]:
        """What the rules did to each listed item, list by list."""
        return [list(self._effects_on(page, row, place)) for row, place in np.argwhere(page.items >= 0).tolist()]

    def _effects_on(self, page: Page, row: int, place: int) -> Iterator[str]:
        rules, item = self.rules, int(page.items[row, place])
        if page.placed[row, place] == Placed.BY_PIN:
            yield f"pinned at {next(pinned + 1 for pinned, one in rules.pins.items() if one == item)}"
            return
        if page.placed[row, place] == Placed.ON_TRIAL:
            yield f"on trial, with a chance of {page.chances[row, place]:.2g}"
            return
        for boost in rules.boosts.each:
            if boost.applies[item]:
                yield f"{'boosted' if boost.factor >= 1 else 'lowered'} ×{boost.factor:g} by {boost.condition}"
        if rules.appeal is not None and abs(rules.appeal[item]) > np.log(_NOTABLE_FACTOR):
            how = "clicked" if rules.appeal[item] > 0 else "passed over"
            yield f"×{np.exp(rules.appeal[item]):.2g}, since it is often {how} in lists"
        for factor in self.sunk.factors_of(row, item):
            yield f"×{factor:.2g}, since this user keeps passing it over"
        causes = int(page.causes[row, place])
        yield from (f"moved up by the cap {text}" for bit, text in enumerate(rules.caps.texts) if causes >> bit & 1)
        if causes & BY_DIVERSITY:
            yield f"moved up by diversity {rules.diversity:g}"


def _found(ranking: _Ranking, queries: QueryBatch, search: _Search) -> tuple[tuple[Ints, Floats, Floats], Parts]:
    """Candidates with their scores and log odds, part after part."""
    ranked = []
    counts_of_more = []
    for permitted, _ in search.parts:
        shortlist = ranking.ensemble.retrieve(
            queries, permitted, min(search.shortlist, permitted.size), ranking.approximate
        )
        ranked.append(ranking.ensemble.rank(queries, shortlist, min(search.depth, shortlist.shape[1])))
        if shortlist is not permitted and search.shortlist < search.depth:
            counts_of_more.append(1)
        else:
            counts_of_more.append(search.depth if search.depth < permitted.size else search.depth + 1)
    items, scores = ranked[0] if len(ranked) == 1 else map(np.hstack, zip(*ranked, strict=True))
    scores = np.maximum(scores, _LOWEST_SCORE, dtype=np.float32)
    ends = np.array(list(accumulate(some.shape[1] for some, _ in ranked)))
    largest_boosts = np.array([largest for _, largest in search.parts])
    return (as_ints(items), scores, ranking.log_odds(scores)), (ends, np.array(counts_of_more), largest_boosts)


def _closed_up(page: Page) -> Page:
    """Moves pins up to the end of each list that ran out of items before them."""
    is_empty = page.items < 0
    if not is_empty.any():
        return page
    order = np.argsort(is_empty, axis=1, kind="stable")
    return Page(**{name: np.take_along_axis(array, order, axis=1) for name, array in vars(page).items()})
