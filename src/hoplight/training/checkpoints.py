"""Checkpoints, from which an interrupted fit goes on.

A fit is deterministic. So a resumed one starts from the top, and each stage that has a checkpoint takes up its weights
and its random state where the earlier fit left them. A stage that is too short to get one simply runs again.
"""

import json
import os
import shutil
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors import torch as safetensors
from torch import Tensor, frombuffer, uint8

from hoplight.errors import HoplightError
from hoplight.training import distributed

LEAST_INTERVAL = 5.0
_FOLDER = "checkpoint"
_FACTS = "facts"


@dataclass
class Checkpoints:
    """They lie in the model's folder. `fingerprint` tells one fit from another, and `claim` makes the folder."""

    model_folder: Path
    fingerprint: str
    resume: bool
    claim: Callable[[Path], None]
    _stages: int = 0
    _last_saved: float = field(default_factory=time.monotonic)
    _has_written: bool = False

    def next_stage(self) -> int:
        self._stages += 1
        return self._stages

    def read(self, stage: int) -> tuple[dict[str, Tensor], dict[str, Any]] | None:
        path = self._path(stage)
        content = distributed.from_first(
            path.read_bytes() if self.resume and distributed.is_first() and path.exists() else b""
        )
        if not content:
            return None
        try:
            tensors = safetensors.load(content)
            facts = json.loads(tensors.pop(_FACTS).numpy().tobytes())
        except (SafetensorError, KeyError, ValueError):
            raise HoplightError(f"The checkpoint {path} is damaged. Fit again without --resume.") from None
        if facts["fingerprint"] != self.fingerprint:
            raise HoplightError(
                f"The checkpoint in {self.model_folder} comes from other data, settings or seed. "
                "Repeat the interrupted command, or fit again without --resume."
            )
        return tensors, facts

    def is_due(self, stage: int, is_last: bool) -> bool:
        is_outdated = is_last and self._path(stage).exists()
        return distributed.is_first() and (is_outdated or time.monotonic() - self._last_saved >= LEAST_INTERVAL)

    def write(self, stage: int, tensors: Mapping[str, Tensor], facts: Mapping[str, Any]) -> None:
        path = self._path(stage)
        about = json.dumps({**facts, "fingerprint": self.fingerprint})
        content = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
        try:
            self.claim(self.model_folder)
            if not self.resume and not self._has_written:
                discard_checkpoints(self.model_folder)
            path.parent.mkdir(exist_ok=True)
            with path.with_suffix(".draft").open("wb") as draft:
                draft.write(safetensors.save(content | {_FACTS: frombuffer(bytearray(about.encode()), dtype=uint8)}))
                draft.flush()
                os.fsync(draft.fileno())
            path.with_suffix(".draft").replace(path)
        except OSError as error:
            raise HoplightError(f"Cannot write a checkpoint in {self.model_folder}: {error.strerror}.") from None
        self._last_saved = time.monotonic()
        self._has_written = True

    def _path(self, stage: int) -> Path:
        return self.model_folder / _FOLDER / f"{stage}.safetensors"


def has_checkpoints(model_folder: Path) -> bool:
    return any((model_folder / _FOLDER).glob("*.safetensors"))


def discard_checkpoints(model_folder: Path) -> None:
    shutil.rmtree(model_folder / _FOLDER, ignore_errors=True)
