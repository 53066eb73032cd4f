"""The settings of `auto`, which combines the other models. Its code lies with the workflows, since it fits them."""

from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field

from hoplight.errors import unknown_name
from hoplight.models.settings import Names, Settings

if TYPE_CHECKING:
    from hoplight.data.dataset import Dataset
    from hoplight.data.tasks import Task


class Auto(Settings):
    """The models that suit the data, under one small learned ranker for each task."""

    name = "auto"
    implementation = "hoplight.workflows.auto.model:AutoModel"
    tasks = ("click", "feed", "next", "rating", "related")
    takes_context = True
    search_space = {"pool": (50, 100, 200)}

    only: Literal["feed", "click", "next", "related", "rating"] | None = None
    """The one task to fit for, which `--task` sets. By default, each that the data supports."""
    members: Names = None
    """The models to choose from. By default those that suit the task and the size of the data."""
    pool: int = Field(default=100, ge=10, le=2000)
    """The candidates that the best member puts before the ranker. Each other member adds a third as many."""

    def for_task(self, task: "Task") -> Self:
        return self.model_copy(update={"only": task})

    def preferred_tasks(self, supported: "list[Task]") -> "list[Task]":
        return [task for task in super().preferred_tasks(supported) if self.only in (None, task)]

    def obstacle(self, data: "Dataset") -> str | None:
        from hoplight.models.registry import MODELS

        others = [name for name in MODELS if name != self.name]
        for name in set(self.members or ()).difference(others):
            raise unknown_name("member", name, others)
        return None
