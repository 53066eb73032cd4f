"""A month of daily updates beside a refit, for every network and for `auto`, on a generated shop.

It prints JSON lines. `share_of_refit` is above 1 where the updates did better.
"""

import time
from dataclasses import dataclass

import cyclopts
import numpy as np
import polars as pl

import hoplight
from benchmarks.figures import show
from hoplight.cli.process import tune_memory
from hoplight.data.held_out import HeldOut
from hoplight.data.tasks import task_named
from hoplight.ensemble.settings import settings_for
from hoplight.evaluation.evaluators import evaluator_for

TASKS = {
    "srgnn": "next",
    "sasrec": "feed",
    "ripplenet": "feed",
    "dkn": "feed",
    "multisage": "related",
    "glocalk": "rating",
    "auto": "feed",
}
MONTH = 30
TOPICS = 10
CLICKS_IN_VISIT = 4
ITEM_LIFE_DAYS = 20


@dataclass(frozen=True)
class Shop:
    """Items appear every day and then fade. People choose by taste, and by likeness to what they have just seen.

    Titles and attributes reveal an item's topic, and only clicks reveal the rest of what it is.
    """

    releases: np.ndarray
    topics: np.ndarray
    traits: np.ndarray
    appeal: np.ndarray
    tastes: np.ndarray

    @classmethod
    def generate(cls, items, users, rng):
        centres = rng.normal(size=(TOPICS, 8))
        topics = rng.integers(TOPICS, size=items)
        traits = centres[topics] + 0.7 * rng.normal(size=(items, 8))
        tastes = centres[rng.integers(TOPICS, size=users)] + 0.7 * rng.normal(size=(users, 8))
        traits, tastes = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in (traits, tastes))
        return cls(rng.integers(-MONTH, 2 * MONTH, size=items), topics, traits, 0.7 * rng.normal(size=items), tastes)

    def items(self, day):
        """Those released by then."""
        items = np.flatnonzero(self.releases <= day)
        topics = self.topics[items]
        titles = [f"topic{topic} word{item % 37}" for item, topic in zip(items, topics, strict=True)]
        return pl.DataFrame({"item": items, "title": titles, "genre": [f"g{topic}" for topic in topics]})

    def visits(self, day, count, rng, earlier=None):
        """One day's clicks, each with a rating. Nobody returns to an item of the `earlier` clicks, or of the visit."""
        users = rng.choice(len(self.tastes), count, replace=False)
        fit = self.tastes[users] @ self.traits.T
        ages = day - self.releases
        logits = 3 * fit + np.where(ages >= 0, self.appeal - ages / ITEM_LIFE_DAYS, -np.inf)
        if earlier is not None:
            seen = np.zeros((len(self.tastes), len(ages)), bool)
            seen[earlier["user"], earlier["item"]] = True
            logits[seen[users]] = -np.inf
        rows = np.arange(count)
        likeness = np.zeros_like(fit)
        clicks = []
        for step in range(CLICKS_IN_VISIT):
            items = (logits + 5 * likeness + rng.gumbel(size=fit.shape)).argmax(1)
            logits[rows, items] = -np.inf
            likeness = self.traits[items] @ self.traits.T
            stars = 2.2 + 1.5 * fit[rows, items] + 0.8 * self.appeal[items] + 0.5 * rng.normal(size=count)
            seconds = 1_700_006_400 + day * 86_400 + rows * 80_000 // count + step
            columns = {"user": users, "session": day * len(self.tastes) + users, "item": items, "time": seconds}
            clicks.append(pl.DataFrame(columns | {"rating": stars.round().clip(1, 5)}))
        return pl.concat(clicks).with_columns(pl.from_epoch("time")).sort("time")


def history(shop, visits_a_day, rng):
    """Two months, day by day."""
    days = []
    for day in range(2 * MONTH):
        days.append(shop.visits(day, visits_a_day, rng, pl.concat(days) if days else None))
    return days


def figure_of(model, test):
    held_out = HeldOut.encode(model.data, test.with_columns(pl.col("user", "session", "item").cast(pl.String)))
    evaluator = evaluator_for(task_named(model.task), model.data, held_out)
    return evaluator.headline, evaluator.evaluate(model).summary[evaluator.headline]


def month_of_updates(settings, task, seed=0, items=450, users=1500, visits_a_day=80):
    """The figures, on a visit by every user on the next day, of the first month's fit, its updates and a refit."""
    rng = np.random.default_rng(seed)
    shop = Shop.generate(items, users, rng)
    days = history(shop, visits_a_day, rng)
    test = shop.visits(len(days), users, rng, pl.concat(days))

    def dataset(first, last):
        rows = pl.concat(days[first : last + 1])
        return hoplight.Dataset(rows if task == "rating" else rows.drop("rating"), items=shop.items(last))

    test = test if task == "rating" else test.drop("rating")
    model = hoplight.fit(dataset(0, MONTH - 1), settings, task=task, seed=seed, quiet=True)
    metric, stale = figure_of(model, test)
    started = time.process_time()
    for day in range(MONTH, len(days)):
        model = hoplight.update(model, dataset(day, day), quiet=True)
    updated_at = time.process_time()
    refit = hoplight.fit(dataset(0, len(days) - 1), settings, task=task, seed=seed, quiet=True)
    seconds = {"update_cpu_s": (updated_at - started) / MONTH, "refit_cpu_s": time.process_time() - updated_at}
    updated, refitted = (figure_of(each, test)[1] for each in (model, refit))
    share = refitted / updated if task == "rating" else updated / refitted
    return {"metric": metric, "stale": stale, "updated": updated, "refit": refitted, "share_of_refit": share} | seconds


def main(*, model: tuple[str, ...] = tuple(TASKS), seed: tuple[int, ...] = (0,)):
    tune_memory()
    for name in model:
        settings = settings_for(name, {"only": TASKS[name]} if name == "auto" else {})
        for number in seed:
            show(model=name, seed=number, **month_of_updates(settings, TASKS[name], number))


if __name__ == "__main__":
    cyclopts.run(main)
