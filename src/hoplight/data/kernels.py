"""The one way in which Hoplight compiles a loop."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from hoplight.data.arrays import Ints

Function = TypeVar("Function", bound=Callable[..., object])


def kernel(function: Function) -> Function:
    """Serial and free of the GIL: numba's own threads can reset PyTorch's, and abort under concurrent calls."""
    return _compiled(function)


def float_kernel(function: Function) -> Function:
    """The same, for sums of floats. It may reorder them, which is what lets them run on vector instructions."""
    return _compiled(function, fastmath={"reassoc", "contract"})


def _compiled(function: Function, **options: Any) -> Function:
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, **options)(function))
    except RuntimeError:
        # numba found nowhere to write its cache, as in a read-only install with no home.
        return cast(Function, numba.njit(nogil=True, **options)(function))


def as_ints(values: Ints) -> Ints:
    """In the one layout that kernels are compiled for. Each other layout would be compiled anew."""
    values = np.ascontiguousarray(values, np.int64)
    return values if values.flags.writeable else values.copy()
