"""A month of daily updates beside a refit, for every network and for `auto`, on a generated shop.

It prints JSON lines. `share_of_refit` is above 1 where the updates did better. Of those updates, `refits` fitted
afresh, which `--no-refit` forbids. `thirty_refits_cpu_s` is an estimate: the last refit's time, in proportion to each
day's log.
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
from hoplight.data.metrics import LOWER_IS_BETTER
from hoplight.data.tasks import task_named
from hoplight.ensemble.settings import settings_for
from hoplight.evaluation.evaluators import evaluator_for
from hoplight.evaluation.resampling import Resampler

CASES = {
    "srgnn": ("srgnn", "next"),
    "sasrec": ("sasrec", "feed"),
    "ripplenet": ("ripplenet", "feed"),
    "dkn": ("dkn", "feed"),
    "multisage": ("multisage", "related"),
    "glocalk": ("glocalk", "rating"),
    "auto": ("auto", "feed"),
    "auto-next": ("auto", "next"),
    "auto-basket": ("auto", "basket"),
}
MONTH = 30
TOPICS = 10
CLICKS_IN_VISIT = 4
ITEM_LIFE_DAYS = 20
ITEMS = 450
QUESTIONS = 9000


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


def evaluator_on(test, model):
    held_out = HeldOut.encode(model.data, test.with_columns(pl.col("user", "session", "item").cast(pl.String)))
    return evaluator_for(task_named(model.task), model.data, held_out)


def figure_of(model, test):
    evaluator = evaluator_on(test, model)
    return evaluator.headline, evaluator.evaluate(model).summary[evaluator.headline]


def estimates_of(models, draw_test):
    """Each model's figure, on the same draws of the next day. Their differences are paired."""
    values = {name: [] for name in models}
    count = 0
    while count < QUESTIONS:
        test = draw_test()
        for name, model in models.items():
            evaluator = evaluator_on(test, model)
            values[name].append(evaluator.evaluate(model).values[evaluator.headline])
        count += len(evaluator)
    resampler = Resampler(count, 0)
    means = {name: resampler.mean(np.concatenate(parts), np.arange(count)) for name, parts in values.items()}
    return {name: mean.sqrt() if evaluator.headline == "rmse" else mean for name, mean in means.items()}


def share_of(estimate, refit, metric):
    """With the ends of a 95% interval for the draw of the questions. It leaves out the luck of the fits."""
    difference = refit - estimate if metric in LOWER_IS_BETTER else estimate - refit
    return [1 + end / refit.value for end in difference.interval()]


def updated_daily(model, datasets, may_refit):
    """The model after the updates, and what they took."""
    refits = 0
    started = time.process_time()
    for data in datasets:
        model = hoplight.update(model, data, refit=None if may_refit else False, quiet=True)
        refits += not model.metadata.last_fit.later_events
    return model, {"refits": refits, "month_cpu_s": time.process_time() - started}


def month_of_updates(settings, task, seed=0, may_refit=True, users=1500, visits_a_day=80):
    """A fit on one month, its daily updates over another, and a refit: each on visits by every user on the next day."""
    rng = np.random.default_rng(seed)
    shop = Shop.generate(ITEMS, users, rng)
    days = history(shop, visits_a_day, rng)
    log = pl.concat(days)

    def as_task_has_them(rows):
        return rows if task == "rating" else rows.drop("rating")

    def dataset(first, last):
        return hoplight.Dataset(as_task_has_them(pl.concat(days[first : last + 1])), items=shop.items(last))

    def draw_test():
        return as_task_has_them(shop.visits(len(days), users, rng, log))

    model = hoplight.fit(dataset(0, MONTH - 1), settings, task=task, seed=seed, quiet=True)
    metric, never_updated = figure_of(model, draw_test())
    updated, work = updated_daily(model, [dataset(day, day) for day in range(MONTH, len(days))], may_refit)
    started = time.process_time()
    refit = hoplight.fit(dataset(0, len(days) - 1), settings, task=task, seed=seed, quiet=True)
    refit_seconds = time.process_time() - started
    estimates = estimates_of({"updated": updated, "refit": refit}, draw_test)
    share, low, high = share_of(estimates["updated"], estimates["refit"], metric)
    return {
        "metric": metric,
        "never_updated": never_updated,
        "updated": estimates["updated"].value,
        "refit": estimates["refit"].value,
        "share_of_refit": share,
        "low": low,
        "high": high,
        **work,
        "thirty_refits_cpu_s": refit_seconds * sum(range(MONTH + 1, len(days) + 1)) / len(days),
    }


def main(*, case: tuple[str, ...] = tuple(CASES), seed: tuple[int, ...] = (0,), refit: bool = True):
    tune_memory()
    for name, task in map(CASES.get, case):
        settings = settings_for(name, {"only": task} if name == "auto" else {})
        for number in seed:
            show(model=name, task=task, seed=number, **month_of_updates(settings, task, number, refit))


if __name__ == "__main__":
    cyclopts.run(main)
