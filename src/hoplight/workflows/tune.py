"""Searching a model's settings on `fit`'s own validation split."""

import math
import os
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import polars as pl

from hoplight.console import BarsOnly, Reporter
from hoplight.data.dataset import Dataset
from hoplight.data.metrics import LOWER_IS_BETTER
from hoplight.ensemble.settings import all_models
from hoplight.errors import HoplightError, missing_extra
from hoplight.evaluation.files import check_destination, write_text
from hoplight.models.base.settings import Settings
from hoplight.query import TaskName
from hoplight.training.run import Run
from hoplight.workflows.choices import check_dataset, choose, random_source, seconds_of
from hoplight.workflows.fit import with_encoded_text
from hoplight.workflows.learn import import_code_of, validated
from hoplight.workflows.validation import validation_for

if TYPE_CHECKING:
    from hoplight.workflows.search import Search

_MOST_FAILURES = 10


@dataclass(frozen=True)
class Tuning:
    """The best `settings`, and their `score` beside the `untuned` one. `trials` has every finished one, best first."""

    settings: Settings
    task: TaskName
    metric: str
    score: float
    untuned: float | None
    trials: pl.DataFrame

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the settings for `hoplight fit --settings`.

        Args:
            path: A `.toml` file.
        """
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
    target: str | None = None,
    repeats: bool | None = None,
    seed: int = 0,
    device: str = "cpu",
    text_encoder: str | None = None,
    quiet: bool = False,
) -> Tuning:
    """Searches a model's `search_space`, and gives the best settings.

    Args:
        data: The tables to learn from.
        model: A model's name or settings. The first trial is the model as given, and what was set on it stays fixed.
        time_budget: How long to search for: seconds, or text such as `"10m"`.
        trials: The most trials to add.
        task: The question to tune for. By default, what the data points to.
        study: A file that remembers the trials, so that the same search carries on where it stopped.
        target: The event to predict. By default the strongest kind that has enough rows.
        repeats: Whether a feed may hold what its user has converted on. By default it may if people do that again.
        seed: Picks the validation split, the trials and each model's start.
        device: A PyTorch device, such as `"cuda"`.
        text_encoder: The name or folder of a sentence-transformers model.
        quiet: Say nothing.
    """
    check_dataset(data)
    data = data.with_policy(target, repeats)
    if (time_budget is None and trials is None) or (trials is not None and trials < 1):
        raise HoplightError("Say when to stop: give a --time-budget such as 10m, or 1 or more --trials.")
    budget, reporter = seconds_of(time_budget), Reporter(quiet)
    base, chosen_task = choose(data, model, task)
    encoded = with_encoded_text(data, text_encoder, reporter)
    evaluator = validation_for(encoded, base, chosen_task, random_source(seed)).evaluator
    if evaluator is None:
        raise HoplightError("There is too little data to hold any out, so there is nothing to tune on.")
    name = _fingerprint(data, base, chosen_task, seed, text_encoder)
    search = _search(base, study, name, evaluator.headline in LOWER_IS_BETTER, seed)
    resumed = f", after {len(search.finished)} earlier trials" if search.finished else ""
    reporter.say(f"Tuning {', '.join(search.space)} of {base.name} for `{chosen_task}`{resumed}.")

    import_code_of(base)  # Or the first trial would seem as slow as importing PyTorch.
    deadline, count, failures, failure = time.monotonic() + budget, 0, 0, None
    while count < (trials or math.inf) and failures < _MOST_FAILURES and time.monotonic() + search.quickest < deadline:
        (trial, options), started, count = search.ask(), time.monotonic(), count + 1
        # One seed for all, so that trials differ by their settings alone.
        run, score = Run(random_source(seed), BarsOnly(quiet), deadline), None
        try:
            settings = _changed(base, options).for_task(chosen_task)
            trained, fitted = validated(encoded, settings, [chosen_task], run, device)
            result = (fitted.unseen or evaluator).evaluate(trained).summary[evaluator.headline]
        except HoplightError as error:
            outcome, failure, failures = f"failed: {error}", error, failures + 1
        else:
            score, failures = None if run.out_of_time else result, 0
            outcome = "was cut short, and does not count" if score is None else f"{evaluator.headline} {score:.4f}"
        search.tell(trial, options, score, time.monotonic() - started)
        reporter.say(f"Trial {trial.number} ({_listed(options) or 'untuned'}) {outcome}")
    if not (finished := search.finished):
        raise failure or HoplightError("The time ran out during the first trial. Give a longer --time-budget.")
    rows = [
        {"trial": one.number, evaluator.headline: one.score, "seconds": one.seconds, **one.options} for one in finished
    ]
    return Tuning(
        _changed(base, finished[0].options), chosen_task.name, evaluator.headline, finished[0].score,
        next((one.score for one in finished if not one.options), None), pl.DataFrame(rows, infer_schema_length=None),
    )  # fmt: skip


def _search(
    base: Settings, file: str | os.PathLike[str] | None, name: str, is_lower_better: bool, seed: int
) -> "Search":
    if not base.search_space:
        tunable = ", ".join(name for name, model in all_models().items() if model.search_space)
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
