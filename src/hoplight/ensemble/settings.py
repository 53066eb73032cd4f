"""The settings of `auto`, and every model's settings by name. Nothing here imports PyTorch."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, InstanceOf, PlainSerializer

from hoplight.data.tasks import TaskSpec
from hoplight.errors import HoplightError, unknown_name
from hoplight.models.base.settings import Settings, split_commas
from hoplight.models.registry import BUILT_IN, model_settings, registered_models
from hoplight.query import TaskName


def _read_members(members: Any) -> Any:
    members = split_commas(members)
    return [_read_member(member) for member in members] if isinstance(members, Iterable) else members


def _read_member(member: Any) -> Any:
    """A name stays one. A table such as `{model = "ease", l2 = 5}` becomes settings."""
    if isinstance(member, Mapping):
        return model_settings(str(member.get("model")), {key: value for key, value in member.items() if key != "model"})
    if isinstance(member, Auto):
        raise HoplightError("auto cannot be a member of itself.")
    if isinstance(member, str) and member not in BUILT_IN and member not in registered_models():
        raise unknown_name("member", member, registered_models())
    return member


def _write_member(member: str | Settings) -> Any:
    if isinstance(member, str):
        return member
    return {"model": member.name, **member.model_dump(mode="json", exclude_unset=True)}


Member = Annotated[str | InstanceOf[Settings], PlainSerializer(_write_member)]


class Auto(Settings):
    """The models that suit the data, under one small learned ranker for each task."""

    name = "auto"
    tasks = ("click", "feed", "next", "basket", "rating", "related")
    takes_context = True
    is_distributable = True
    search_space = {"pool": (50, 100, 200)}  # noqa: RUF012

    only: TaskName | None = None
    """The one task to fit for, which `--task` sets. By default, each that the data supports."""
    members: Annotated[tuple[Member, ...] | None, BeforeValidator(_read_members)] = None
    """The models to choose from, by name or as settings. By default those that suit the task and the data."""
    pool: int = Field(default=100, ge=10, le=2000)
    """The candidates that the best member puts before the ranker. Each other member adds a third as many."""
    ranker: Literal["auto", "always", "never"] = "auto"
    """Whether a ranker orders the candidates. By default it does if it beats the best member on held-out data."""

    def for_task(self, task: TaskSpec) -> Self:
        return self.model_copy(update={"only": task.name})

    def preferred_tasks(self, supported: list[TaskSpec]) -> list[TaskSpec]:
        return [task for task in super().preferred_tasks(supported) if self.only in (None, task.name)]


def all_models() -> dict[str, type[Settings]]:
    """Whatever `--model` takes."""
    return {Auto.name: Auto, **registered_models()}


def settings_for(name: str, options: dict[str, Any] | None = None) -> Settings:
    if name.lower() == Auto.name:
        return Auto(**options or {})
    if name.lower() not in BUILT_IN and name.lower() not in registered_models():
        raise unknown_name("model", name, all_models())
    return model_settings(name, options)
