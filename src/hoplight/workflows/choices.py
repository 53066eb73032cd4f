"""Which model and task to use, and how long to take, from what the user said and what the data supports."""

import math
import re

import numpy as np

from hoplight.data.dataset import Dataset
from hoplight.data.tasks import TaskSpec, supported_tasks, task_named
from hoplight.ensemble.members import obstacle_to
from hoplight.ensemble.settings import Auto, settings_for
from hoplight.errors import HoplightError
from hoplight.models.base.settings import Settings
from hoplight.models.baselines.config import EASE

_UNITS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}
# Above this, EASE would take longer than the model that it stands beside.
_QUICK_OPTIONS = {EASE.name: {"max_items": 4000}}


def check_dataset(data: object) -> None:
    if not isinstance(data, Dataset):
        raise HoplightError("Give the data as a Dataset: hoplight.Dataset.read(path), or hoplight.Dataset(frame).")


def choose(data: Dataset, model: Settings | str | None, task_name: str | None) -> tuple[Settings, TaskSpec]:
    wanted = None if task_name is None else task_named(task_name)
    settings = model if isinstance(model, Settings) else settings_for(model or Auto.name)
    if wanted is not None and wanted.name not in settings.tasks:
        raise HoplightError(
            f"{settings.name} does not answer `{wanted}`. Choose from its tasks: {', '.join(settings.tasks)}."
        )
    tasks = [task for task in settings.preferred_tasks(supported_tasks(data)) if wanted in (None, task)]
    if not tasks:
        wanted = wanted or task_named(settings.tasks[0])
        raise HoplightError(f"To fit {settings.name} for `{wanted}`, the data needs {wanted.missing(data)}.")
    tasks.sort(key=lambda task: not task.suits(data))
    if obstacle := obstacle_to(settings, data):
        raise HoplightError(f"Cannot fit {settings.name}: {obstacle}.")
    return settings.for_task(tasks[0]) if data.is_large else settings, tasks[0]


def baselines_for(data: Dataset, task: TaskSpec) -> list[Settings]:
    """The quick models that a fit is shown beside."""
    baselines = [settings_for(name, _QUICK_OPTIONS.get(name)) for name in task.baselines]
    affordable = [one for one in baselines if not data.is_large or one.for_large_data() is not None]
    return [
        one for one in affordable if task.name in one.tasks and one.is_worth_trying(data) and not one.obstacle(data)
    ]


def random_source(seed: int) -> np.random.Generator:
    if seed < 0:
        raise HoplightError(f"The seed must be 0 or more, not {seed}.")
    return np.random.default_rng(seed)


def seconds_of(budget: float | str | None) -> float:
    """From a number of seconds, or text such as `90s`, `5m` or `1.5h`."""
    if budget is None:
        return math.inf
    parts = re.fullmatch(r"(\d+\.?\d*)\s*(s|m|min|h|)", str(budget).strip().lower())
    if parts is None or not float(parts[1]):
        raise HoplightError(f"Cannot read the time budget {budget!r}. Write it like 90s, 5m or 2h.")
    return float(parts[1]) * _UNITS[parts[2]]
