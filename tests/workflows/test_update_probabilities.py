"""Probabilities after many updates, in a shop whose items come and go."""

import numpy as np
import polars as pl
import pytest

import hoplight
from benchmarks.updates import Shop


def after_daily_updates(days, fitted_count, task):
    model = hoplight.fit(hoplight.Dataset(pl.concat(days[:fitted_count])), "popular", task=task, quiet=True)
    for day in days[fitted_count:]:
        model = hoplight.update(model, hoplight.Dataset(day), refit=False, force=True, quiet=True)
    return model


@pytest.mark.parametrize("later_visits", [60, 180], ids=["steady", "in season"])
def test_a_probability_still_averages_what_then_happens(later_visits):
    rng = np.random.default_rng(0)
    shop = Shop.generate(300, 300, rng)
    days = []
    for day in range(24):
        visits = shop.visits(day, 60 if day < 12 else later_visits, rng, pl.concat(days) if days else None)
        days.append(visits.drop("rating"))
    model = after_daily_updates(days[:23], 12, "feed")
    assert model.prediction_kinds["probability"].endswith("within 1 day")
    pairs = model.data.users.ids.to_frame("user").join(model.data.catalogue.items.ids.to_frame("item"), how="cross")
    unseen = pairs.join(model.data.table("interactions"), ["user", "item"], "anti")
    assert model.predict(unseen)["prediction"].sum() == pytest.approx(len(days[23]), rel=0.15)


def test_a_gap_in_the_log_does_not_pass_for_a_fall_in_sales():
    rng = np.random.default_rng(0)

    def bought_on(day):
        times = 1_700_006_400 + day * 86_400 + np.arange(300) * 288
        return pl.DataFrame({"user": rng.integers(500, size=300), "item": rng.integers(900, size=300), "time": times})

    days = [bought_on(day) for day in (*range(70), 100)]
    fitted, updated = (after_daily_updates(days[:count], 70, "feed") for count in (70, 71))
    assert updated.prediction_kinds["probability"].endswith("within 1 week")
    pairs = bought_on(101).select("user", "item")
    before, after = (model.predict(pairs)["prediction"].mean() for model in (fitted, updated))
    assert after == pytest.approx(before, rel=0.15)


def test_fading_items_do_not_inflate_the_chance_of_a_click():
    rng = np.random.default_rng(0)

    def shown_on(day):
        """Ten items appear each day and are shown for three. The even ones draw more clicks."""
        items = 10 * day + rng.integers(30, size=600)
        clicks = rng.random(600) < np.where(items % 2, 0.1, 0.5)
        times = 1_700_006_400 + day * 86_400 + np.arange(600) * 144
        return pl.DataFrame({"user": rng.integers(200, size=600), "item": items, "label": clicks, "time": times})

    days = [shown_on(day) for day in range(24)]
    fitted, updated = (after_daily_updates(days[:count], 10, "click") for count in (10, 23))
    at_first, at_last = (
        model.predict(day.select("user", "item"))["prediction"].mean()
        for model, day in ((fitted, days[10]), (updated, days[23]))
    )
    assert [at_first, at_last] == pytest.approx([0.3, 0.3], abs=0.05)
