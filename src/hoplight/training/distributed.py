"""Several processes that train one model together, as `torchrun` starts them. For one process, all of this is a no-op.

Every process runs the same program on the same data. They differ only in which part of each batch they take.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor
from torch import distributed as collectives

from hoplight.errors import HoplightError


@contextmanager
def process_group(device: str) -> Iterator[str]:
    """Joins the other processes, if there are any. Gives this one's own device."""
    if int(os.environ.get("WORLD_SIZE", "1")) < 2:
        yield device
        return
    if device == "cuda":
        device = f"cuda:{os.environ.get('LOCAL_RANK', '0')}"
        torch.cuda.set_device(device)
    collectives.init_process_group("cpu:gloo,cuda:nccl" if device.startswith("cuda") else "gloo")
    try:
        yield device
    finally:
        collectives.destroy_process_group()


def size() -> int:
    return collectives.get_world_size() if collectives.is_initialized() else 1


def rank() -> int:
    return collectives.get_rank() if collectives.is_initialized() else 0


def is_first() -> bool:
    return rank() == 0


@contextmanager
def _talking() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise HoplightError(
            "Another process of this job has stopped. Start them all again, with --resume for `fit`."
        ) from error


def gathered(own: Tensor) -> list[Tensor]:
    """Every process's tensor. They may differ in length."""
    with _talking():
        lengths = [torch.zeros(1, dtype=torch.int64) for _ in range(size())]
        collectives.all_gather(lengths, torch.tensor([len(own)]))
        parts = [own.new_zeros(max(1, *map(int, lengths)), *own.shape[1:]) for _ in lengths]
        padded = torch.zeros_like(parts[0])
        padded[: len(own)] = own
        collectives.all_gather(parts, padded)
    return [part[: int(length)] for part, length in zip(parts, lengths, strict=True)]


def from_each(own: bytes) -> list[bytes]:
    if size() == 1:
        return [own]
    return [part.numpy().tobytes()[1:] for part in gathered(torch.frombuffer(bytearray(b"." + own), dtype=torch.uint8))]


def from_first(own: bytes) -> bytes:
    return from_each(own if is_first() else b"")[0]


def check_same(what: str, own: str) -> None:
    """Each host reads its own files, and one stale copy would spoil the result without any other sign."""
    if len(set(from_each(own.encode()))) > 1:
        raise HoplightError(f"The processes of this job differ in their {what}. Give every host the same.")


def broadcast(tensors: Sequence[Tensor]) -> None:
    """Gives every process the first one's values."""
    with _talking():
        for tensor in tensors if size() > 1 else ():
            collectives.broadcast(tensor, 0)


def average_gradients(parameters: Sequence[Tensor], loss: Tensor) -> Tensor:
    """Gives the mean loss too.

    A sparse gradient travels as its rows alone, so a step's traffic does not grow with the catalogue.
    """
    if size() == 1:
        return loss
    kinds = torch.tensor([0 if own.grad is None else 1 if own.grad.is_sparse else 2 for own in parameters])
    with _talking():
        collectives.all_reduce(kinds, collectives.ReduceOp.MAX)
    dense = [own for own, kind in zip(parameters, kinds, strict=True) if kind == 2]
    flat = torch.cat(
        [
            *(own.new_zeros(own.numel()) if own.grad is None else own.grad.to_dense().flatten() for own in dense),
            loss.detach()[None],
        ]
    )
    with _talking():
        collectives.all_reduce(flat)
    *parts, total = (flat / size()).split([*(own.numel() for own in dense), 1])
    for own, part in zip(dense, parts, strict=True):
        own.grad = part.view(own.shape)
    for own in (own for own, kind in zip(parameters, kinds, strict=True) if kind == 1):
        rows, values = (
            (own.new_zeros(0).long(), own.detach()[:0])
            if own.grad is None
            else (own.grad._indices()[0], own.grad._values())
        )
        every_row, every_value = torch.cat(gathered(rows))[None], torch.cat(gathered(values)) / size()
        own.grad = torch.sparse_coo_tensor(every_row, every_value, own.shape, check_invariants=False)
    return torch.squeeze(total)
