"""The limits that the system puts on this process's memory and threads."""

import math
import os
import sys
from pathlib import Path, PurePosixPath

from hoplight.errors import HoplightError

# Libraries map their code, and each thread reserves a stack and a heap, long before any of it is used.
_LIBRARY_BYTES = 1.5e9
_BYTES_PER_CORE = 0.35e9


def cgroup_limits(root: Path = Path("/")) -> list[int]:
    """The limits of this process's control group and of those above it, in version 2 or version 1."""
    limits = []
    for line in _text_of(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            mount = root / "sys/fs/cgroup" / ("memory" if controllers else "")
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            group = PurePosixPath(path.lstrip("/"))
            limits += [_text_of(mount / folder / name).strip() for folder in (group, *group.parents)]
    return [int(limit) for limit in limits if limit.isdigit()]


def free_address_space() -> float:
    """What `ulimit -v` leaves for data."""
    return _address_limit() - _reserved_address_space()


def check_address_space() -> None:
    """Native code aborts where it cannot map memory, so this must be asked before any is loaded."""
    if free_address_space() <= 0:
        raise HoplightError(
            f"The address space is limited to {_address_limit() / 1e9:.1f} GB, and Hoplight's libraries reserve about "
            f"{_reserved_address_space() / 1e9:.1f} GB of it. Raise `ulimit -v`, or limit memory with a cgroup."
        )


def thread_count() -> int:
    """As many as PyTorch has, or would have if it were imported."""
    if of_pytorch := getattr(sys.modules.get("torch"), "get_num_threads", None):
        return int(of_pytorch())
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return int(asked) if asked.isdecimal() and int(asked) else _core_count()


def _address_limit() -> float:
    if sys.platform == "win32":
        return math.inf
    import resource

    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return math.inf if limit == resource.RLIM_INFINITY else limit


def _reserved_address_space() -> float:
    return _LIBRARY_BYTES + _BYTES_PER_CORE * _core_count()


def _core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _text_of(file: Path) -> str:
    return file.read_text() if os.access(file, os.R_OK) else ""
