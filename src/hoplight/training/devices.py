"""Where tensors live, and where their randomness comes from."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from hoplight.errors import HoplightError


def find_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise HoplightError(f"PyTorch cannot use the device {name!r} here. Pass --device cpu.") from error
    return device


@contextmanager
def seeded(rng: np.random.Generator, device: torch.device) -> Iterator[None]:
    """Seeds PyTorch from `rng`, and afterwards gives the caller's generator back as it was."""
    with torch.random.fork_rng(devices=[] if device.type == "cpu" else [device], device_type=device.type):
        torch.manual_seed(int(rng.integers(2**62)))
        yield
