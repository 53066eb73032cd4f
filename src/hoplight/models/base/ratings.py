"""What the rating models share: the rating matrix, and taking in ratings that training never saw."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from hoplight.data.appending import padded
from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.blocks import each_joined
from hoplight.data.events import Events
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.features.evidence import Evidence, strongest

_MOST_FOLDED = 1000


def rating_matrix(events: Events) -> csr_array:
    """Users by items. A rating of 0 is a stored entry like any other."""
    users, items = (events.rows[name].to_numpy() for name in ("user", "item"))
    ratings = events.numbers("rating")
    counts = np.zeros(events.user_count + 1, np.int64)

    def entries_of(block: Ragged) -> tuple[Floats, Ints]:
        latest_first = block.values[(users[block.values] >= 0) & ~np.isnan(ratings[block.values])][::-1]
        pairs = users[latest_first].astype(np.int64) * events.item_count + items[latest_first]
        rows = latest_first[np.unique(pairs, return_index=True)[1]]
        np.add.at(counts, users[rows] + 1, 1)
        return ratings[rows].astype(np.float32), items[rows].astype(np.int64)

    entries = each_joined(map(entries_of, events.by_owner.blocks()), events.rows["rating"].count())
    return csr_array((*entries, counts.cumsum()), shape=(events.user_count, events.item_count))


def has_ratings(matrix: csr_array, queries: QueryBatch) -> Bools:
    stored_counts = np.append(np.diff(matrix.indptr), 0)[queries.users]
    return np.asarray((stored_counts > 0) | (queries.request_history.items.lengths > 0))


def ratings_of(
    matrix: csr_array, events: Events, queries: QueryBatch, row: int, stored: bool = True
) -> tuple[Ints, Floats]:
    """One query's items and ratings. One in the request replaces a stored one, and no rating counts as well liked."""
    user = queries.users[row]
    low, high = events.scale or (0, 1)
    entries = slice(*matrix.indptr[user : user + 2]) if stored and user >= 0 else slice(0)
    history = queries.request_history
    given = history.ratings[history.items.offsets[row] : history.items.offsets[row + 1]]
    given = np.clip(np.nan_to_num(given, nan=low + 0.9 * (high - low)), low, high)
    items = np.append(matrix.indices[entries], history.items[row])
    ratings = np.append(matrix.data[entries], given)
    _, places_from_end = np.unique(items[::-1], return_index=True)
    kept = np.sort(len(items) - 1 - places_from_end)[-_MOST_FOLDED:]
    return items[kept], ratings[kept]


@dataclass(frozen=True)
class Factors:
    """`rating(u, i) = users[u] · items[i]`. The last user is the average one, and stands for anyone unknown.

    A new user's vector is the average one's plus a ridge regression on `codes`, which are the item vectors scaled
    so that their dot products are the covariance of two ratings, in units of the noise.
    """

    users: Floats
    items: Floats
    codes_of: Callable[[Floats], Floats]

    @cached_property
    def codes(self) -> Floats:
        return self.codes_of(self.items)

    def with_items(self, count: int, unrated: Floats) -> Self:
        """For `count` items, of which those that it lacks have the vector `unrated`."""
        grown = replace(self, items=padded(self.items, count, unrated))
        if "codes" in vars(self):
            vars(grown)["codes"] = padded(self.codes, count, self.codes_of(unrated))
        return grown

    def score(self, users: Ints, candidates: Ints) -> Floats:
        if len(candidates) == 1:
            return np.asarray(self.users[users] @ self.items[candidates[0]].T)
        return np.stack([self.items[items] @ self.users[user] for user, items in zip(users, candidates, strict=True)])

    def shares(self, user: int, items: Ints, ratings: Floats, candidates: Ints) -> Floats:
        """What each rating adds to each candidate's prediction for `user`: `ratings × candidates`."""
        codes = self.codes[items].astype(np.float64)
        coefficients = np.linalg.solve(
            codes @ codes.T + np.eye(len(items)), ratings - self.items[items] @ self.users[user]
        )
        return np.asarray((coefficients[:, None] * codes).astype(np.float32) @ self.codes[candidates].T)

    def score_queries(self, matrix: csr_array, events: Events, queries: QueryBatch, candidates: Ints) -> Floats:
        scores = self.score(queries.users, candidates)
        for row, items in rows_with_request_ratings(queries, candidates):
            requested = ratings_of(matrix, events, queries, row, stored=False)
            scores[row] += self.shares(queries.users[row], *requested, items).sum(axis=0)
        return scores

    def explain(self, matrix: csr_array, events: Events, query: QueryBatch, items: Ints) -> list[list[Evidence]]:
        """The liked items whose ratings lift each prediction most above the average user's."""
        rated, ratings = ratings_of(matrix, events, query, 0)
        is_reason = np.isin(rated, query.items.values)[:, None] & (rated[:, None] != items)
        shares = np.where(is_reason, self.shares(-1, rated, ratings, items), 0)
        return [
            [Evidence(int(rated[at]), float(column[at]), key="rated_alike") for at in strongest(column)]
            for column in shares.T
        ]


def rows_with_request_ratings(queries: QueryBatch, candidates: Ints) -> Iterator[tuple[int, Ints]]:
    """The queries that bring ratings, each with its candidates."""
    for row in np.flatnonzero(queries.request_history.items.lengths):
        yield int(row), candidates[row % len(candidates)]
