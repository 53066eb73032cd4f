"""Logs with a plain right answer, under the default model."""

import functools

import numpy as np
import polars as pl
import pytest

import hoplight
from tests.logs.shop import background, dataset, day, fit, listed, orders, row, staples


@pytest.mark.parametrize("afterwards", ["refund", "dislike"])
def test_what_everyone_returned_or_disliked_is_not_recommended(afterwards):
    rows = background()
    for user in range(60):
        rows += [row(f"u{user}", "dud", 60 + user / 10), row(f"u{user}", "dud", 61 + user / 10, afterwards)]
        rows += [row(f"u{user}", "hit", 60 + user / 10)]
    model = fit(rows)
    for user in ("u70", "stranger"):
        assert listed(model, user=user)[0] == "hit"
        assert "dud" not in listed(model, user=user, k=30)
    assert "dud" not in listed(model, user="u1", k=100)


@functools.cache
def grocer():
    return fit(staples())


def test_a_weekly_staple_leads_its_buyers_feed():
    assert [listed(grocer(), user=f"u{user}")[0] for user in range(16)] == [f"staple{user % 8}" for user in range(16)]
    assert grocer().recommend(user="u1", k=1, explain=True)["reason"][0] == "You bought this 10 times, about every week"


@pytest.mark.parametrize(
    ("days", "rhythm"),
    [
        ([40, 47, 55, 61, 68], ", about every week"),
        ([20, 27, 34, 55, 62, 69], ", about every week"),
        ([68 + hours / 24 for hours in range(0, 15, 3)], ""),
        ([3, 4, 30, 33, 68], ""),
        ([1, 8, 15, 22], ""),
        ([54, 61, 68], ""),
    ],
    ids=["weekly", "with a holiday", "within a day", "uneven", "lapsed", "too few"],
)
def test_a_rhythm_is_claimed_only_where_there_is_one(days, rhythm):
    model = fit(staples() + [row("ann", "staple1", when) for when in days], "repeat")
    reason = model.recommend(user="ann", candidates=["staple1"], explain=True)["reason"][0]
    assert reason == f"You bought this {len(days)} times{rhythm}"


def test_seen_items_can_be_left_out_or_asked_for_alone():
    bought = set(grocer().data.table("interactions").filter(user="u1")["item"])
    assert not bought & set(listed(grocer(), user="u1", k=30, include_seen=False))
    assert set(listed(grocer(), user="u1", k=30, only_seen=True)) == bought
    assert listed(grocer(), user="stranger", only_seen=True) == []


def test_a_probability_averages_what_then_happens():
    rows = staples(weeks=11)
    model = fit([one for one in rows if one["time"] < day(63)])
    assert next(iter(model.prediction_kinds.items())) == (
        "probability",
        "the probability that the user converts on the item within 1 week",
    )
    later = pl.DataFrame([one for one in rows if day(63) <= one["time"] < day(70)]).select("user", "item", bought=True)
    pairs = model.data.users.ids.to_frame("user").join(model.data.catalogue.items.ids.to_frame("item"), how="cross")
    both = model.predict(pairs).join(later, ["user", "item"], "left").with_columns(pl.col("bought").fill_null(False))
    assert both["prediction"].mean() == pytest.approx(both["bought"].mean(), rel=0.25)
    assert both.filter(pl.col("item").str.starts_with("staple"), "bought")["prediction"].mean() > 0.7


def test_a_model_that_cannot_look_ahead_gives_scores():
    model = hoplight.fit(hoplight.Dataset(pl.DataFrame(background()).select("user", "item")), "itemknn", quiet=True)
    assert list(model.prediction_kinds) == ["score"]
    with pytest.raises(hoplight.HoplightError, match="cannot give a 'probability'"):
        model.predict(pl.DataFrame({"user": ["u1"], "item": ["i1"]}), kind="probability")


def test_yesterdays_news_gives_way_to_todays():
    rng = np.random.default_rng(0)
    rows = [
        row(f"u{user}", f"day{when}-story{rng.integers(3)}", when + rng.random() / 3, "click")
        for when in range(30)
        for user in rng.choice(400, 150 if when == 28 else 60, replace=False)
    ]
    model = fit(rows)
    assert {item.split("-")[0] for item in listed(model, user="stranger", k=3)} == {"day29"}
    assert {item.split("-")[0] for item in listed(model, user="stranger", k=3, at=day(20.9))} == {"day20"}


@pytest.mark.parametrize("source", ["log", "table"])
def test_a_taste_that_follows_country_reaches_strangers(source):
    rng = np.random.default_rng(0)
    countries = {f"u{user}": "France" if user % 4 == 0 else "Spain" for user in range(240)}
    rows = [
        row(user, f"{country}{item}", rng.integers(70), **({"country": country} if source == "log" else {}))
        for user, country in countries.items()
        for item in rng.choice(12, 3, replace=False)
    ]
    users = pl.DataFrame({"user": [*countries, "newcomer"], "country": [*countries.values(), "France"]})
    model = fit(rows, tables={"users": users} if source == "table" else None)
    french = model.recommend(user_attributes={"Country": "france"}, k=5, explain=True)
    assert french["item"].str.starts_with("France").all()
    assert french["reason"][0] == "Popular in France"
    assert all(item.startswith("Spain") for item in listed(model, user="stranger", k=5))
    assert model.recommend(user_attributes=["country=Narnia"], k=1)["skipped"].to_list() == [["country=Narnia"]]
    if source == "table":
        assert listed(model, user="newcomer", k=5) == french["item"].to_list()


def test_one_order_for_each_user_is_forecast_as_strangers():
    data = dataset(orders(users=900, each=1))
    report = hoplight.evaluate(data, task="feed", quiet=True)
    assert report.counts["queries with an unknown user or item"] == report.counts["queries"]
    figures = dict(report.summary.select("model", "ndcg@10").rows())
    assert figures["auto"] == pytest.approx(figures["popular"])
    assert figures["auto"] < 0.4


@functools.cache
def gift_shop():
    return fit(orders(), task=None)


def test_a_basket_gets_complements_and_an_item_alternatives():
    assert [ensemble.task.name for ensemble in gift_shop().pipeline.ensembles] == ["feed", "basket", "related"]
    assert set(listed(gift_shop(), basket=["red-teapot"], k=3)) == {"red-cup", "blue-cup", "green-cup"}
    assert set(listed(gift_shop(), item="red-teapot", k=2)) == {"blue-teapot", "green-teapot"}
    assert "red-teapot" not in listed(gift_shop(), basket=["red-teapot"], k=100, include_seen=True)


@pytest.mark.parametrize("part", [{"item": "trinket-no3"}, {"session": ["trinket-no3"]}, {"basket": ["trinket-no3"]}])
def test_a_user_makes_any_query_personal(part):
    model = fit(orders(), "itemknn")

    def mean_place(user, words):
        items = listed(model, user=user, k=50, **part)
        return np.mean([place for place, item in enumerate(items) if item.endswith(words)])

    assert mean_place("u4", ("teapot", "cup")) < mean_place("u1", ("teapot", "cup")) - 1
    assert mean_place("u1", ("torch", "battery")) < mean_place("u4", ("torch", "battery")) - 1


def test_the_best_baseline_is_printed_even_with_no_time_left(capsys):
    hoplight.fit(dataset(staples()), "itemknn", time_budget=0.001)
    said = capsys.readouterr().err
    assert "are repeats" in said
    assert "The best baseline is repeat" in said


def test_evaluate_reports_repeats_discoveries_and_strangers_apart():
    rows = [*staples(), *(row(f"late{user}", "staple0", 69) for user in range(10)), row("u0", "unheard-of", 69)]
    report = hoplight.evaluate(dataset(rows), "repeat", baselines=False, quiet=True)
    figures = report.summary.row(0, named=True)
    assert figures["ndcg@10 of repeats"] > 0.9 > 0.3 > figures["ndcg@10 of discoveries"]
    assert figures["ndcg@10 of strangers"] > 0
    assert report.counts["queries with an unknown user or item"] == 10
    assert report.counts["relevant items that are unknown"] == 1


def test_a_staple_outlasts_an_update_from_years_later():
    later = dataset([row("u0", "i1", 900)])
    model = hoplight.update(grocer(), later, quiet=True)
    assert model.data.events.elapsed.max() == pytest.approx(grocer().data.events.elapsed.max() + 2)
    assert [listed(model, user=f"u{user}")[0] for user in range(1, 8)] == [f"staple{user}" for user in range(1, 8)]
