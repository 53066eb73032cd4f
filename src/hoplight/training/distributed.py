"""Several processes that train one model together, as `torchrun` starts them. For one process, all of this is a no-op.

Every process runs the same program on the same data. They differ only in which part of each batch they take.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

import torch
from torch import Tensor
from torch import distributed as collectives

from hoplight.errors import HoplightError, cause_of

T = TypeVar("T")

_NO_GRADIENT, _SPARSE, _DENSE = range(3)
_BYTES_AT_ONCE = 1 << 26
# PyTorch waits half an hour, and a query or a text encoder may take longer.
_LONGEST_WAIT_FOR_FIRST = timedelta(days=1)


@contextmanager
def process_group(device: str) -> Iterator[str]:
    """Joins the other processes. Gives this one's own device."""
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
def _reporting_lost_processes() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise HoplightError(
            "Another process of this job has stopped. Start them all again, with --resume for `fit`."
        ) from error


def share_of(batches: Sequence[T]) -> list[T]:
    """This process's turn of the batches. The first few go round again, so that none is left idle."""
    rounded_up = len(batches) + -len(batches) % size()
    return [batches[at % len(batches)] for at in range(rank(), rounded_up, size())]


def gathered(local: Tensor) -> list[Tensor]:
    """Every process's tensor. They may differ in length."""
    with _reporting_lost_processes():
        lengths = [torch.zeros(1, dtype=torch.int64) for _ in range(size())]
        collectives.all_gather(lengths, torch.tensor([len(local)]))
        parts = [local.new_zeros(max(1, *map(int, lengths)), *local.shape[1:]) for _ in lengths]
        padded = torch.zeros_like(parts[0])
        padded[: len(local)] = local
        collectives.all_gather(parts, padded)
    return [part[: int(length)] for part, length in zip(parts, lengths, strict=True)]


def _message_from(sender: int, message: bytes, group: collectives.ProcessGroup | None = None) -> bytes:
    """The sender's message. Those of the other processes are ignored."""
    if size() == 1:
        return message
    return _passed(message if rank() == sender else None, lambda part: collectives.broadcast(part, sender, group))


def send(receiver: int, message: bytes) -> None:
    _passed(message, lambda part: collectives.send(part, receiver))


def received(sender: int) -> bytes:
    return _passed(None, lambda part: collectives.recv(part, sender))


def _passed(message: bytes | None, move: Callable[[Tensor], object]) -> bytes:
    """`move` sends a tensor where there is a message, and fills it where there is none."""
    with _reporting_lost_processes():
        length = torch.tensor([len(message or b"")])
        move(length)
        content = bytearray(int(length)) if message is None else bytearray(message)
        if content:
            for part in torch.frombuffer(content, dtype=torch.uint8).split(_BYTES_AT_ONCE):
                move(part)
    return bytes(content) if message is None else message


def from_each(message: bytes) -> list[bytes]:
    return [_message_from(sender, message) for sender in range(size())]


def from_first(message: bytes) -> bytes:
    return _message_from(0, message)


def done_by_first(work: Callable[[], T]) -> T | None:
    """The other processes wait, and get None. If the work fails, they all fail with its cause."""
    if size() == 1:
        return work()
    with _reporting_lost_processes():
        patient_group = collectives.new_group(timeout=_LONGEST_WAIT_FOR_FIRST, backend="gloo")
    try:
        result = work() if is_first() else None
    except Exception as error:
        _message_from(0, (cause_of(error) or type(error).__name__).encode(errors="replace"), patient_group)
        raise
    if cause := _message_from(0, b"", patient_group):
        raise HoplightError(f"The first process of this job has stopped: {cause.decode()}")
    collectives.destroy_process_group(patient_group)
    return result


def agreed(figure: float) -> float:
    """The first process's figure. Hosts round differently, and must still make the same choices."""
    return float(from_first(repr(float(figure)).encode()))


def check_same(what: str, fingerprint: str) -> None:
    """One host that was started otherwise would spoil the result without any other sign."""
    if len(set(from_each(fingerprint.encode()))) > 1:
        raise HoplightError(f"The processes of this job differ in their {what}. Give every host the same.")


def broadcast(tensors: Sequence[Tensor]) -> None:
    """Gives every process the first one's values."""
    if size() == 1:
        return
    with _reporting_lost_processes():
        for tensor in tensors:
            collectives.broadcast(tensor, 0)


def average_gradients(parameters: Sequence[Tensor], loss: Tensor) -> Tensor:
    """Replaces each gradient with its mean over the processes, and gives the mean loss."""
    if size() == 1:
        return loss
    # A gradient that is dense in any process travels densely from all.
    kinds = torch.tensor([_kind_of(weights.grad) for weights in parameters])
    with _reporting_lost_processes():
        collectives.all_reduce(kinds, collectives.ReduceOp.MAX)
    dense = [weights for weights, kind in zip(parameters, kinds, strict=True) if kind == _DENSE]
    mean_loss = _average_dense(dense, loss)
    for weights, kind in zip(parameters, kinds, strict=True):
        if kind == _SPARSE:
            _average_sparse(weights)
    return mean_loss


def _kind_of(gradient: Tensor | None) -> int:
    if gradient is None:
        return _NO_GRADIENT
    return _SPARSE if gradient.is_sparse else _DENSE


def _average_dense(parameters: Sequence[Tensor], loss: Tensor) -> Tensor:
    """All the gradients and the loss travel as one tensor."""
    gradients = [
        torch.zeros_like(weights) if weights.grad is None else weights.grad.to_dense() for weights in parameters
    ]
    flat = torch.cat([part.flatten() for part in (*gradients, loss.detach())])
    with _reporting_lost_processes():
        collectives.all_reduce(flat)
    *parts, mean_loss = (flat / size()).split([*(weights.numel() for weights in parameters), 1])
    for weights, part in zip(parameters, parts, strict=True):
        weights.grad = part.view(weights.shape)
    return torch.squeeze(mean_loss)


def _average_sparse(weights: Tensor) -> None:
    """The gradient travels as its rows alone, so a step's traffic does not grow with the catalogue."""
    rows = weights.new_zeros(0).long() if weights.grad is None else weights.grad._indices()[0]
    values = weights.detach()[:0] if weights.grad is None else weights.grad._values()
    every_row = torch.cat(gathered(rows))[None]
    every_value = torch.cat(gathered(values)) / size()
    weights.grad = torch.sparse_coo_tensor(every_row, every_value, weights.shape, check_invariants=False)
