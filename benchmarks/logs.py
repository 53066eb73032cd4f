"""Generated logs with a realistic skew."""

import numpy as np
import polars as pl

TOPIC_SIZE = 100
DAYS = 365
MOST_ITEMS = 1_000_000


def generate(folder, events):
    """For each event a tenth of a user and a twentieth of an item, up to a million. Each item has five triples.

    Users and items have long tails. Each user keeps mostly to one topic, which titles and the graph reveal.
    """
    rng, users, items = np.random.default_rng(0), events // 10, min(events // 20, MOST_ITEMS)
    topics = max(1, items // TOPIC_SIZE)

    def skewed(size, count, power):
        return (size * rng.random(count) ** power).astype(np.int64)

    user = np.append(np.arange(users), skewed(users, events - users, 2))
    in_topic = skewed(TOPIC_SIZE, events, 2) * topics + user % topics
    item = np.where(rng.random(events) < 0.7, in_topic, skewed(items, events, 3))
    day = (user * 7919 + rng.integers(1 + np.bincount(user)[user] // 5)) % DAYS
    pl.DataFrame(
        {
            "user": user,
            "session": user * DAYS + day,
            "item": item,
            "time": 1_700_000_000 + day * 86_400 + user % 80_000 + rng.integers(600, size=events),
            "rating": np.where(item % topics == user % topics, 4, 2) + rng.integers(2, size=events),
        }
    ).sort("time").write_csv(folder / "interactions.csv")

    def named(prefix, numbers):
        return prefix + pl.Series(numbers).cast(pl.String)

    topic = np.arange(items) % topics
    title = pl.concat_str(named("t", topic), *(named("w", skewed(20_000, items, 3)) for _ in range(6)), separator=" ")
    pl.select(item=np.arange(items), title=title, genre=named("g", topic % 30)).write_csv(folder / "items.csv")
    heads = rng.integers(items, size=5 * items)
    tails = skewed(20, len(heads), 2)
    graph = {"head": heads, "relation": named("r", tails % 8), "tail": named("e", tails * topics + heads % topics)}
    pl.DataFrame(graph).write_csv(folder / "graph.csv")
