"""What every model's settings have in common. Nothing here imports PyTorch."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from hoplight.errors import HoplightError, unknown_name
from hoplight.query import TaskName

if TYPE_CHECKING:
    from hoplight.data.dataset import Dataset
    from hoplight.data.tasks import TaskSpec


def split_commas(value: object) -> object:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


Names = Annotated[tuple[str, ...] | None, BeforeValidator(split_commas)]
Numbers = Annotated[tuple[Annotated[int, Field(ge=1)], ...], BeforeValidator(split_commas), Field(min_length=1)]


@dataclass(frozen=True)
class Range:
    """The values that `tune` may try for a number."""

    low: float
    high: float
    log: bool = False


class Settings(BaseModel):
    """A model's name, abilities and options. `preset` gives other defaults to the options that are not passed."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    name: ClassVar[str]
    tasks: ClassVar[tuple[TaskName, ...]]
    """The questions that it answers. It is fitted for the first one that the data supports."""
    takes_context: ClassVar[bool] = False
    is_distributable: ClassVar[bool] = False
    """Whether several processes can train it together."""
    is_baseline: ClassVar[bool] = False
    is_personal: ClassVar[bool] = True
    """Whether its scores depend on the query."""
    relative_cost: ClassVar[float] = 1.0
    """About how long a fit takes, by which models share a time budget."""
    citation: ClassVar[str | None] = None
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    search_space: ClassVar[Mapping[str, Range | tuple[Any, ...]]] = {}

    def __init__(self, /, preset: str = "default", **options: Any) -> None:
        presets = {"default": {}, **self.presets}
        if preset not in presets:
            raise unknown_name(f"{self.name} preset", preset, presets)
        for option in options.keys() - type(self).model_fields.keys():
            raise unknown_name(f"{self.name} setting", option, type(self).model_fields)
        try:
            super().__init__(**{**presets[preset], **options})
        except ValidationError as error:
            problem = error.errors()[0]
            where = f"{problem['loc'][0]}={problem['input']!r}" if problem["loc"] else "these settings"
            raise HoplightError(f"{self.name} cannot take {where}. {problem['msg']}.") from None

    def preferred_tasks(self, supported: "list[TaskSpec]") -> "list[TaskSpec]":
        """Those of the data's tasks that it can be fitted for, best first."""
        return [task for name in self.tasks for task in supported if task.name == name]

    def for_task(self, task: "TaskSpec") -> Self:
        """The settings to use when the user has named the task."""
        return self

    def is_worth_trying(self, data: "Dataset") -> bool:
        """Whether to fit it unasked, as a baseline or a member of `auto`."""
        return True

    def for_large_data(self) -> Self | None:
        """Settings under which `auto` can afford the model on large data, or None if it cannot."""
        return self

    def pause_between_sessions(self) -> float | None:
        """The minutes without a click that end a session, if the model has a view on that."""
        return None

    def memory(self, data: "Dataset") -> tuple[float, str]:
        """About how many bytes the largest arrays of a fit take, and the settings that make them smaller."""
        return 0.0, ""

    def obstacle(self, data: "Dataset") -> str | None:
        """Why this model cannot be fitted to `data`, and the cure; or None."""
        return None


def lacks_order(data: "Dataset") -> str | None:
    return None if data.events.ordered or data.events.has("session") else "it needs a `session` or a `time` column"


def lacks_ratings(data: "Dataset") -> str | None:
    return None if data.events.has("rating") and data.events.has("user") else "it needs a `rating` column, and users"


class NetworkSettings(Settings):
    """The settings that go by one name in every trained model."""

    is_distributable = True
    relative_cost = 10.0

    dim: int
    """The width of the vectors."""
    epochs: int
    """The most passes over the data."""
    batch_size: int
    """The examples in a step."""
    learning_rate: float
    """The size of a step."""
    l2: float
    """The weight of the penalty on large weights."""
    dropout: float
    """The share of values that training blanks out."""
    patience: int = Field(default=2, ge=1)
    """The epochs without a gain on validation after which training stops."""

    def for_large_data(self) -> Self | None:
        return self.model_copy(update={"epochs": 1})


class SequenceSettings(NetworkSettings):
    """The settings of the networks that read a session or a history in order."""

    window: int
    """The latest items that count."""
    negatives: int
    """The negatives that a batch shares. 0 takes the full softmax."""
    session_gap: float = Field(default=30.0, gt=0)
    """Where there is no `session` column, the minutes without a click that end a session."""
    recency: float = Field(default=2.0, ge=0, le=50)
    """In the last epoch, the latest examples are drawn e to this power times as often as the oldest."""
    low_precision: bool = True
    """Trains in bfloat16 where the hardware has it."""

    def pause_between_sessions(self) -> float:
        return self.session_gap

    def obstacle(self, data: "Dataset") -> str | None:
        return lacks_order(data)
