"""Where tensors live, and where their randomness comes from."""

from collections.abc import Iterator, Mapping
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


def random_states(device: torch.device) -> dict[str, torch.Tensor]:
    """The states of the generators that training on `device` draws from."""
    states = {"rng": torch.get_rng_state()}
    if device.type != "cpu":
        states["device rng"] = torch.get_device_module(device).get_rng_state(device)
    return states


def set_random_states(device: torch.device, states: Mapping[str, torch.Tensor]) -> None:
    torch.set_rng_state(states["rng"])
    if device.type != "cpu" and "device rng" in states:
        torch.get_device_module(device).set_rng_state(states["device rng"], device)
