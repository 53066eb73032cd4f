"""A small world with a known signal: each user keeps to one topic, and all topics are equally popular."""

from typing import Any

import numpy as np
import polars as pl

TOPICS = 6
PER_TOPIC = 16
WORDS = [
    "rocket orbit comet",
    "goal league striker",
    "violin opera sonata",
    "recipe pastry oven",
    "senate ballot veto",
    "glacier summit trail",
]


def item_id(topic: int, place: int) -> str:
    return f"i{topic * PER_TOPIC + place}"


def topic_of(item: str) -> int:
    return int(item[1:]) // PER_TOPIC


def tables(users: int = 150, seed: int = 0) -> dict[str, Any]:
    """Users like 8 items of their topic, over two sessions, and dislike 3 others.

    The last item of each topic is new.
    """
    rng = np.random.default_rng(seed)
    rows = []
    for user in range(users):
        topic = user % TOPICS
        liked = [(item_id(topic, place), 4 + place % 2) for place in rng.choice(PER_TOPIC - 1, 8, replace=False)]
        disliked = [
            (item_id((topic + step) % TOPICS, int(rng.integers(PER_TOPIC - 1))), 1)
            for step in rng.choice(TOPICS - 1, 3, replace=False) + 1
        ]
        for at, choice in enumerate(rng.permutation(11)):
            item, rating = (liked + disliked)[choice]
            rows.append(
                (
                    f"u{user}",
                    f"s{user}-{at // 6}",
                    item,
                    rating,
                    1_700_000_000 + (at // 6) * 10**6 + user * 1000 + at * 30,
                )
            )
    items = [
        (
            item_id(topic, place),
            f"{' '.join(rng.choice(WORDS[topic].split(), 2, replace=False))} no{topic}x{place}",
            f"g{topic}",
            1990 + place,
        )
        for topic in range(TOPICS)
        for place in range(PER_TOPIC)
    ]
    graph = [(item, "maker", f"m{topic_of(item)}-{int(item[1:]) % 3}") for item, *_ in items]
    graph += [(f"m{topic}-{maker}", "based_in", f"city{topic}") for topic in range(TOPICS) for maker in range(3)]
    return {
        "interactions": pl.DataFrame(rows, schema=["user", "session", "item", "rating", "time"], orient="row"),
        "items": pl.DataFrame(items, schema=["item", "title", "genre", "year"], orient="row"),
        "graph": pl.DataFrame(graph, schema=["head", "relation", "tail"], orient="row"),
    }


def assert_same_lists(left: pl.DataFrame, right: pl.DataFrame) -> None:
    """The same scores, and the same items wherever rounding cannot have swapped two."""
    np.testing.assert_allclose(left["score"], right["score"], rtol=1e-4, atol=1e-4)
    scores = left["score"].to_numpy()
    gaps = np.abs(np.diff(scores, prepend=np.inf, append=scores[-1:]))
    clear = (gaps[:-1] > 1e-3) & (gaps[1:] > 1e-3)
    assert left["item"].filter(clear).to_list() == right["item"].filter(clear).to_list()
