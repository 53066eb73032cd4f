"""Small worlds with a known signal: each user keeps to one topic, and all topics are equally popular."""

import numpy as np
import polars as pl

import hoplight
from hoplight.models.registry import settings_for

TOPICS, PER_TOPIC = 6, 16
WORDS = [
    "rocket orbit comet",
    "goal league striker",
    "violin opera sonata",
    "recipe pastry oven",
    "senate ballot veto",
    "glacier summit trail",
]
# Small and brief, so that every model can be fitted many times.
QUICK = {
    "ripplenet": {"dim": 16, "epochs": 4, "negatives": 32, "learning_rate": 0.03, "batch_size": 128},
    "srgnn": {"dim": 32, "epochs": 3, "learning_rate": 0.01, "dropout": 0.5},
    "dkn": {"dim": 16, "filters": 4, "entity_dim": 8, "epochs": 1, "embedding_epochs": 1, "learning_rate": 0.02},
    "multisage": {"dim": 16, "epochs": 1, "walks": 20},
    "glocalk": {"dim": 32, "epochs": 6, "learning_rate": 0.02, "layers": 1, "dropout": 0.4, "l2": 3},
    "factorisation": {"dim": 6, "sweeps": 30, "draws": 8},
    "auto": {"members": ("itemknn", "content", "bias"), "only": "feed"},
}


def item_id(topic, place):
    return f"i{topic * PER_TOPIC + place}"


def topic_of(item):
    return int(item[1:]) // PER_TOPIC


def tables(users=150, seed=0):
    """Users like 8 items of their topic, over two sessions, and dislike 3 others.

    The last item of each topic is new.
    """
    rng, rows = np.random.default_rng(seed), []
    for user in range(users):
        topic = user % TOPICS
        liked = [(item_id(topic, place), 4 + place % 2) for place in rng.choice(PER_TOPIC - 1, 8, replace=False)]
        disliked = [
            (item_id((topic + step) % TOPICS, rng.integers(PER_TOPIC - 1)), 1)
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


def quick(name, **options):
    return settings_for(name, QUICK.get(name, {}) | options)


def fit(name, given=None, seed=0, task=None, **options):
    return hoplight.fit(hoplight.Dataset(**given or tables()), quick(name, **options), seed=seed, task=task, quiet=True)


def assert_same_lists(left, right):
    """The same scores, and the same items wherever rounding cannot have swapped two."""
    np.testing.assert_allclose(left["score"], right["score"], rtol=1e-4, atol=1e-4)
    scores = left["score"].to_numpy()
    gaps = np.abs(np.diff(scores, prepend=np.inf, append=scores[-1:]))
    clear = (gaps[:-1] > 1e-3) & (gaps[1:] > 1e-3)
    assert left["item"].filter(clear).to_list() == right["item"].filter(clear).to_list()
