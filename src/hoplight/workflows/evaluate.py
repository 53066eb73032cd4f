"""Comparing models: split, fit each as `fit` would on the training part alone, and measure it on the rest."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from hoplight.console import BarsOnly, Reporter
from hoplight.data.arrays import Ints
from hoplight.data.dataset import Dataset
from hoplight.data.held_out import HeldOut
from hoplight.data.splits import TEST_SHARE, takes_one_of_each
from hoplight.data.tasks import TaskSpec, supported_tasks, task_named
from hoplight.ensemble.settings import settings_for
from hoplight.errors import HoplightError
from hoplight.evaluation.comparison import Comparison
from hoplight.evaluation.evaluators import evaluator_for
from hoplight.evaluation.report.report import Report
from hoplight.evaluation.shuffling import moved_share, shuffled
from hoplight.evaluation.testsets import NEEDS, GivenTest, read_test
from hoplight.models.base.settings import Settings
from hoplight.models.baselines.config import EASE
from hoplight.recommender.recommender import Recommender
from hoplight.tables import Source, read_table
from hoplight.training.run import Run
from hoplight.workflows.choices import baselines_for, check_dataset, choose, random_source, seconds_of
from hoplight.workflows.fit import with_encoded_text
from hoplight.workflows.inspect import reading_lines
from hoplight.workflows.learn import import_code_of, learn

Models = Settings | str | Iterable[Settings | str] | Mapping[str, Settings | str] | None

_SPLITS = {"time": "the last {:.0%} in time", "latest": "each user's latest {:.0%}", "random": "a random {:.0%}"}


@dataclass
class _Parts:
    train: Dataset
    test: HeldOut
    description: str
    candidates: Ints | None = None
    counts: dict[str, int] = field(default_factory=dict)


def evaluate(
    data: Dataset,
    models: Models = None,
    *,
    task: str | None = None,
    test: "Source | None" = None,
    split: str | None = None,
    test_share: float | None = None,
    k: int | None = None,
    candidates: "Source | None" = None,
    new_items: bool = False,
    include_seen: bool | None = None,
    baselines: bool = True,
    check_graph: bool = False,
    shuffles: int = 1,
    target: str | None = None,
    repeats: bool | None = None,
    seed: int = 0,
    device: str = "cpu",
    time_budget: float | str | None = None,
    text_encoder: str | None = None,
    quiet: bool = False,
) -> Report:
    """Compares models with each other and with the baselines, on rows that they have not seen.

    Args:
        data: The tables to learn from, and to hold a part of out.
        models: Names or settings, or a mapping from your labels to those. By default, the model that `fit` would use.
        task: The question to test. By default, what the test rows or the data point to.
        test: A frame or a file to test on. All of `data` is then for training.
        split: What to hold out: `"time"`, `"latest"` or `"random"`.
        test_share: How much to hold out; 0.2 by default.
        k: The length of each list; 10 by default, and 20 for sessions.
        candidates: A table of the only items to rank.
        new_items: Rank only the items that have no interactions in training.
        include_seen: Whether lists may hold what was seen.
        baselines: Whether to fit the baselines too.
        check_graph: Fit each named model again with the graph shuffled.
        shuffles: How often to do that.
        target: The event to predict. By default the strongest kind that has enough rows.
        repeats: Whether a feed may hold what its user has converted on. By default it may if people do that again.
        seed: The same seed gives the same split and the same models.
        device: A PyTorch device, such as `"cuda"`.
        time_budget: The most time to train each model for: seconds, or text such as `"5m"`.
        text_encoder: The name or folder of a sentence-transformers model.
        quiet: Say nothing.
    """
    check_dataset(data)
    if test is not None and (split is not None or test_share is not None):
        raise HoplightError("A test file is used whole. Give either --test, or --split and --test-share.")
    if k is not None and (not isinstance(k, int) or k < 1):
        raise HoplightError(f"k must be a whole number of 1 or more, not {k!r}.")
    if shuffles < 1 or (shuffles > 1 and not check_graph):
        raise HoplightError("--shuffles takes 1 or more, and goes with --check-graph.")
    if check_graph and not data.catalogue.in_graph.any():
        raise HoplightError("There is no graph to check. Give a `graph`, or attributes in `items`.")
    budget, reporter = seconds_of(time_budget), Reporter(quiet)
    random_source(seed)
    given = None if test is None else read_test(test, data.read_options)
    for line in reading_lines([given.report] if given else []):
        reporter.say(line)
    read_options = data.read_options
    data = data.with_policy(target, repeats)
    named = _labelled(models)
    chosen_task = _task(data, [*named.values()], task, given)
    named = named or _labelled(choose(data, None, chosen_task.name)[0])

    parts = _parts(data, chosen_task, given, split, test_share, seed)
    if candidates is not None or new_items:
        listed = None if candidates is None else read_table("candidates", candidates, read_options)[0]
        _narrow(parts, chosen_task, listed, new_items)
    evaluator = evaluator_for(chosen_task, parts.train, parts.test, k, parts.candidates, include_seen)
    if not len(evaluator) or not parts.train.events.liked.any():
        raise HoplightError(
            f"Testing on {parts.description} leaves nothing to {'learn from' if len(evaluator) else 'measure'} for "
            f"`{chosen_task}`. Give more data, another --split or --test-share, or another --test file."
        )
    for settings in named.values():
        choose(parts.train, settings, chosen_task.name)
    extras, notes = _baselines(parts.train, chosen_task, named) if baselines else ({}, [])
    train = with_encoded_text(parts.train, text_encoder, reporter)

    def fit_one(settings: Settings, on: Dataset) -> tuple[Recommender, float]:
        import_code_of(settings)
        started = time.monotonic()
        run = Run(random_source(seed), BarsOnly(quiet), started + budget)
        return learn(on, settings.for_task(chosen_task), chosen_task, run, device), time.monotonic() - started

    comparison = Comparison(evaluator, seed)
    reporter.say(f"Comparing {', '.join(extras | named)} for `{chosen_task}`, on {parts.description}.")
    for label, settings in (extras | named).items():
        is_baseline = settings.is_baseline
        reporter.say(
            f"{label}: {evaluator.headline} {comparison.add(label, *fit_one(settings, train), is_baseline):.4f}"
        )
    if check_graph and time_budget is not None:
        notes.append("Under a time budget two fits can differ by timing alone, so the graph check is less sure.")
    for number in range(shuffles if check_graph else 0):
        fake = train.with_catalogue(shuffled(train.catalogue, seed + number))
        if not number:
            moved = moved_share(train.catalogue.graph, fake.catalogue.graph)
            notes.append(f"Shuffling moved {moved:.0%} of the graph's triples.")
        for label, settings in named.items():
            figure = comparison.add_shuffled(label, fit_one(settings, fake)[0])
            reporter.say(f"{label}, with the graph shuffled: {evaluator.headline} {figure:.4f}")
    source = data.report[0].source if data.report else "a data set in memory"
    return comparison.report(parts.description, parts.counts, notes, data=source, asked=[*named])


def _labelled(models: Models) -> dict[str, Settings]:
    if isinstance(models, Mapping):
        return {str(label): _as_settings(model) for label, model in models.items()}
    labelled: dict[str, Settings] = {}
    for settings in map(_as_settings, [models] if isinstance(models, Settings | str) else models or ()):
        if settings not in labelled.values():
            namesakes = sum(other.name == settings.name for other in labelled.values())
            labelled[f"{settings.name} {namesakes + 1}" if namesakes else settings.name] = settings
    return labelled


def _as_settings(model: object) -> Settings:
    if not isinstance(model, Settings | str):
        raise HoplightError(f"`evaluate` fits the models itself. Give names or settings, not {model!r}.")
    return model if isinstance(model, Settings) else settings_for(model)


def _task(data: Dataset, models: Sequence[Settings], task: str | None, given: GivenTest | None) -> TaskSpec:
    """The likeliest task that the test file poses, the data supports, and every model answers."""
    if task is None:
        supported = supported_tasks(data)
        likeliest = models[0].preferred_tasks(supported) if models else supported
        likeliest = sorted(likeliest, key=lambda one: not one.suits(data))
        if given:
            likeliest = [task_named(name) for name in given.tasks]
        shared = [one for one in likeliest if one in supported and all(one.name in model.tasks for model in models)]
        task = next((one.name for one in shared or likeliest), None)
    # `choose` says which model lacks the task, or what the data lacks for it.
    simplest = settings_for(task_named(task or "feed").baselines[0])
    chosen, *_ = [choose(data, model, task)[1] for model in models or [simplest]]
    if given and chosen.name not in given.tasks:
        raise HoplightError(f"To test `{chosen}`, {given.report.source} needs the columns {NEEDS[chosen.name]}.")
    return chosen


def _parts(
    data: Dataset, task: TaskSpec, given: GivenTest | None, split: str | None, share: float | None, seed: int
) -> _Parts:
    if given:
        parts = _Parts(data, HeldOut.encode(data, given.rows), given.report.source)
    else:
        method = split or task.split.default_method(data)
        held = task.split.for_test(data, method, share, seed)
        description = _SPLITS[method].format(share or TEST_SHARE)
        if share is None and takes_one_of_each(data, method):
            description = "each user's latest basket or event"
        parts = _Parts(held.train, held.test, description)
    read = given.report.rows_read if given else len(parts.test)
    parts.counts = {
        "training rows": len(parts.train.events),
        "test rows": read,
        "test rows that were unusable or repeated": read - len(parts.test),
    }
    return parts


def _narrow(parts: _Parts, task: TaskSpec, candidates: pl.DataFrame | None, new_items: bool) -> None:
    """Limits the lists to some items."""
    if not task.ranks_items:
        raise HoplightError(
            f"`{task}` has no lists to limit. Leave out --candidates and --new-items, or name a --task."
        )
    items = parts.train.catalogue.items.ids
    items = items.filter(parts.train.events.is_new) if new_items else items
    items = items if candidates is None else items.filter(items.is_in(candidates["item"].implode()))
    if not len(items):
        raise HoplightError("There is nothing to rank: no item of the catalogue is a candidate, or new. Check `items`.")
    parts.candidates = parts.train.catalogue.items.encode(items)
    parts.description += f", ranking {len(items):,} {'new items' if new_items else 'candidates'}"


def _baselines(train: Dataset, task: TaskSpec, named: Mapping[str, Settings]) -> tuple[dict[str, Settings], list[str]]:
    """Those that were not named already, and a note on one that is missing."""
    baselines = {one.name: one for one in baselines_for(train, task) if one.name not in named}
    is_missing = EASE.name in task.baselines and all(
        one.name != EASE.name for one in [*baselines.values(), *named.values()]
    )
    return baselines, ["ease is slow on this many items, and was left out; --model ease adds it."] if is_missing else []
