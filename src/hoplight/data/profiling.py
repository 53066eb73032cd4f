"""Finding a log's policy: what its times are, which event to predict, and whether it has repeats and baskets."""

from dataclasses import replace

import numpy as np
import polars as pl

from hoplight.data.arrays import Ints
from hoplight.data.blocks import blockwise, selected
from hoplight.data.events import Events
from hoplight.data.kinds import Kind
from hoplight.data.policy import DAY, EARLIEST_CLOCK, HOUR, NO_TIME, SECOND, WEEK, Policy, Timing
from hoplight.errors import HoplightError, unknown_name
from hoplight.tables.meanings import snake_case

HELD_OUT_SHARE = 0.1
_LONGEST_HORIZON = 4 * WEEK
_NOTABLE_REPEATS = 0.05
_ENOUGH_TARGETS = 50
_ENOUGH_TARGET_SHARE = 0.02
_MOST = 0.8
_ROWS_TO_MEASURE = 500_000


def with_policy(events: Events, target: str | None = None, repeats: bool | None = None) -> Events:
    """`target` and `repeats` are the user's choices, if any."""
    events = with_timing(events.under(Policy(events.policy.meanings, _target(events, target))))
    has_baskets, is_orders = _basket_habits(events)
    repeat_share = _repeat_share(events)
    allows_repeats = repeat_share >= _NOTABLE_REPEATS if repeats is None else repeats
    found = replace(
        events.policy,
        allows_repeats=allows_repeats,
        repeat_share=repeat_share,
        has_baskets=has_baskets,
        is_orders=is_orders,
    )
    return events.under(found)


def with_timing(events: Events) -> Events:
    """With what its times are, their span and the horizon. The rest of the policy stays."""
    events = events.under(replace(events.policy, timing=_timing(events)))
    span, horizon = _span_and_horizon(events)
    return events.under(replace(events.policy, span=span, horizon=horizon))


def _timing(events: Events) -> Timing:
    if not events.has("time"):
        return Timing.NONE
    if events.end >= EARLIEST_CLOCK:
        return Timing.CLOCK
    times = events.rows.select("owner", pl.col("time").to_physical() // SECOND).drop_nulls()
    by_owner = times.group_by("owner").agg(first=pl.col("time").min())
    starts_alike = (by_owner["first"] <= by_owner["first"].to_numpy().min() + 1).to_numpy().mean() >= _MOST
    return Timing.ORDER if starts_alike else Timing.COUNTER


def _target(events: Events, chosen: str | None) -> tuple[str, ...]:
    """By default, the names of the strongest meaning that has enough rows."""
    meanings = events.policy.meanings
    names = [name for name, meaning in meanings.items() if Kind.VIEW <= meaning <= Kind.CONVERSION]
    if chosen is not None:
        if not names:
            raise HoplightError(f"--target {chosen} needs an `event` column. Name it with --column event=NAME.")
        if snake_case(chosen) not in names:
            raise unknown_name("target event", chosen, names)
        return (snake_case(chosen),)
    if not names:
        return ()
    counts = {kind: (events.rows["meaning"] == kind).sum() for kind in (Kind.CONVERSION, Kind.INTENT, Kind.VIEW)}
    enough = min(_ENOUGH_TARGETS, max(1, _ENOUGH_TARGET_SHARE * len(events)))
    levels = [kind for kind, count in counts.items() if count]
    level = next((kind for kind in levels if counts[kind] >= enough), levels[0])
    return tuple(name for name in names if meanings[name] == level)


def _span_and_horizon(events: Events) -> tuple[int, int]:
    """The horizon holds about a tenth of the targets. Where it can, it is whole days or weeks, as habits are."""
    timing = events.policy.timing
    if timing is Timing.NONE:
        return round(SECOND / HELD_OUT_SHARE), SECOND
    times = _in_order(events.times)
    if timing is Timing.ORDER:
        return max(SECOND, int(np.quantile(times, 0.99)) - int(times[0])), SECOND
    # One stray early date must not stretch the span.
    span = max(SECOND, events.end - int(times[len(times) // 100]))
    targets = _in_order(selected(events.times, events.is_target))
    targets = targets if len(targets) else times
    earlier = times[: times.searchsorted(targets[int((1 - HELD_OUT_SHARE) * len(targets))])]
    horizon = max(1, events.end - int(earlier[-1])) if len(earlier) else span
    if timing is Timing.CLOCK and horizon >= DAY / 2:
        unit = WEEK if horizon >= 6 * DAY else DAY
        rounded = min(round(horizon / unit + 1e-9) * unit, _LONGEST_HORIZON)
        if 0 < (targets > events.end - rounded).mean() <= 3 * HELD_OUT_SHARE:
            horizon = rounded
    return span, horizon


def _in_order(times: Ints) -> Ints:
    """Those that are known. A log's are mostly in order already, and are then not copied."""
    times = np.sort(times) if (times[1:] < times[:-1]).any() else times
    return times[times.searchsorted(NO_TIME, "right") :]


def _repeat_share(events: Events) -> float:
    """The share of the later half of users' targets that return to an item of an earlier occasion."""
    step = 1 + len(events) // _ROWS_TO_MEASURE
    is_sampled = blockwise(lambda users: users % step == 0, events.rows["user"].to_numpy())
    is_counted = events.is_target & is_sampled & events.with_id("user") & ~events.with_id("impression")
    targets = events.rows.select("user", "item", "session", "time").filter(is_counted)
    # A second click within the hour is no return.
    unit = HOUR if events.policy.timing is Timing.CLOCK else 1
    moment = pl.coalesce(pl.col("time").to_physical() // unit, pl.int_range(pl.len()))
    occasion = pl.when(pl.col("session") >= 0).then(-1 - pl.col("session")).otherwise(moment)
    visits = targets.select(pair=pl.col("user").cast(pl.Int64) * 2**32 + pl.col("item"), occasion=occasion)
    is_repeat = ~visits["pair"].is_first_distinct().to_numpy()
    recurs = visits["pair"].is_in(visits["pair"].filter(is_repeat).implode()).to_numpy()
    opens_visit = np.ones(len(visits), np.bool_)
    opens_visit[recurs] = visits.filter(recurs).to_struct().is_first_distinct().to_numpy()
    is_repeat = is_repeat[opens_visit]
    return float(is_repeat[len(is_repeat) // 2 :].mean()) if len(is_repeat) else 0.0


def _basket_habits(events: Events) -> tuple[bool, bool]:
    """Whether several items are converted on at once, and whether the log holds nothing but such orders."""
    if events.has("rating") or events.has("label") or not (events.has("session") or events.has("time")):
        return False, False
    latest = replace(events, rows=events.rows.tail(_ROWS_TO_MEASURE))
    lines = latest.rows.select("item", "time", occasion=latest.occasions).filter(latest.converted)
    sizes = lines.group_by("occasion").agg(
        rows=pl.len(), items=pl.col("item").n_unique(), moments=pl.col("time").n_unique()
    )
    several = sizes.filter(pl.col("items") > 1)
    if not len(several):
        return False, False
    if events.has_weaker_kinds:
        return len(several) >= 0.1 * len(sizes), False
    # People return to a page within a visit, and seldom have an item on two lines of an order.
    has_distinct_lines = several["items"].sum() >= 0.93 * int(several["rows"].sum())
    is_at_once = (several["moments"] == 1).to_numpy().mean() >= _MOST if events.has("time") else events.has("weight")
    # With no sessions, ties may be no more than coarse times.
    is_marked = events.has("session") or events.has("weight")
    is_orders = bool(has_distinct_lines and is_at_once and is_marked)
    return is_orders, is_orders
