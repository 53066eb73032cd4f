from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import hoplight
from hoplight.data.queries import EventLists, QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.data.tasks import FEED
from hoplight.ensemble.reasons import ranker_evidence
from hoplight.features.base import Statistics
from hoplight.features.evidence import NO_ITEM
from hoplight.recommender.reasons import ReasonWriter
from hoplight.recommender.wording import Wording

SIZE = 40
HISTORY = [0, 1, 2]
HIT = SIZE - 1


@pytest.fixture(scope="module")
def members():
    """Each person likes six neighbouring items, and everyone likes the hit. The first few and one more are by Ann."""
    rows = [(user, item) for user in range(120) for item in [*((user + step) % HIT for step in range(6)), HIT]]
    log = pl.DataFrame(rows, ["user", "item"], orient="row")
    log = log.filter((pl.col("item") > 4) | (pl.col("user") > HIT))
    items = pl.DataFrame(
        {"item": range(SIZE), "author": ["Ann" if item in (*HISTORY, 20) else None for item in range(SIZE)]}
    )
    ids = "i" + pl.col("item").cast(pl.String).str.zfill(2)
    data = hoplight.Dataset(log.with_columns(item=ids), items=items.with_columns(item=ids))
    return {name: hoplight.fit(data, name, quiet=True).pipeline.best_member for name in ("itemknn", "popular")}


def reason(members, item, own_score, pulls):
    """By a ranker that scores every rival 0, and adds each of the query's items' `pulls` to the item's own score."""

    def score(queries, candidates):
        totals = [own_score + sum(pulls[source] for source in queries.items[row]) for row in range(len(queries))]
        return np.where(candidates == item, np.array(totals)[:, None], 0.0)

    data = members["popular"].data
    query = QueryBatch.of(FEED, Ragged.from_lengths(np.array([3]), np.array(HISTORY)))
    (evidence,) = ranker_evidence(members, Statistics(data, FEED), score, query, Ragged.singles(np.array([item])))
    return ReasonWriter(data, {}, Wording.read()).reason(item, evidence)["reason"]


@pytest.mark.parametrize(
    ("item", "own_score", "pulls", "sentence"),
    [
        (3, -1.0, [1.5, 0.1, 0.1], "People who chose i00 also chose this"),
        (3, -0.5, [1.0, 0.9, 0.1], "People who chose i00 and i01 also chose this"),
        (20, -0.5, [1.0, 0.9, 0.8], "By Ann, like several of your choices"),
        (3, 0.5, [1.0, 0.9, 0.8], "Based on several of your choices"),
        (3, 0.5, [0.0, 0.0, 0.0], "You may also like this"),
        (HIT, 0.5, [1.0, 0.9, 0.8], "Popular"),
    ],
)
def test_a_reason_names_only_what_holds_the_item_in_its_place(members, item, own_score, pulls, sentence):
    assert reason(members, item, own_score, pulls) == sentence


def test_lists_have_the_same_reasons_together_as_alone(members):
    """The lists differ in length, one is explained in two parts, and one history is too long to be used whole."""
    rng = np.random.default_rng(0)
    pulls = rng.normal(size=(SIZE, SIZE))

    def score(queries, candidates):
        totals = np.array([pulls[queries.items[row]].sum(axis=0) for row in range(len(queries))])
        return np.take_along_axis(totals + queries.request_events.items.lengths[:, None], candidates, axis=1)

    statistics = Statistics(members["popular"].data, FEED)
    histories = Ragged.from_lengths(np.array([4, 9, 6]), 2 * rng.permutation(19))
    events = Ragged.from_lengths(np.array([2, 0, 300]), rng.integers(15, size=302))
    queries = replace(QueryBatch.of(FEED, histories), request_events=EventLists.of(events))
    lists = Ragged.from_lengths(np.array([2, 12, 5]), 2 * rng.permutation(19) + 1)
    together = ranker_evidence(members, statistics, score, queries, lists)
    alone = [
        evidence
        for row in np.arange(3)[:, None]
        for evidence in ranker_evidence(members, statistics, score, queries.take(row), lists.take(row))
    ]
    assert together == alone
    assert sum(evidence[0].source != NO_ITEM for evidence in together) >= 3
