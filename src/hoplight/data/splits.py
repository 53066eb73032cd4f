"""The ways to hold out a part of a data set: at one moment for everyone, each user's latest, or at random.

Rows go in units, such as a session or an impression, which are never cut. Unit -1 is no question for the task.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias, get_args

import numpy as np
import polars as pl

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.blocks import blockwise, gathered, sums_by_key
from hoplight.data.dataset import Dataset
from hoplight.data.events import Events
from hoplight.data.held_out import HeldOut
from hoplight.data.policy import NO_TIME, Timing
from hoplight.data.profiling import HELD_OUT_SHARE
from hoplight.data.ragged import Ragged
from hoplight.data.timeline import SESSION_GAP
from hoplight.errors import HoplightError, unknown_name

Method: TypeAlias = Literal["time", "latest", "random"]
METHODS: tuple[Method, ...] = get_args(Method)
TEST_SHARE = 0.2
_ENOUGH_RETURNING_USERS = 300
_MOST_ASKED_FOR_EACH = 5


@dataclass(frozen=True)
class Split:
    """`held_out` marks the events that `train` lacks. `is_cut` tells whether they are all that follows one moment."""

    train: Dataset
    test: HeldOut
    held_out: Bools
    is_cut: bool = False


@dataclass(frozen=True)
class SplitRule:
    """How one task's data is split.

    Attributes:
        units: Each row's unit, for a split in order.
        random_units: The same for a random split, where other rows could give a unit away.
        validation: The events that `fit` holds out, given about how many questions they may pose.
        by_user: Whether a question is a user's. Validation then cuts in time, unless too few live on both sides.
        cuts_sessions: Whether pauses make sessions, where the data has none.
        splits_pairs: Whether known pairs, where there are any, are held out in place of events.
    """

    units: Callable[[Events], Ints]
    random_units: Callable[[Events], Ints]
    validation: Callable[[Events, int, np.random.Generator], Bools]
    by_user: bool = False
    cuts_sessions: bool = False
    splits_pairs: bool = False

    def for_validation(self, data: Dataset, seed: int, most_queries: int, session_gap: float = SESSION_GAP) -> Split:
        """Holds out a tenth of `data`, or less if that would make more than about `most_queries` questions."""
        rng = np.random.default_rng(seed)
        if self.uses_pairs(data):
            return _without_pairs(data, _last_units(_mirrored_pairs(data.pairs), most_queries // 2 + 1, rng))
        events = self._events(data, session_gap)
        cut = self.at_horizon(data, most_queries, rng) if self.by_user else None
        if cut is not None and _returning_users(cut) >= min(_ENOUGH_RETURNING_USERS, most_queries // 2):
            return cut
        held_out = self.validation(events, most_queries, rng)
        split = _without_events(data, events, held_out, held_out)
        return split if cut is None or _returning_users(split) > 2 * _returning_users(cut) else cut

    def at_horizon(self, data: Dataset, most_users: int, rng: np.random.Generator) -> Split | None:
        """Holds out all that follows one moment, a horizon before the end. Only some users' rows are asked about."""
        events = data.events
        if not events.policy.timing.is_shared:
            return None
        held_out = _with_whole_baskets(events, events.is_in_last_horizon)
        users = events.rows["user"].filter(held_out & (self.units(events) >= 0)).unique(maintain_order=True)
        users = users.gather(rng.permutation(len(users)))
        # A stranger teaches a model nothing, so strangers come on top of the users that are wanted.
        is_returning = sums_by_key(events.rows["user"].to_numpy(), ~held_out, events.user_count + 1)[users] > 0
        asked = users.filter(is_returning.cumsum() - is_returning < most_users).head(_MOST_ASKED_FOR_EACH * most_users)
        is_asked = held_out & events.rows["user"].is_in(asked.implode()).to_numpy()
        return replace(_without_events(data, events, held_out, is_asked), is_cut=True)

    def at_cut(self, data: Dataset, held_out: Bools, most_queries: int, rng: np.random.Generator) -> Split | None:
        """Holds out what `at_horizon` did for another task. Of sessions, it asks about the first after the cut."""
        if self.uses_pairs(data):
            return None
        if self.by_user:
            return self.at_horizon(data, most_queries, rng)
        events = self._events(data, SESSION_GAP)
        units = _where(held_out, self.units(events))
        is_asked = np.isin(units, units[units >= 0][:most_queries]) if self.cuts_sessions else units >= 0
        return replace(_without_events(data, events, held_out, is_asked), is_cut=True)

    def for_test(self, data: Dataset, method: str, share: float | None, seed: int) -> Split:
        """Holds out about `share` of what the task asks about. By default a fifth, or each user's one latest."""
        if share is None and not takes_one_of_each(data, method):
            share = TEST_SHARE
        if method not in METHODS:
            raise unknown_name("split", method, METHODS)
        if share is not None and not 0 < share < 1:
            raise HoplightError(f"The test share must lie between 0 and 1, such as 0.2, not {share}.")
        if obstacle := self._obstacle(data, method):
            raise HoplightError(f"The `{method}` split needs {obstacle}. Use --split random, or give a --test file.")
        rng = np.random.default_rng(seed)
        share = share or 0.0
        if self.uses_pairs(data):
            return _without_pairs(data, _at_random(_mirrored_pairs(data.pairs), share, rng))
        events = self._events(data, SESSION_GAP)
        units = self.random_units(events) if method == "random" else self.units(events)
        if method == "random":
            held_out = _at_random(units, share, rng)
        elif method == "time":
            held_out = _after_cut(events, units, share)
        else:
            held_out = _latest_of_each_user(events, units, share)
        return replace(_without_events(data, events, held_out, held_out & (units >= 0)), is_cut=method == "time")

    def default_method(self, data: Dataset) -> Method:
        if self._obstacle(data, "time"):
            return "random"
        is_order = data.events.policy.timing is Timing.ORDER and data.events.has("user")
        return "latest" if is_order else "time"

    def uses_pairs(self, data: Dataset) -> bool:
        return self.splits_pairs and len(data.pairs) > 0

    def _events(self, data: Dataset, session_gap: float) -> Events:
        events = data.events
        if not self.cuts_sessions:
            return events
        return replace(events, rows=events.rows.with_columns(session=events.session_numbers(session_gap)))

    def _obstacle(self, data: Dataset, method: str) -> str | None:
        if method == "random":
            return None
        if self.uses_pairs(data):
            return "an order, which `pairs` lack"
        if not data.events.ordered and not data.events.has("time"):
            return "a `time` column"
        return "a `user` column" if method == "latest" and not data.events.has("user") else None


def _without_events(data: Dataset, events: Events, held_out: Bools, is_asked: Bools) -> Split:
    train = data.with_events(~held_out)
    test = HeldOut.of_events(events, is_asked, data.users, data.catalogue.items)
    test_only = None if data.listed is None else train.events.is_new & ~data.listed
    return Split(train, replace(test, test_only=test_only), held_out)


def takes_one_of_each(data: Dataset, method: str) -> bool:
    """Whether a test by default holds one basket or event of each user, and not a share of them."""
    return method == "latest" and data.events.policy.timing is Timing.ORDER


def _returning_users(split: Split) -> int:
    users = split.test.rows.filter(pl.col("is_target") | pl.col("rating").is_not_null())["user"].unique().to_numpy()
    return int((split.train.events.user_row_counts[users] > 0).sum())


def _without_pairs(data: Dataset, is_held: Bools) -> Split:
    """Relatedness goes both ways, so each held-out pair is asked about from either end."""
    held = data.pairs.filter(is_held)
    both_ways = pl.concat([held, held.select(item="related", related="item")]).unique(maintain_order=True)
    train = data.replaced(pairs=data.pairs.filter(~is_held))
    return Split(train, HeldOut(both_ways, data.users, data.catalogue.items), np.zeros(len(data.events), np.bool_))


def _mirrored_pairs(pairs: pl.DataFrame) -> Ints:
    """One unit for a pair and its mirror image, which would give it away."""
    low, high = np.sort(pairs.to_numpy(), axis=1).T
    return np.unique(low * (high.max() + 1) + high, return_inverse=True)[1]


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
    return _with_whole_baskets(events, held)


def _with_whole_baskets(events: Events, held: Bools) -> Bools:
    """A basket or an impression that straddles the cut is held out whole."""
    is_grouped = events.with_id("impression")
    if events.policy.has_baskets:
        is_grouped |= events.converted & events.with_id("session")
    if not is_grouped.any():
        return held
    return np.asarray(held | (is_grouped & np.isin(events.occasions, events.occasions[held & is_grouped])))


def _latest_of_each_user(events: Events, units: Ints, share: float, rounding: Floats | None = None) -> Bools:
    """Each user's last units, and all that the user did from the moment that they began. Everyone keeps one unit.

    A user's share is rounded to the nearest count from 1 up, or else down, after adding the last row's `rounding`.
    """
    rows = pl.DataFrame({"user": events.ints("user"), "unit": units, "rounding": 0.0 if rounding is None else rounding})
    rows = rows.with_row_index("row")
    if events.ordered and events.has("time"):
        tied = pl.when(pl.lit(events.times) != NO_TIME).then(pl.col("row").min().over("user", "time"))
        rows = rows.with_columns(time=events.times).with_columns(row=tied.otherwise("row"))
    starts = rows.filter(pl.col("user") >= 0, pl.col("unit") >= 0).unique("unit", keep="first", maintain_order=True)
    starts = starts.unique("row", keep="first", maintain_order=True)
    wanted = pl.len() * share
    count = wanted.round().clip(1) if rounding is None else (wanted + pl.col("rounding").last()).floor()
    is_cut = pl.int_range(pl.len()) == (pl.len() - count).clip(1)
    cuts = starts.filter(is_cut.over("user")).select("user", cut="row")
    rows = rows.join(cuts, on="user", how="left", maintain_order="left")
    return rows.select((pl.col("row") >= pl.col("cut")).fill_null(False)).to_series().to_numpy()


def _last_units(units: Ints, most_rows: int, shuffle: np.random.Generator | None) -> Bools:
    """Whole units, from the last to begin, up to a tenth of the rows. One always stays."""
    rows = Ragged.chosen_by_key(units, units >= 0)
    order = (
        np.argsort(gathered(rows.values, rows.offsets[:-1]))[::-1]
        if shuffle is None
        else shuffle.permutation(len(rows))
    )
    wanted = min(int(HELD_OUT_SHARE * len(rows.values)), most_rows)
    order = order[:-1][:wanted]
    sizes = rows.offsets[order + 1] - rows.offsets[order]
    is_held = np.zeros(len(units), np.bool_)
    is_held[rows.take(order[sizes.cumsum() - sizes < wanted]).values] = True
    return is_held


def _users_latest(units_of: Callable[[Events], Ints]) -> Callable[[Events, int, np.random.Generator], Bools]:
    """The last tenth of the units of the users who were active last. Where times are an order, the last unit."""

    def held_out(events: Events, most_users: int, rng: np.random.Generator) -> Bools:
        units = units_of(events)
        if not events.ordered:
            return _at_random_within_users(events, units, most_users, rng)
        if events.policy.timing is Timing.ORDER:
            is_held = _latest_of_each_user(events, units, 0.0)
            users = events.rows["user"].filter(is_held).unique(maintain_order=True)
            chosen = users.gather(rng.permutation(len(users))[:most_users])
        else:
            # Draws go by rows, not by users, so that the spelling of ids cannot change the split.
            is_held = _latest_of_each_user(events, units, HELD_OUT_SHARE, rng.random(len(events)))
            chosen = events.rows["user"].filter(is_held).reverse().unique(maintain_order=True).head(most_users)
        return np.asarray(is_held & events.rows["user"].is_in(chosen.implode()).to_numpy())

    return held_out


def _at_random_within_users(events: Events, units: Ints, most_users: int, rng: np.random.Generator) -> Bools:
    """A tenth of the units of some users. Their other rows stay, since nothing tells that they came later."""
    _, firsts = np.unique(units, return_index=True)
    firsts = rng.permutation(np.sort(firsts[units[firsts] >= 0]))
    shuffled = events.filter(firsts)
    is_held = _latest_of_each_user(shuffled, np.arange(len(firsts)), HELD_OUT_SHARE, rng.random(len(firsts)))
    users = shuffled.rows["user"].filter(is_held).unique(maintain_order=True)
    chosen = users.gather(rng.permutation(len(users))[:most_users])
    is_held = is_held & shuffled.rows["user"].is_in(chosen.implode()).to_numpy()
    return np.isin(units, units[firsts[is_held]])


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
        is_asked = events.with_id("user") & events.rows[answer].is_not_null().to_numpy()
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


def _users_targets(events: Events) -> Ints:
    """Each of users' baskets, sessions or lone rows that has a target."""
    return _where(events.is_target & events.with_id("user"), events.occasions)


def _where(is_asked: Bools, units: Ints) -> Ints:
    return blockwise(lambda chosen, some: np.where(chosen, some, -1), is_asked, units)


def _targets_apart(events: Events) -> Ints:
    """The same for a random split. Unless people repeat, a second target on one item would give the answer away."""
    has_occasions = events.has("session") or events.has("time")
    if events.policy.has_baskets or (events.policy.allows_repeats and has_occasions):
        return _users_targets(events)
    return np.where(events.is_target, _user_item_pairs("item")(events), -1)


def _feed_units(events: Events) -> Ints:
    return _users_targets(events) if events.ordered or events.policy.allows_repeats else _targets_apart(events)


def _baskets(events: Events) -> Ints:
    return _where(events.converted, events.occasions)


def _last_baskets(events: Events, most_queries: int, rng: np.random.Generator) -> Bools:
    if events.policy.timing.is_shared:
        return _with_whole_baskets(events, events.is_in_last_horizon)
    if events.policy.timing is Timing.ORDER and events.has("user"):
        return _users_latest(_baskets)(events, most_queries, rng)
    return _last_units(_baskets(events), len(events), None if events.ordered else rng)


FEED_SPLIT = SplitRule(_feed_units, _targets_apart, _users_latest(_feed_units), by_user=True)
RATING_SPLIT = SplitRule(
    _user_rows("rating"), _user_item_pairs("rating"), _users_latest(_user_rows("rating")), by_user=True
)
BASKET_SPLIT = SplitRule(_baskets, _baskets, _last_baskets)
CLICK_SPLIT = SplitRule(
    _impressions_or(_user_rows("label")), _impressions_or(_user_item_pairs("label")), _last_labelled
)
NEXT_SPLIT = SplitRule(_sessions_or_rows, _sessions_or_owners, _last_sessions, cuts_sessions=True)
RELATED_SPLIT = SplitRule(_sessions_or_rows, _sessions_or_owners, _last_sessions_or_owners, splits_pairs=True)
