"""The splits that `evaluate` offers: one moment for everyone, each user's latest, or at random."""

from dataclasses import replace
from typing import Literal, TypeAlias, get_args

import numpy as np
import polars as pl

from hoplight.data.arrays import Bools, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.events import Events
from hoplight.data.splits import Split, as_table, neighbouring_likes, undirected, without_pairs
from hoplight.data.tasks import Task
from hoplight.errors import HoplightError, unknown_name

Method: TypeAlias = Literal["time", "latest", "random"]
METHODS: tuple[Method, ...] = get_args(Method)


def default_method(data: Dataset, task: Task) -> Method:
    if _obstacle(data, task, "time"):
        return "random"
    return "latest" if task == "feed" and data.events.ordered else "time"


def hold_out(data: Dataset, task: Task, method: str, share: float, seed: int) -> Split:
    """Holds out about `share` of what `task` asks about. Impressions, sessions and mirrored pairs go whole."""
    if method not in METHODS:
        raise unknown_name("split", method, METHODS)
    if not 0 < share < 1:
        raise HoplightError(f"The test share must lie between 0 and 1, such as 0.2, not {share}.")
    if obstacle := _obstacle(data, task, method):
        raise HoplightError(f"The `{method}` split needs {obstacle}. Use --split random, or give a --test file.")
    rng, events = np.random.default_rng(seed), data.events
    if task == "related" and len(data.pairs):
        return without_pairs(data, _at_random(undirected(data.pairs), share, rng))
    if task == "next":
        events = replace(events, rows=events.rows.with_columns(session=events.session_numbers()))
    groups = _groups(events, task, method)
    if method == "random":
        held = _at_random(groups, share, rng)
    else:
        held = (_after_cut_off if method == "time" else _latest_of_each_user)(events, groups, share)
    asked = held & (groups >= 0)
    test = as_table(data, events.filter(asked))
    return Split(
        data.with_events(~held), neighbouring_likes(test, events.liked[asked]) if task == "related" else test, held
    )


def _obstacle(data: Dataset, task: Task, method: str) -> str | None:
    if method == "random":
        return None
    if task == "related" and len(data.pairs):
        return "an order, which `pairs` lack"
    if not data.events.ordered and not data.events.has("time"):
        return "a `time` column"
    return "a `user` column" if method == "latest" and not data.events.has("user") else None


def _groups(events: Events, task: Task, method: str) -> Ints:
    """The rows that go together. Those of group -1 are no question for this task."""
    rows, users = np.arange(len(events)), events.ints("user")
    if task in ("next", "related"):
        return events.ints("session") if events.has("session") else events.ints("owner") if method == "random" else rows
    if task == "click" and events.has("impression"):
        return events.ints("impression")
    answers = events.rows[{"click": "label", "rating": "rating"}.get(task, "item")]
    # At random, a second row of the same user and item would give the answer away.
    groups = users * events.item_count + events.ints("item") if method == "random" else rows
    return np.where((users >= 0) & answers.is_not_null().to_numpy(), groups, -1)


def _at_random(groups: Ints, share: float, rng: np.random.Generator) -> Bools:
    names = np.unique(groups[groups >= 0])
    return np.isin(groups, rng.permutation(names)[: round(share * len(names))])


def _after_cut_off(events: Events, groups: Ints, share: float) -> Bools:
    """Every row from the cut-off on, so that nothing in training is later than anything in the test."""
    moments = events.rows["time"].cast(pl.Int64) if events.has("time") else pl.int_range(len(events), eager=True)
    asked = moments.filter(groups >= 0).drop_nulls().sort()
    if not len(asked):
        return np.zeros(len(events), np.bool_)
    held = (moments >= asked[min(round((1 - share) * len(asked)), len(asked) - 1)]).fill_null(False).to_numpy()
    impressions = events.ints("impression")
    return np.asarray(held | np.isin(impressions, impressions[held & (impressions >= 0)]))


def _latest_of_each_user(events: Events, groups: Ints, share: float) -> Bools:
    """Each user's last groups, and all that the user did after they began. Everyone keeps one group."""
    rows = pl.DataFrame({"user": events.ints("user"), "group": groups}).with_row_index("row")
    starts = rows.filter(pl.col("user") >= 0, pl.col("group") >= 0).unique("group", keep="first", maintain_order=True)
    kept = (pl.len() - (pl.len() * share).round().clip(1)).clip(1)
    cuts = starts.filter((pl.int_range(pl.len()) == kept).over("user")).select("user", cut="row")
    rows = rows.join(cuts, on="user", how="left", maintain_order="left")
    return rows.select((pl.col("row") >= pl.col("cut")).fill_null(False)).to_series().to_numpy()
