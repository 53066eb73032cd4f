import numpy as np
import polars as pl
import pytest

import hoplight
from hoplight.data.held_out import HeldOut
from hoplight.data.tasks import task_named
from hoplight.evaluation import evaluators


def evaluator_for(task, train, test, k=None, candidates=None, include_seen=None):
    candidates = None if candidates is None else train.catalogue.items.encode(candidates["item"])
    return evaluators.evaluator_for(task_named(task), train, HeldOut.encode(train, test), k, candidates, include_seen)


def popular(rows, **tables):
    data = hoplight.Dataset(pl.DataFrame(rows, ["user", "item"], orient="row"), **tables)
    return hoplight.fit(data, "popular", quiet=True)


@pytest.fixture(scope="module")
def model():
    """Ranks a, b, c, d. The user `x` has seen d alone."""
    return popular(
        [(user, item) for item, users in {"a": "pqrs", "b": "pqr", "c": "pq", "d": "x"}.items() for user in users]
    )


@pytest.fixture(scope="module")
def indifferent():
    """Gives each of 200 new items the same score."""
    return popular([("x", "old")], items=pl.DataFrame({"item": ["old", *(f"n{number}" for number in range(200))]}))


def test_unknown_users_and_items_are_counted_and_scored(model):
    test = pl.DataFrame({"user": ["x", "x", "x", "stranger"], "item": ["a", "unheard of", "d", "b"]})
    evaluator = evaluator_for("feed", model.data, test)
    assert {name: count for name, count in evaluator.counts.items() if count} == {
        "queries": 2,
        "queries with an unknown user or item": 1,
        "relevant items that are unknown": 1,
        "relevant items that are barred as seen": 1,
    }
    result = evaluator.evaluate(model)
    assert result.values["recall@10"] == pytest.approx([1 / 3, 1])
    assert result.values["mrr@10"].tolist() == [1, 0.5]
    assert evaluator.found(result.answers).tolist() == [True, False, False, True]
    assert evaluator_for("feed", model.data, test, include_seen=True).evaluate(model).values["recall@10"][0] == 2 / 3


def test_candidates_limit_the_lists_and_the_questions(model):
    test = pl.DataFrame({"user": ["x", "x", "s"], "item": ["a", "c", "d"]})
    evaluator = evaluator_for("feed", model.data, test, candidates=pl.DataFrame({"item": ["b", "c"]}))
    assert (len(evaluator), evaluator.counts["relevant items left out as no candidates"]) == (1, 2)
    assert evaluator.evaluate(model).summary["mrr@10"] == 0.5


def test_a_session_asks_for_each_click_but_its_first(model):
    evaluator = evaluator_for(
        "next", model.data, pl.DataFrame({"session": ["1", "2", "1", "1"], "item": ["c", "a", "b", "c"]})
    )
    assert [evaluator.raw_query(row) for row in range(len(evaluator))] == [{"session": ["c"]}, {"session": ["c", "b"]}]
    assert evaluator.evaluate(model).values["mrr@20"] == pytest.approx([1 / 2, 1 / 3])


def test_known_pairs_are_not_offered_as_related():
    model = popular([("p", "a"), ("p", "b"), ("q", "b"), ("q", "c")], pairs=pl.DataFrame({"item": "b", "related": "a"}))
    evaluator = evaluator_for("related", model.data, pl.DataFrame({"item": "a", "related": "c"}))
    assert evaluator.evaluate(model).summary["mrr@10"] == 1


def test_impressions_without_both_labels_are_left_out_and_counted(model):
    rows = [("1", "a", 1), ("1", "b", 0), ("2", "a", 0), ("2", "c", 1), ("2", "d", 0), ("3", "a", 0), ("4", "?", 1)]
    test = pl.DataFrame(rows, {"impression": str, "item": str, "label": bool}, orient="row")
    evaluator = evaluator_for("click", model.data, test.with_columns(user=pl.lit("x")))
    assert evaluator.counts["impressions with no click, or only clicks"] == 2
    assert evaluator.counts["rows with an unknown item"] == 1
    assert evaluator.evaluate(model).summary["auc"] == (1 + 0.5) / 2


@pytest.mark.parametrize("wanted", [slice(0, 100), slice(100, 200)])
def test_equal_scores_are_at_chance(indifferent, wanted):
    new = indifferent.data.catalogue.items.ids.head(200)
    test = pl.DataFrame({"user": np.arange(100).astype(str), "item": new[wanted]})
    ranking = evaluator_for("feed", indifferent.data, test, 40, new.to_frame("item"))
    assert ranking.evaluate(indifferent).summary["hit@40"] == pytest.approx(40 / 200, abs=0.03)
    clicks = evaluator_for("click", indifferent.data, test.with_columns(label=pl.int_range(100) < 30))
    assert clicks.evaluate(indifferent).summary["auc"] == 0.5
