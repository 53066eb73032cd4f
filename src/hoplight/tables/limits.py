"""How much input is taken. Each limit is far above real use, so that passing one points to a broken file."""

import math
import os
from functools import cache

from hoplight.errors import HoplightError
from hoplight.machine import cgroup_limits, free_address_space
from hoplight.tables.raw import RawTable

MAX_ID_BYTES = 4096
MAX_LIST_VALUES = 100_000
MAX_COLUMNS = 10_000
MEMORY_VARIABLE = "HOPLIGHT_MEMORY_GB"
_BYTES_A_CELL = 8
_MOST_HELD_BYTES = 500_000_000
_HELD_SHARE_OF_MEMORY = 1 / 32
_WORKING_COPIES = 3  # The columns as read, the typed table and the numbered events overlap in memory.


def memory_bytes() -> float:
    """The least of the machine's memory, the container's limit and what is left of the address space."""
    if given := os.environ.get(MEMORY_VARIABLE):
        try:
            return float(given) * 1e9
        except ValueError:
            raise HoplightError(f"{MEMORY_VARIABLE} is {given!r}. Set it to a number of gigabytes.") from None
    return min(_machine_bytes(), free_address_space())


@cache
def _machine_bytes() -> float:
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else math.inf
    return min([installed, *cgroup_limits()])


def most_bytes() -> float:
    """The largest table that is read, unpacked."""
    return memory_bytes() / _WORKING_COPIES


def most_cells() -> float:
    return most_bytes() / _BYTES_A_CELL


def most_held_cells() -> float:
    """A log up to this size is read in memory, which is quicker than by way of the disk."""
    return min(_MOST_HELD_BYTES, _HELD_SHARE_OF_MEMORY * memory_bytes()) / _BYTES_A_CELL


def check_cells(raw: RawTable, cell_count: int) -> None:
    check_size(raw, cell_count * _BYTES_A_CELL)


def check_size(raw: RawTable, unpacked_bytes: float) -> None:
    # Of a log on disk, a few columns at a time are in memory.
    copies = 1 if raw.is_streamed else _WORKING_COPIES
    if unpacked_bytes * copies > (memory := memory_bytes()):
        raise raw.error(
            f"it holds at least {unpacked_bytes / 1e9:.3g} GB. Reading takes {unpacked_bytes * copies / 1e9:.3g} GB, "
            f"and there are {memory / 1e9:.3g} GB of memory. Give a part of it, or raise {MEMORY_VARIABLE}."
        )


def check_width(raw: RawTable, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise raw.error(
            f"there are {columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Give a matrix as one row for each user and item, and a vector as one list column."
        )
