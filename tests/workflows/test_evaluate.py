import json

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sklearn

import hoplight
from tests.evaluation import shop


def halves(*columns, **options):
    """Each user's last two rows are the test."""
    rows = shop.log(**options).with_columns(*columns).drop("own")
    is_test = pl.int_range(pl.len()) % 10 >= 8
    return hoplight.Dataset(rows.filter(~is_test), items=shop.items()), rows.filter(is_test)


def evaluate(data, models=None, **options):
    return hoplight.evaluate(data, models, quiet=True, **options)


@pytest.fixture(scope="module")
def report():
    return evaluate(shop.dataset(), ["ease", hoplight.RippleNet(dim=8, epochs=2)], split="latest")


def test_models_stand_beside_the_baselines_best_first(report):
    assert set(report.summary["model"]) == {"ease", "ripplenet", "popular", "itemknn", "content"}
    assert report.summary["ndcg@10"].is_sorted(descending=True)
    assert (report.task, report.split, report.counts["queries"]) == ("feed", "each user's latest 20%", 150)
    assert report.reference == report.summary.filter(pl.col("model") != "ripplenet")["model"][0]
    assert report.verdicts[0].startswith(f"Use {report.summary['model'][0]}.")
    assert all(name in report.verdicts[0] for name in report.summary["model"])
    assert {verdict.split()[0] for verdict in report.verdicts[1:-1]} == {"ease", "ripplenet"}
    assert report.differences.filter(model="ease", other="popular")["difference low"].item() > 0
    assert report.curves.drop_nulls("validation")["model", "epoch"].rows() == [("ripplenet", 1), ("ripplenet", 2)]


def test_groups_add_up_to_the_whole(report):
    users = report.groups.filter(model="ease", by="user activity")
    whole = report.summary.filter(model="ease")
    assert np.average(users["value"], weights=users["size"]) == pytest.approx(whole["ndcg@10"].item())
    # Everyone has two relevant items, so the share found is the mean recall.
    items = report.groups.filter(model="ease", by="item popularity")
    assert np.average(items["value"], weights=items["size"]) == pytest.approx(whole["recall@10"].item())


def test_popularity_shows_in_variety_and_calibration():
    report = evaluate(shop.dataset(), [hoplight.Popular(half_life=10), "content"], split="latest", baselines=False)
    popular, content = (
        report.summary.row(by_predicate=pl.col("model") == one, named=True) for one in ("popular", "content")
    )
    assert all(popular[name] < content[name] for name in ("coverage", "novelty", "personalisation"))
    _, _, listed, chosen = report.calibration.filter(model="popular").row(-1)
    assert listed > 2 * chosen
    assert popular["calibration gap"] == pytest.approx(listed - chosen)


def test_json_holds_every_figure(report):
    values = json.loads(report.to_json())
    assert values["summary"] == report.summary.to_dicts()
    assert values["settings"]["ripplenet"]["dim"] == 8
    assert len(values["samples"]) == 5 * 3 * 5
    assert all(sample["reason"] for sample in values["samples"])


def test_the_ranking_figure_is_that_of_the_served_lists():
    train, test = halves()
    lists = hoplight.fit(train, "ease", quiet=True).recommend(users := test.select("user").unique(maintain_order=True))
    truth, scores = np.zeros((2, 150, 120))
    scores[lists["query"], lists["item"].str.slice(1).cast(int)] = 11 - lists["rank"]
    truth[np.arange(len(users)).repeat(2), test["item"].str.slice(1).cast(int)] = 1
    figure = evaluate(train, "ease", test=test, baselines=False).summary["ndcg@10"].item()
    assert figure == pytest.approx(sklearn.ndcg_score(truth, scores, k=10))


@pytest.mark.parametrize(
    ("column", "model", "oracles"),
    [
        (shop.CLICKS, "itemknn", {"auc": sklearn.roc_auc_score, "log loss": sklearn.log_loss}),
        (shop.RATINGS, "bias", {"rmse": sklearn.root_mean_squared_error, "mae": sklearn.mean_absolute_error}),
    ],
)
def test_the_pair_figures_are_those_of_the_served_predictions(column, model, oracles):
    train, test = halves(column, strays=0.4)
    predictions = hoplight.fit(train, model, quiet=True).predict(test)["prediction"]
    report = evaluate(train, model, test=test, baselines=False)
    for name, oracle in oracles.items():
        assert report.summary[name].item() == pytest.approx(oracle(test[:, -1], predictions))
    assert report.calibration["predicted"].is_sorted()
    assert report.calibration["observed"].mean() == pytest.approx(test[:, -1].mean(), abs=0.03)


def test_nothing_is_chosen_on_the_test_set():
    train, test = halves()
    noise = test.with_columns(pl.col("item").shuffle(0))
    assert evaluate(train, "ease", test=test).settings["ease"] == evaluate(train, "ease", test=noise).settings["ease"]


def test_new_users_and_items_have_their_own_groups():
    train, test = halves(item_count=100)
    strangers = pl.DataFrame({"user": ["x", "y", "y"], "item": ["i1", "i110", "unheard of"]})
    report = evaluate(train, "ease", test=pl.concat([test["user", "item"], strangers]), baselines=False)
    assert report.groups.filter(group="new")["by", "size"].rows() == [("user activity", 2), ("item popularity", 2)]
    assert report.summary["fallbacks"].item() == 2
    assert "relevant items that are unknown: 1" in str(report)


def test_new_items_are_ranked_among_themselves_and_there_the_graph_helps():
    rows, is_new = shop.log().drop("own"), pl.col("item").str.slice(1).cast(int) >= 90
    train = hoplight.Dataset(rows.filter(~is_new), items=shop.items())
    options = {"test": rows.filter(is_new), "k": 5, "baselines": False}
    report = evaluate(train, ["content", "ease"], new_items=True, check_graph=True, **options)
    assert report.summary.filter(model="content")["recall@5"].item() > 0.8
    content, ease = report.graph["answer"]
    assert content.startswith("Yes, content does better with your graph than with a shuffled one: ndcg@5 0.")
    assert ease.startswith("This check cannot tell: ease gives the very same answers with the graph shuffled")
    listed = evaluate(train, "content", candidates=shop.items().filter(is_new), **options)
    assert listed.summary["ndcg@5"].item() == report.summary["ndcg@5"][0]


def test_a_meaningless_graph_does_not_help():
    items = shop.items().with_columns(pl.col("genre").shuffle(0))
    data = hoplight.Dataset(shop.log().drop("own"), items=items)
    report = evaluate(data, "content", check_graph=True, shuffles=5, baselines=False)
    assert report.graph["answer"].item().startswith("Not measurably.")
    assert report.graph["difference low"].item() < 0 < report.graph["difference high"].item()


@pytest.mark.parametrize("split", ["time", "latest", "random"])
@pytest.mark.parametrize("task", ["feed", "click", "next", "related", "rating"])
def test_every_task_reports_under_every_split(task, split):
    session = (pl.int_range(pl.len()) // 5).alias("session")
    data = shop.dataset(shop.CLICKS, shop.RATINGS, session, users=60, strays=0.3)
    report = evaluate(data, "bias" if task == "rating" else "popular", task=task, split=split, baselines=False)
    value, low, high = report.metrics.row(0)[2:]
    assert low < value < high
    assert all(f"{value:.4f}" in text for text in (str(report), report.to_html()))
    assert json.loads(report.to_json())["task"] == task


def test_a_test_of_two_rows_claims_no_winner():
    train, test = halves()
    report = evaluate(train, ["ease", "popular"], test=test.head(2), baselines=False, check_graph=True)
    assert "cannot be told apart" in report.verdicts[0]
    assert "too few cases for an interval" in report.to_html()
    assert all("cannot tell" in answer for answer in report.graph["answer"])


def test_a_lower_error_wins_and_namesakes_are_numbered():
    data = shop.dataset((1 + pl.col("item").str.slice(1).cast(int) % 5).alias("rating"))
    report = evaluate(data, [hoplight.Bias(l2=1000), hoplight.Bias(l2=1)])
    assert report.verdicts[0].startswith("Use bias 2. It has the best rmse")
    assert report.verdicts[1].startswith("bias 2 beats the runner-up, bias: rmse")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": "eas"}, "Did you mean 'ease'"),
        ({"models": [3]}, "Give names or settings"),
        ({"models": ["ease", "spop"], "task": "feed"}, "spop does not answer `feed`"),
        ({"task": "click"}, "the data needs a `label` column"),
        ({"split": "tim"}, "Did you mean 'time'"),
        ({"test_share": 20}, "between 0 and 1"),
        ({"test_share": 1e-9, "split": "random"}, "leaves nothing to measure"),
        ({"test": shop.log(2), "split": "time"}, "either --test, or --split"),
        ({"test": shop.log(2), "task": "related"}, "needs the columns `item` and `related`"),
        ({"test": "nowhere.csv"}, "cannot read the file"),
        ({"shuffles": 3}, "goes with --check-graph"),
        ({"k": 0}, "k must be"),
        ({"seed": -1}, "The seed must be"),
        ({"new_items": True}, "nothing to rank"),
        ({"check_graph": True}, "no graph to check"),
    ],
)
def test_bad_requests_name_their_cure(options, message):
    with pytest.raises(hoplight.HoplightError, match=message):
        evaluate(hoplight.Dataset(shop.log().drop("own")), **{"models": "popular", **options})
