"""What every model's settings have in common. Nothing here imports PyTorch."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import BaseModel, ConfigDict, ValidationError

from hoplight.errors import HoplightError, unknown_name

if TYPE_CHECKING:
    from hoplight.data.dataset import Dataset
    from hoplight.data.tasks import Task


class Settings(BaseModel):
    """A model's name, abilities and options. `preset` gives other defaults to the options that are not passed."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    name: ClassVar[str]
    implementation: ClassVar[str]
    """`module:Class`, imported only when the model is needed."""
    tasks: ClassVar["tuple[Task, ...]"]
    """The questions that it answers. It is fitted for the first one that the data supports."""
    takes_context: ClassVar[bool] = False
    citation: ClassVar[str | None] = None
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}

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

    def obstacle(self, data: "Dataset") -> str | None:
        """Why this model cannot be fitted to `data`, and the cure; or None."""
        return None
