"""Working memory with a place for each item. Clearing it for every request would cost more than a list does."""

import threading
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_of_thread = threading.local()


def borrowed_zeros(size: int, dtype: DTypeLike) -> NDArray[Any]:
    """This thread's own zeros, for one call of a kernel that leaves them zeros again."""
    byte_count = size * np.dtype(dtype).itemsize
    if not hasattr(_of_thread, "zeros") or len(_of_thread.zeros) < byte_count:
        _of_thread.zeros = np.zeros(byte_count, np.uint8)
    zeros: NDArray[Any] = _of_thread.zeros[:byte_count].view(dtype)
    return zeros
