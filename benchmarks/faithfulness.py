"""Whether reasons name what moved the model: `python -m benchmarks.faithfulness MODEL`."""

from collections import Counter
from pathlib import Path

import cyclopts
import numpy as np

import hoplight
from benchmarks.figures import show

LISTED = 5
SHORTEST_HISTORY = 5
LONGEST_HISTORY = 400
DEEPEST_RANK = 100


def outcome(model, history, row, rng):
    """Takes away the items that the reason names, and then as many others at random, and compares the two ranks."""
    named = [path["item"] for path in row["paths"] if path["name"] in row["reason"]]
    others = [item for item in history if item not in named]
    if not named:
        return "unnamed"
    removals = named, rng.choice(others, min(len(named), len(others)), replace=False)
    queries = [{"history": [item for item in history if item not in gone], "exclude": history} for gone in removals]
    ranks = dict(model.recommend(queries, k=DEEPEST_RANK).filter(item=row["item"]).select("query", "rank").rows())
    without_named, without_others = (ranks.get(query, DEEPEST_RANK + 1) for query in (0, 1))
    if without_named == without_others:
        return "tied"
    return "faithful" if without_named > without_others else "worse"


def measure(folder, users=100, seed=0):
    """Over the first five new items of random users. A tie is a failure.

    `share_of_all` also counts as a failure each reason that names no item of the history, such as "Popular today".
    """
    model = hoplight.load(folder)
    rng = np.random.default_rng(seed)
    histories = model.data.events.histories
    eligible = np.flatnonzero(histories.lengths[: len(model.data.users)] >= SHORTEST_HISTORY)
    counts = Counter(dict.fromkeys(("faithful", "tied", "worse", "unnamed"), 0))
    for user in rng.permutation(eligible)[:users]:
        history = model.data.catalogue.items.decode(histories[user][-LONGEST_HISTORY:]).to_list()
        listed = model.recommend(history=history, k=LISTED, explain=True, include_seen=False)
        counts.update(outcome(model, history, row, rng) for row in listed.rows(named=True))
    return {
        "cases": counts.total(),
        **counts,
        "share_of_named": counts["faithful"] / max(1, counts.total() - counts["unnamed"]),
        "share_of_all": counts["faithful"] / counts.total(),
    }


def main(model: Path, *, users: int = 100, seed: int = 0):
    show(**measure(model, users, seed))


if __name__ == "__main__":
    cyclopts.run(main)
