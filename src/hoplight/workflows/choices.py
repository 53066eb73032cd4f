"""Which model and task to use, and how long to take, from what the user said and what the data supports."""

import math
import re

from hoplight.data.dataset import Dataset
from hoplight.data.tasks import TASKS, Task, missing_for, supported_tasks
from hoplight.errors import HoplightError, unknown_name
from hoplight.models.baselines.config import EASE
from hoplight.models.registry import MODELS, settings_for
from hoplight.models.settings import Settings
from hoplight.tables.limits import MEMORY_VARIABLE, memory_bytes

_UNITS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}
# Above this, EASE would take longer than the model that it stands beside.
_QUICK_EASE_ITEMS = 4000
_LARGE_EVENTS = 5_000_000


def check_dataset(data: object) -> None:
    if not isinstance(data, Dataset):
        raise HoplightError("Give the data as a Dataset: hoplight.Dataset.read(path), or hoplight.Dataset(frame).")


def choose(data: Dataset, model: Settings | str | None, task: str | None) -> tuple[Settings, Task]:
    if task is not None and task not in TASKS:
        raise unknown_name("task", task, TASKS)
    settings = model if isinstance(model, Settings) else settings_for(model or next(iter(MODELS)))
    if task is not None and task not in settings.tasks:
        raise HoplightError(
            f"{settings.name} does not answer `{task}`. Choose from its tasks: {', '.join(settings.tasks)}."
        )
    tasks = [one for one in settings.preferred_tasks(supported_tasks(data)) if task in (None, one)]
    if not tasks:
        wanted = next(one for one in settings.tasks if task in (None, one))
        raise HoplightError(f"To fit {settings.name} for `{wanted}`, the data needs {missing_for(wanted, data)}.")
    if obstacle := obstacle_to(settings, data):
        raise HoplightError(f"Cannot fit {settings.name}: {obstacle}.")
    return settings.for_task(tasks[0]) if is_large(data) else settings, tasks[0]


def is_large(data: Dataset) -> bool:
    """Whether an epoch takes so long, and a model so much memory, that each one fitted has to earn its place."""
    return len(data.events) > _LARGE_EVENTS or data.catalogue.is_large


def obstacle_to(settings: Settings, data: Dataset) -> str | None:
    """Why the model cannot be fitted to this data on this machine; or None."""
    if obstacle := settings.obstacle(data):
        return obstacle
    (needed, levers), there = settings.memory(data), memory_bytes()
    if needed <= there:
        return None
    return (
        f"it needs about {needed / 1e9:.3g} GB of memory, and there are {there / 1e9:.3g} GB; "
        f"lower {levers}, or raise {MEMORY_VARIABLE}"
    )


def baselines_for(data: Dataset, task: Task) -> list[Settings]:
    """The quick models that a fit is shown beside."""
    others = ["spop", "rules"] if task == "next" else ["itemknn"] if is_large(data) else ["itemknn", "content"]
    names = ["bias"] if task == "rating" else ["popular", *others]
    baselines = [*map(settings_for, names), EASE(max_items=_QUICK_EASE_ITEMS)]
    return [baseline for baseline in baselines if task in baseline.tasks and not baseline.obstacle(data)]


def seconds_of(budget: float | str | None) -> float:
    """From a number of seconds, or text such as `90s`, `5m` or `1.5h`."""
    if budget is None:
        return math.inf
    parts = re.fullmatch(r"(\d+\.?\d*)\s*(s|m|min|h|)", str(budget).strip().lower())
    if parts is None or not float(parts[1]):
        raise HoplightError(f"Cannot read the time budget {budget!r}. Write it like 90s, 5m or 2h.")
    return float(parts[1]) * _UNITS[parts[2]]
