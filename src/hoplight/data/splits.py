"""Holding out the latest part of a data set, or a random part where rows have no order."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from hoplight.data.arrays import Bools, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.events import SESSION_GAP, Events
from hoplight.data.ragged import Ragged
from hoplight.data.tasks import Task

HELD_OUT_SHARE = 0.1


@dataclass(frozen=True)
class Split:
    """`test` has raw ids, as a test file would. `held_out` marks the events that `train` lacks."""

    train: Dataset
    test: pl.DataFrame
    held_out: Bools


def split(
    data: Dataset, task: Task, seed: int, most_queries: int | None = None, session_gap: float = SESSION_GAP
) -> Split:
    """Holds out a tenth of `data`, or less if that would make more than about `most_queries` ranked lists."""
    rng, events, pairs = np.random.default_rng(seed), data.events, data.pairs
    limit = most_queries or len(events) + len(pairs)
    if task == "related" and len(pairs):
        return without_pairs(data, _last_groups(undirected(pairs), limit // 2 + 1, rng))
    if task in ("feed", "rating"):
        held_out = _latest_of_each_user(events, limit, rng)
    elif task == "next":
        sessions = events.session_numbers(session_gap)
        held_out = _last_groups(sessions, limit, None)
        events = replace(events, rows=events.rows.with_columns(session=sessions))
    elif task == "related":
        groups = events.ints("session" if events.has("session") else "owner")
        held_out = _last_groups(groups, limit, None if events.has("session") or events.ordered else rng)
    else:
        # Scoring a pair costs far less than ranking the catalogue, so clicks can afford more.
        held_out = _last_groups(_judged(events), 20 * limit, None if events.has("time") else rng)
    test = as_table(data, events.filter(held_out))
    return Split(
        data.with_events(~held_out),
        neighbouring_likes(test, events.liked[held_out]) if task == "related" else test,
        held_out,
    )


def without_pairs(data: Dataset, held: Bools) -> Split:
    """Relatedness goes both ways, so each held-out pair is asked about from either end."""
    test = pl.DataFrame({side.name: data.catalogue.items.decode(side.to_numpy()) for side in data.pairs.filter(held)})
    both_ways = pl.concat([test, test.select(item="related", related="item")]).unique(maintain_order=True)
    train = Dataset.from_parts(data.catalogue, data.users, data.events, data.pairs.filter(~held))
    return Split(train, both_ways, np.zeros(len(data.events), np.bool_))


def _latest_of_each_user(events: Events, limit: int, rng: np.random.Generator) -> Bools:
    """The last tenth of the rows of each of the `limit` users who were active last."""
    order = np.arange(len(events)) if events.ordered else rng.permutation(len(events))
    order = order[events.ints("user")[order] >= 0]
    by_user = Ragged.from_rows(events.ints("user")[order], order, events.user_count)
    # Draws go by rows, not by users, so that the spelling of ids cannot change the split.
    last_rows = np.append(by_user.values, 0)[by_user.offsets[1:] - 1]
    rounding, lots = rng.random((2, len(events)))[:, last_rows]
    # Rounding at random gives users with few rows their share too. Everyone keeps a row.
    counts = np.minimum((by_user.lengths * HELD_OUT_SHARE + rounding).astype(int), by_user.lengths - 1)
    users = np.flatnonzero(counts > 0)
    counts[users[np.argsort((last_rows if events.ordered else lots)[users])][:-limit]] = 0
    held_out = np.zeros(len(events), np.bool_)
    held_out[by_user.values[by_user.ages < counts[by_user.rows]]] = True
    return held_out


def _last_groups(groups: Ints, most_rows: int, shuffle: np.random.Generator | None) -> Bools:
    """Whole groups, from the last to begin, up to a tenth of the rows. Rows of group -1 always stay."""
    names, firsts, sizes = np.unique(groups[groups >= 0], return_index=True, return_counts=True)
    order = np.argsort(-firsts) if shuffle is None else shuffle.permutation(len(names))
    rows_before = np.cumsum(sizes[order]) - sizes[order]
    chosen = order[:-1][rows_before[:-1] < min(int(HELD_OUT_SHARE * sizes.sum()), most_rows)]
    return np.isin(groups, names[chosen])


def _judged(events: Events) -> Ints:
    """A group for each impression, or else for each of the users' rows that has a label."""
    if events.has("impression"):
        # With no time to cut at, a user's other impressions would give away more than the future does.
        impressions = events.ints("impression")
        return impressions if events.has("time") else np.where(impressions < 0, -1, events.ints("owner"))
    is_judged = events.rows["label"].is_not_null().to_numpy()
    return np.where(is_judged & (events.ints("user") >= 0), np.arange(len(events)), -1)


def undirected(pairs: pl.DataFrame) -> Ints:
    """One group for a pair and its mirror image, which would give it away."""
    low, high = np.sort(pairs.to_numpy(), axis=1).T
    return np.asarray(low * (high.max() + 1) + high)


def as_table(data: Dataset, events: Events) -> pl.DataFrame:
    rows = events.rows.with_columns(pl.col("user", "session", "impression").replace(-1, None))
    return rows.with_columns(
        pl.col("session", "impression").cast(pl.String),
        item=data.catalogue.items.ids.gather(rows["item"]),
        user=data.users.ids.gather(rows["user"]),
    )


def neighbouring_likes(rows: pl.DataFrame, liked: Bools) -> pl.DataFrame:
    """Pairs of items that one owner liked one after the other."""
    pairs = rows.filter(liked).select("item", related=pl.col("item").shift(-1).over("owner", "session"))
    return pairs.filter(pl.col("item") != pl.col("related"))
