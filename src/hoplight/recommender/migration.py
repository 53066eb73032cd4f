"""Turning what a folder of format 1 holds into what today's holds. The folder itself changes when it is next saved."""

import json
from typing import Any

import numpy as np
import polars as pl

from hoplight.data.arrays import Arrays
from hoplight.data.catalogue import times_of
from hoplight.data.event_rows import GROUPS, Origin
from hoplight.data.people import People
from hoplight.ensemble.inputs import score_name, yardstick_name
from hoplight.ensemble.storage import under

# Format 1 knew a ranker's inputs by position. These are the features and statistics of its item columns, in order.
_ITEM_COLUMNS = [
    ("people who liked it", "log_likes"),
    *(
        (f"{feature} {period}", f"{statistic} {period}")
        for period in ("ever", "just now", "lately", "this season")
        for feature, statistic in (
            ("likes", "decayed_likes"),
            ("click rate", "click_rate"),
            ("refusals", "decayed_refusals"),
        )
    ),
    ("age of first event", "age_of_event first"),
    ("age of latest event", "age_of_event latest"),
    ("is new", "is_new"),
    ("edges in the graph", "graph_degree"),
    ("known pairs", "pair_counts"),
    *(
        (f"{summary} likes by {kind}", f"likes_of_lookalikes {kind} {summary}")
        for kind in ("nodes", "words")
        for summary in ("mean", "best")
    ),
]
_MATRICES = {
    "common": ("two pairs from", "two_pairs_away"),
    "follows": ("follows", "follows"),
    "follows_lately": ("lately follows", "follows_lately"),
    "follows_soon": ("follows soon after", "follows_soon"),
    "known_near": ("liked with a pair of", "liked_with_a_pair"),
    "near_known": ("paired with a like of", "paired_with_a_like"),
    "precedes": ("precedes", "precedes"),
    "repeats": ("returns to", "same_item"),
    "thrice": ("three pairs from", "three_pairs_away"),
    "together": ("liked together with", "liked_together"),
}
_OTHER_STATISTICS = {
    "refusals": "refusals_of_users",
    "spectral": "spectral_vectors",
    "tastes": "taste_vectors",
    "guesses": "predicted_taste_vectors",
}
# Where a setting is newer than format 1, and its default is not what that format did.
_IMPLIED_SETTINGS = {"multisage": {"context_query": "mask"}}


def tables_from_format_1(tables: dict[str, pl.DataFrame]) -> None:
    """Converts in place. Format 1 kept neither sessions' ids nor the age of the catalogue's values."""
    events = tables["events"] = tables["events"].with_columns(origin=pl.lit(int(Origin.FILE), pl.Int8))
    for name in GROUPS:
        count = int(events[name].to_numpy().max(initial=-1)) + 1
        tables[f"{name}_ids"] = pl.select(pl.repeat(None, count, dtype=pl.String).alias(name))
    tables["item_times"] = times_of(tables["items"], 0)
    tables["user_facts"] = People.nobody().facts
    tables["traits"] = People.nobody().traits


def metadata_from_format_1(facts: dict[str, Any]) -> dict[str, Any]:
    kept = {name: value for name, value in facts.items() if name != "marks"}
    return kept | {"event_offsets": facts["marks"], "change_offsets": facts["marks"], "calibrated_as": "click"}


def pipeline_from_format_1(
    description: dict[str, Any], files: dict[str, Arrays], item_count: int
) -> tuple[dict[str, Any], Arrays]:
    """The ensembles' descriptions, and their weights."""
    task, model, state = description["task"], description["model"], files["model.safetensors"]
    if model["name"] == "auto":
        tasks = dict.fromkeys([task, *(name.partition("/")[0] for name in sorted(state))])
        pool, is_ordered = model["settings"]["pool"], description["data"]["ordered"]
        parts = {name: _panel(name, under(name, state), pool, is_ordered, item_count) for name in tasks}
    else:
        parts = {task: _ensemble(task, [(model, state)])}
    parts["fallback"] = _ensemble(task, [(description["fallback"], files["fallback.safetensors"])])
    weights = {f"{role}/{name}": array for role, (_, arrays) in parts.items() for name, array in arrays.items()}
    return {role: about for role, (about, _) in parts.items()}, weights


def _ensemble(task: str, members: list[tuple[dict[str, Any], Arrays]]) -> tuple[dict[str, Any], Arrays]:
    about = {"task": task, "members": {member["name"]: _with_implied_settings(member) for member, _ in members}}
    weights = {f"members/{member['name']}/{name}": array for member, state in members for name, array in state.items()}
    return about | {"pool": 100, "blend": None, "ranker inputs": None}, weights


def _with_implied_settings(member: dict[str, Any]) -> dict[str, Any]:
    return member | {"settings": _IMPLIED_SETTINGS.get(member["name"], {}) | member["settings"]}


def _panel(task: str, state: Arrays, pool: int, is_ordered: bool, item_count: int) -> tuple[dict[str, Any], Arrays]:
    """One task of `auto`."""
    members = [{"name": name, "settings": settings} for name, settings in json.loads(state["panel/members"].tobytes())]
    about, weights = _ensemble(task, [(member, under(f"member{at}", state)) for at, member in enumerate(members)])
    about["pool"] = pool
    if "panel/blend" in state:
        about["blend"] = state["panel/blend"].tolist()
    if ranker := under("ranker", state):
        signals = under("signals", state)
        about["ranker inputs"] = _input_names(task, list(about["members"]), signals, is_ordered)
        ranker |= dict(zip(("centre", "spread", "mean", "gain"), ranker.pop("scaling"), strict=True))
        weights |= {f"ranker/{name}": array for name, array in ranker.items()}
        weights |= {f"statistics/{name}": array for name, array in _statistics(signals, item_count).items()}
    return about, weights


def _input_names(task: str, members: list[str], signals: Arrays, is_ordered: bool) -> list[str]:
    has_order = task == "next" or (is_ordered and task != "related")
    windows = ["history", "recent items", "latest item"] if has_order else ["history"]
    names = [*map(score_name, members), *map(yardstick_name, members), *(feature for feature, _ in _ITEM_COLUMNS)]
    names += ["length of history", "user's refusals", f"popularity of {windows[-1]}"]
    for matrix, (feature, _) in _MATRICES.items():
        if f"{matrix}.values" in signals:
            names += [f"{feature} {window}" for window in windows]
    for window in windows[:2]:
        names += [f"{kind} shared with {window}" for kind in ("nodes", "words", "vectors")]
        if task != "next":
            names.append(f"same audience as {window}")
    if task == "next":
        names.append("share of distinct clicks")
    return [*names, "cold-start score"]


def _statistics(signals: Arrays, item_count: int) -> Arrays:
    statistics = {name: column.copy() for (_, name), column in zip(_ITEM_COLUMNS, signals["items"].T, strict=True)}
    statistics |= {name: signals[old] for old, name in _OTHER_STATISTICS.items() if old in signals}
    for old, (_, name) in _MATRICES.items():
        if f"{old}.values" in signals:
            statistics |= {f"{name}/{part}": signals[f"{old}.{part}"] for part in ("values", "columns", "offsets")}
            statistics[f"{name}/shape"] = np.array([item_count, item_count])
    return statistics
