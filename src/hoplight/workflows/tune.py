"""Searching a model's settings on `fit`'s own validation split."""

import math
import os
import pkgutil
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import polars as pl

from hoplight.console import BarsOnly, Reporter
from hoplight.data.dataset import Dataset
from hoplight.data.tasks import Task
from hoplight.errors import HoplightError, missing_extra
from hoplight.evaluation.files import check_destination, write_text
from hoplight.evaluation.metrics import LOWER_IS_BETTER
from hoplight.models.registry import MODELS
from hoplight.models.settings import Settings
from hoplight.training.run import Run
from hoplight.workflows.choices import check_dataset, choose, seconds_of
from hoplight.workflows.fit import fitted, random_source, validation_for, with_encoded_text

if TYPE_CHECKING:
    from hoplight.workflows.search import Search

_MOST_FAILURES = 10


@dataclass(frozen=True)
class Tuning:
    """The best `settings`, and their `score` beside the `untuned` one. `trials` has every finished one, best first."""

    settings: Settings
    task: Task
    metric: str
    score: float
    untuned: float | None
    trials: pl.DataFrame

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a `.toml` file for `hoplight fit --settings`."""
        import tomli_w

        check_destination(path, (".toml",))
        values = self.settings.model_dump(mode="json", exclude_unset=True)
        table = {"model": self.settings.name} | {name: "none" if one is None else one for name, one in values.items()}
        header = f"# Tuned for `{self.task}`: {self.metric} {self.score:.4f} on validation.\n"
        write_text(path, header + tomli_w.dumps(table))


def tune(
    data: Dataset,
    model: Settings | str,
    *,
    time_budget: float | str | None = None,
    trials: int | None = None,
    task: str | None = None,
    study: str | os.PathLike[str] | None = None,
    seed: int = 0,
    device: str = "cpu",
    text_encoder: str | None = None,
    quiet: bool = False,
) -> Tuning:
    """Searches `model`'s `search_space` until `time_budget` is spent or `trials` more have run.

    The first trial is `model` as given, and the options that were set on it stay fixed. With a `study` file, the same
    search carries on where it stopped.
    """
    check_dataset(data)
    if (time_budget is None and trials is None) or (trials is not None and trials < 1):
        raise HoplightError("Say when to stop: give a --time-budget such as 10m, or 1 or more --trials.")
    budget, reporter = seconds_of(time_budget), Reporter(quiet)
    base, chosen_task = choose(data, model, task)
    held, exam = validation_for(with_encoded_text(data, text_encoder, reporter), base, chosen_task, random_source(seed))
    if exam is None:
        raise HoplightError("There is too little data to hold any out, so there is nothing to tune on.")
    name = _fingerprint(data, base, chosen_task, seed, text_encoder)
    search = _search(base, study, name, exam.headline in LOWER_IS_BETTER, seed)
    resumed = f", after {len(search.finished)} earlier trials" if search.finished else ""
    reporter.say(f"Tuning {', '.join(search.space)} of {base.name} for `{chosen_task}`{resumed}.")

    pkgutil.resolve_name(base.implementation)  # Or the first trial would seem as slow as importing PyTorch.
    deadline, count, failures, failure = time.monotonic() + budget, 0, 0, None
    while count < (trials or math.inf) and failures < _MOST_FAILURES and time.monotonic() + search.quickest < deadline:
        (trial, options), started, count = search.ask(), time.monotonic(), count + 1
        # One seed for all, so that trials differ by their settings alone.
        run, score = Run(random_source(seed), BarsOnly(quiet), deadline), None
        try:
            settings = _changed(base, options).for_task(chosen_task)
            result = exam.mark(fitted(held.train, settings, chosen_task, exam, run, device)).summary[exam.headline]
        except HoplightError as error:
            outcome, failure, failures = f"failed: {error}", error, failures + 1
        else:
            score, failures = None if run.out_of_time else result, 0
            outcome = "was cut short, and does not count" if score is None else f"{exam.headline} {score:.4f}"
        search.tell(trial, options, score, time.monotonic() - started)
        reporter.say(f"Trial {trial.number} ({_listed(options) or 'untuned'}) {outcome}")
    if not (finished := search.finished):
        raise failure or HoplightError("The time ran out during the first trial. Give a longer --time-budget.")
    rows = [{"trial": one.number, exam.headline: one.score, "seconds": one.seconds, **one.options} for one in finished]
    return Tuning(
        _changed(base, finished[0].options), chosen_task, exam.headline, finished[0].score,
        next((one.score for one in finished if not one.options), None), pl.DataFrame(rows, infer_schema_length=None),
    )  # fmt: skip


def _search(
    base: Settings, file: str | os.PathLike[str] | None, name: str, is_lower_better: bool, seed: int
) -> "Search":
    if not base.search_space:
        tunable = ", ".join(name for name, model in MODELS.items() if model.search_space)
        raise HoplightError(f"{base.name} has no search space. Choose from: {tunable}.")
    space = {option: values for option, values in base.search_space.items() if option not in base.model_fields_set}
    if not space:
        raise HoplightError(f"All that can be tuned is fixed. Leave one of {', '.join(base.search_space)} unset.")
    try:
        from hoplight.workflows.search import Search
    except ModuleNotFoundError:
        raise missing_extra("`tune`", "tune") from None
    return Search(space, file, name, is_lower_better, seed)


def _changed(base: Settings, options: dict[str, Any]) -> Settings:
    return type(base)(**base.model_dump(exclude_unset=True), **options)


def _listed(options: dict[str, Any]) -> str:
    return ", ".join(
        f"{name}={one:.3g}" if isinstance(one, float) else f"{name}={one}" for name, one in options.items()
    )


def _fingerprint(data: Dataset, base: Settings, *facts: object) -> str:
    """Scores compare only on the same data and split, so any change starts a search of its own."""
    described = base.model_dump(), sorted(base.model_fields_set), base.search_space
    return f"{base.name}-{data.fingerprint(*described, *facts)[:16]}"
