"""The ways to hold out a part of a data set: at one moment for everyone, each user's latest, or at random.

Rows go in units, such as a session or an impression, which are never cut. Unit -1 is no question for the task.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias, get_args

import numpy as np
import polars as pl

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.events import SESSION_GAP, Events
from hoplight.data.held_out import HeldOut
from hoplight.errors import HoplightError, unknown_name

Method: TypeAlias = Literal["time", "latest", "random"]
METHODS: tuple[Method, ...] = get_args(Method)
VALIDATION_SHARE = 0.1


@dataclass(frozen=True)
class Split:
    """`held_out` marks the events that `train` lacks."""

    train: Dataset
    test: HeldOut
    held_out: Bools


@dataclass(frozen=True)
class SplitRule:
    """How one task's data is split.

    Attributes:
        units: Each row's unit, for a split in order.
        random_units: The same for a random split, where other rows could give a unit away.
        validation: The events that `fit` holds out, given about how many questions they may pose.
        ordered_default: What `evaluate` does where the rows have an order.
        cuts_sessions: Whether pauses make sessions, where the data has none.
        splits_pairs: Whether known pairs, where there are any, are held out in place of events.
    """

    units: Callable[[Events], Ints]
    random_units: Callable[[Events], Ints]
    validation: Callable[[Events, int, np.random.Generator], Bools]
    ordered_default: Method = "time"
    cuts_sessions: bool = False
    splits_pairs: bool = False

    def for_validation(self, data: Dataset, seed: int, most_queries: int, session_gap: float = SESSION_GAP) -> Split:
        """Holds out a tenth of `data`, or less if that would make more than about `most_queries` questions."""
        rng = np.random.default_rng(seed)
        if self._uses_pairs(data):
            return _without_pairs(data, _last_units(_mirrored_pairs(data.pairs), most_queries // 2 + 1, rng))
        events = self._events(data, session_gap)
        held_out = self.validation(events, most_queries, rng)
        return _without_events(data, events, held_out, held_out)

    def for_test(self, data: Dataset, method: str, share: float, seed: int) -> Split:
        """Holds out about `share` of what the task asks about."""
        if method not in METHODS:
            raise unknown_name("split", method, METHODS)
        if not 0 < share < 1:
            raise HoplightError(f"The test share must lie between 0 and 1, such as 0.2, not {share}.")
        if obstacle := self._obstacle(data, method):
            raise HoplightError(f"The `{method}` split needs {obstacle}. Use --split random, or give a --test file.")
        rng = np.random.default_rng(seed)
        if self._uses_pairs(data):
            return _without_pairs(data, _at_random(_mirrored_pairs(data.pairs), share, rng))
        events = self._events(data, SESSION_GAP)
        units = self.random_units(events) if method == "random" else self.units(events)
        if method == "random":
            held_out = _at_random(units, share, rng)
        elif method == "time":
            held_out = _after_cut(events, units, share)
        else:
            held_out = _latest_of_each_user(events, units, share)
        return _without_events(data, events, held_out, held_out & (units >= 0))

    def default_method(self, data: Dataset) -> Method:
        if self._obstacle(data, "time"):
            return "random"
        return self.ordered_default if data.events.ordered else "time"

    def _uses_pairs(self, data: Dataset) -> bool:
        return self.splits_pairs and len(data.pairs) > 0

    def _events(self, data: Dataset, session_gap: float) -> Events:
        events = data.events
        if not self.cuts_sessions:
            return events
        return replace(events, rows=events.rows.with_columns(session=events.session_numbers(session_gap)))

    def _obstacle(self, data: Dataset, method: str) -> str | None:
        if method == "random":
            return None
        if self._uses_pairs(data):
            return "an order, which `pairs` lack"
        if not data.events.ordered and not data.events.has("time"):
            return "a `time` column"
        return "a `user` column" if method == "latest" and not data.events.has("user") else None


def _without_events(data: Dataset, events: Events, held_out: Bools, is_asked: Bools) -> Split:
    test = HeldOut(events.rows.filter(is_asked), data.users, data.catalogue.items)
    return Split(data.with_events(~held_out), test, held_out)


def _without_pairs(data: Dataset, is_held: Bools) -> Split:
    """Relatedness goes both ways, so each held-out pair is asked about from either end."""
    held = data.pairs.filter(is_held)
    both_ways = pl.concat([held, held.select(item="related", related="item")]).unique(maintain_order=True)
    train = Dataset.from_parts(data.catalogue, data.users, data.events, data.pairs.filter(~is_held))
    return Split(train, HeldOut(both_ways, data.users, data.catalogue.items), np.zeros(len(data.events), np.bool_))


def _mirrored_pairs(pairs: pl.DataFrame) -> Ints:
    """One unit for a pair and its mirror image, which would give it away."""
    low, high = np.sort(pairs.to_numpy(), axis=1).T
    return np.asarray(low * (high.max() + 1) + high)


def _at_random(units: Ints, share: float, rng: np.random.Generator) -> Bools:
    names = np.unique(units[units >= 0])
    return np.isin(units, rng.permutation(names)[: round(share * len(names))])


def _after_cut(events: Events, units: Ints, share: float) -> Bools:
    """Every row from the cut on, so that nothing in training is later than anything in the test."""
    moments = events.rows["time"].cast(pl.Int64) if events.has("time") else pl.int_range(len(events), eager=True)
    asked = moments.filter(units >= 0).drop_nulls().sort()
    if not len(asked):
        return np.zeros(len(events), np.bool_)
    held = (moments >= asked[min(round((1 - share) * len(asked)), len(asked) - 1)]).fill_null(False).to_numpy()
    impressions = events.ints("impression")
    return np.asarray(held | np.isin(impressions, impressions[held & (impressions >= 0)]))


def _latest_of_each_user(events: Events, units: Ints, share: float, rounding: Floats | None = None) -> Bools:
    """Each user's last units, and all that the user did after they began. Everyone keeps one unit.

    A user's share is rounded to the nearest count from 1 up, or else down, after adding the last row's `rounding`.
    """
    rows = pl.DataFrame({"user": events.ints("user"), "unit": units, "rounding": 0.0 if rounding is None else rounding})
    rows = rows.with_row_index("row")
    starts = rows.filter(pl.col("user") >= 0, pl.col("unit") >= 0).unique("unit", keep="first", maintain_order=True)
    wanted = pl.len() * share
    count = wanted.round().clip(1) if rounding is None else (wanted + pl.col("rounding").last()).floor()
    is_cut = pl.int_range(pl.len()) == (pl.len() - count).clip(1)
    cuts = starts.filter(is_cut.over("user")).select("user", cut="row")
    rows = rows.join(cuts, on="user", how="left", maintain_order="left")
    return rows.select((pl.col("row") >= pl.col("cut")).fill_null(False)).to_series().to_numpy()


def _last_units(units: Ints, most_rows: int, shuffle: np.random.Generator | None) -> Bools:
    """Whole units, from the last to begin, up to a tenth of the rows. One always stays."""
    names, firsts, sizes = np.unique(units[units >= 0], return_index=True, return_counts=True)
    order = np.argsort(-firsts) if shuffle is None else shuffle.permutation(len(names))
    rows_before = np.cumsum(sizes[order]) - sizes[order]
    chosen = order[:-1][rows_before[:-1] < min(int(VALIDATION_SHARE * sizes.sum()), most_rows)]
    return np.isin(units, names[chosen])


def _users_latest(events: Events, most_users: int, rng: np.random.Generator) -> Bools:
    """The last tenth of the rows of each of the users who were active last."""
    order = np.arange(len(events)) if events.ordered else rng.permutation(len(events))
    # Draws go by rows, not by users, so that the spelling of ids cannot change the split.
    rounding = rng.random(len(events))
    shuffled = events.filter(order)
    is_held = _latest_of_each_user(shuffled, np.arange(len(events)), VALIDATION_SHARE, rounding)
    users = shuffled.rows["user"].filter(is_held)
    chosen = users.reverse().unique(maintain_order=True)
    chosen = chosen.head(most_users) if events.ordered else chosen.gather(rng.permutation(len(chosen))[:most_users])
    held_out = np.zeros(len(events), np.bool_)
    held_out[order[is_held]] = users.is_in(chosen.implode()).to_numpy()
    return held_out


def _last_sessions(events: Events, most_rows: int, _: np.random.Generator) -> Bools:
    return _last_units(events.ints("session"), most_rows, None)


def _last_sessions_or_owners(events: Events, most_rows: int, rng: np.random.Generator) -> Bools:
    has_order = events.has("session") or events.ordered
    return _last_units(_sessions_or_owners(events), most_rows, None if has_order else rng)


def _last_labelled(events: Events, most_queries: int, rng: np.random.Generator) -> Bools:
    units = _impressions_or(_user_rows("label"))(events)
    if events.has("impression") and not events.has("time"):
        # With no time to cut at, a user's other impressions would give away more than the future does.
        units = np.where(units < 0, -1, events.ints("owner"))
    # Scoring a pair costs far less than ranking the catalogue, so clicks can afford more.
    return _last_units(units, 20 * most_queries, None if events.has("time") else rng)


def _sessions_or_rows(events: Events) -> Ints:
    return events.ints("session") if events.has("session") else np.arange(len(events))


def _sessions_or_owners(events: Events) -> Ints:
    return events.ints("session" if events.has("session") else "owner")


def _user_rows(answer: str) -> Callable[[Events], Ints]:
    """Each row of a user that has this column."""

    def units(events: Events) -> Ints:
        is_asked = (events.ints("user") >= 0) & events.rows[answer].is_not_null().to_numpy()
        return np.where(is_asked, np.arange(len(events)), -1)

    return units


def _user_item_pairs(answer: str) -> Callable[[Events], Ints]:
    """The same, where a second row of one user and item would give the answer away."""

    def units(events: Events) -> Ints:
        pairs = events.ints("user") * events.item_count + events.ints("item")
        return np.where(_user_rows(answer)(events) >= 0, pairs, -1)

    return units


def _impressions_or(otherwise: Callable[[Events], Ints]) -> Callable[[Events], Ints]:
    return lambda events: events.ints("impression") if events.has("impression") else otherwise(events)


FEED_SPLIT = SplitRule(_user_rows("item"), _user_item_pairs("item"), _users_latest, ordered_default="latest")
RATING_SPLIT = SplitRule(_user_rows("rating"), _user_item_pairs("rating"), _users_latest)
CLICK_SPLIT = SplitRule(
    _impressions_or(_user_rows("label")), _impressions_or(_user_item_pairs("label")), _last_labelled
)
NEXT_SPLIT = SplitRule(_sessions_or_rows, _sessions_or_owners, _last_sessions, cuts_sessions=True)
RELATED_SPLIT = SplitRule(_sessions_or_rows, _sessions_or_owners, _last_sessions_or_owners, splits_pairs=True)
