from itertools import permutations

import polars as pl

import hoplight
from hoplight.evaluation.resampling import Interval
from hoplight.evaluation.verdicts import Standings
from tests.evaluation import shop


def verdicts(values, reference, asked, reach=0.03):
    differences = {
        (one, other): Interval(gap := values[one] - values[other], gap - reach, gap + reach)
        for one, other in permutations(values, 2)
    }
    return Standings("ndcg@10", values, differences, reference, asked, hit_rate=0.6).verdicts()


def test_the_verdict_names_the_best_all_its_ties_and_what_was_asked_about():
    values = {"auto": 0.30, "ease": 0.29, "itemknn": 0.28, "popular": 0.2, "content": 0.1}
    advice, *contests, meaning = verdicts(values, "ease", ["content", "auto"])
    assert advice == (
        "Use auto. It has the best ndcg@10, 0.3000, and beats popular and content. "
        "It cannot be told apart from ease or itemknn, which may do as well."
    )
    assert [contest.partition(":")[0] for contest in contests] == [
        "auto cannot be told apart from the best baseline, ease",
        "content is worse than the best baseline, ease",
        "content is worse than the best model, auto",
    ]
    assert meaning.endswith("With auto, 60% of the lists held some.")


def test_among_equals_no_model_is_recommended():
    advice = verdicts({"ease": 0.21, "popular": 0.2}, "ease", ["ease"])[0]
    assert advice.startswith("This test finds no winner.")
    assert "beats" not in advice


def test_a_graph_that_shuffling_cannot_move_gets_no_answer():
    data = hoplight.Dataset(shop.log(40).drop("own"), items=shop.items().with_columns(genre=pl.lit("all alike")))
    report = hoplight.evaluate(data, "content", check_graph=True, baselines=False, quiet=True)
    assert report.graph["answer"].item() == (
        "This check cannot tell, for content: shuffling moved only 0% of the graph's triples."
    )
