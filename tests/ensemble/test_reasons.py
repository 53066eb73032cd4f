import copy
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import hoplight
from hoplight.data.queries import EventLists, QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.data.tasks import FEED
from hoplight.ensemble.ensemble import Ensemble
from hoplight.ensemble.inputs import ranker_inputs
from hoplight.ensemble.reasons import evidence_for
from hoplight.features.base import Statistics
from hoplight.features.evidence import NO_ITEM
from hoplight.features.registry import feature_named, features_for
from hoplight.recommender.reasons import ReasonWriter
from hoplight.recommender.requests import encode
from hoplight.recommender.wording import Wording
from tests.logs.shop import dataset, staples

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


class FirstInput:
    input_names = ("planted's score",)

    def score(self, inputs):
        return inputs[..., 0]


def ranked_by(score, members):
    """An ensemble whose ranker goes by one more member alone, which scores so and suggests no ties."""
    planted = copy.copy(members["itemknn"])
    planted.score = score
    planted.can_answer = lambda queries: np.ones(len(queries), np.bool_)
    planted.explain = lambda query, items: [[] for _ in items]
    return Ensemble(FEED, {**members, "planted": planted}, FirstInput(), Statistics(planted.data, FEED))


def evidence(ensemble, queries, lists, can_say=lambda path: True):
    return evidence_for(ensemble, queries, lists, can_say)


def reason(members, item, own_score, pulls, private=()):
    """By a ranker that scores every rival 0, and adds each of the query's items' `pulls` to the item's own score."""
    pulls = pulls if isinstance(pulls, dict) else dict(zip(HISTORY, pulls, strict=True))

    def score(queries, candidates):
        totals = [own_score + sum(pulls[source] for source in queries.items[row]) for row in range(len(queries))]
        return np.where(candidates == item, np.array(totals)[:, None], 0.0)

    ensemble = ranked_by(score, members)
    query = QueryBatch.of(FEED, Ragged.one(np.array(list(pulls))))
    writer = ReasonWriter(ensemble.data, {"private": private}, Wording.read())
    (found,) = evidence(ensemble, query, Ragged.singles(np.array([item])), writer.can_say)
    return writer.reason(item, found)["reason"]


@pytest.mark.parametrize(
    ("item", "own_score", "pulls", "sentence"),
    [
        (3, -1.0, [1.5, 0.1, 0.1], "People who chose i00 also chose this"),
        (3, -0.5, [1.0, 0.9, 0.1], "People who chose i00 and i01 also chose this"),
        (20, -0.5, [1.0, 0.9, 0.8], "By Ann, like several of your choices"),
        (3, -0.5, [1.0, 0.9, 0.8], "People who chose i00, i01 and i02 also chose this"),
        (3, -1.0, {0: 0.1, 1: 0.1, 25: 1.5}, "Based on your interest in i25"),
        (3, 0.5, [1.0, 0.9, 0.8], "Based on several of your choices"),
        (3, 0.5, [0.0, 0.0, 0.0], "You may also like this"),
        (HIT, 0.5, [1.0, 0.9, 0.8], "Popular"),
    ],
)
def test_a_reason_names_only_what_holds_the_item_in_its_place(members, item, own_score, pulls, sentence):
    assert reason(members, item, own_score, pulls) == sentence


def test_items_that_share_a_private_value_are_named_themselves(members):
    assert reason(members, 20, -0.5, [1.0, 0.9, 0.8], ["author"]).endswith(" i00, i01 and i02")


def test_lists_have_the_same_reasons_together_as_alone(members):
    """The lists differ in length, and one is explained in two parts."""
    rng = np.random.default_rng(0)
    pulls = rng.normal(size=(SIZE, SIZE))

    def score(queries, candidates):
        totals = np.array([pulls[queries.items[row]].sum(axis=0) for row in range(len(queries))])
        return np.take_along_axis(totals + queries.request_events.items.lengths[:, None], candidates, axis=1)

    ensemble = ranked_by(score, members)
    histories = Ragged.from_lengths(np.array([4, 9, 6]), 2 * rng.permutation(19))
    events = Ragged.from_lengths(np.array([2, 0, 300]), rng.integers(15, size=302))
    queries = replace(QueryBatch.of(FEED, histories), request_events=EventLists.of(events))
    lists = Ragged.from_lengths(np.array([2, 12, 5]), 2 * rng.permutation(19) + 1)
    together = evidence(ensemble, queries, lists)
    alone = [one for row in np.arange(3)[:, None] for one in evidence(ensemble, queries.take(row), lists.take(row))]
    assert together == alone
    assert sum(found[0].source != NO_ITEM for found in together) >= 3


def test_in_a_near_tie_that_any_item_would_break_it_names_what_costs_more(members):
    """Without any one item it falls behind item 30. Only without 0 and 1 together does it fall behind the rest."""
    pulls = {0: 0.6, 1: 0.5} | dict.fromkeys(range(10, 16), 0.01)

    def score(queries, candidates):
        lost = [sum(pulls[item] for item in pulls.keys() - queries.items[row].tolist()) for row in range(len(queries))]
        return np.where(candidates == 3, 1 - np.array(lost)[:, None], 0.995 * (candidates == 30))

    query = QueryBatch.of(FEED, Ragged.one(np.array(list(pulls))))
    (found,) = evidence(ranked_by(score, members), query, Ragged.singles(np.array([3])))
    assert (found[0].names, found[0].source, found[1].source) == ("two", 0, 1)


def test_the_inputs_that_reasons_keep_do_not_follow_the_querys_items():
    data = dataset(staples())
    queries, _ = encode({"user": ["u1", "u2"]}, 2, data, {})
    fewer = replace(queries, items=queries.items.latest(1))
    names = [name for name in features_for(data, FEED) if not feature_named(name).reads_items]
    statistics = Statistics(data, FEED)
    whole, without = (ranker_inputs(names, {}, statistics, one, np.full((2, 1), 3), {}) for one in (queries, fewer))
    assert len(names) > 30
    np.testing.assert_array_equal(whole, without)
