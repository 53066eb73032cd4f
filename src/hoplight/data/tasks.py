"""The five questions, and which of them a data set can teach."""

from typing import Literal, TypeAlias, get_args

from hoplight.data.dataset import Dataset

Task: TypeAlias = Literal["feed", "click", "next", "related", "rating"]
TASKS: tuple[Task, ...] = get_args(Task)


def missing_for(task: Task, data: Dataset) -> str | None:
    """What `data` lacks for learning and measuring `task`, or None."""
    events = data.events
    if task == "rating":
        return None if events.has("rating") and events.has("user") else "a `rating` column, and users"
    if not events.liked.any():
        return "a row that shows interest (all are refusals, returns or low ratings)"
    if task == "next":
        return (
            None if events.has("session") or (events.ordered and events.has("time")) else "a `session` or `time` column"
        )
    if task == "related":
        return None if len(data.pairs) or events.histories.lengths.max() > 1 else "`pairs`, or items liked together"
    if not events.has("user"):
        return "a `user` column"
    return "a `label` column with refusals, or `impressions`" if task == "click" and not events.has_refusals else None


def supported_tasks(data: Dataset) -> list[Task]:
    """The tasks that `data` supports. The first is the one that it points to most clearly."""
    by_preference: tuple[Task, ...] = ("click", "feed", "next", "rating", "related")
    return [task for task in by_preference if missing_for(task, data) is None]
