"""Tables and arrays in files that are used where they lie: the system reads what is touched, once for all processes."""

import json
import math
import mmap
import shutil
from pathlib import Path
from typing import TypeAlias

import numpy as np
import polars as pl
import pyarrow as pa
from safetensors import numpy as safetensors

from hoplight.data.arrays import Arrays

Content: TypeAlias = mmap.mmap | bytearray
"""A file's bytes. They can be written, as PyTorch and numba expect, and the file stays as it is."""

_HEADER_LENGTH_BYTES = 8
_TYPES = {"BOOL": "?"} | {f"{kind}{bits}": f"<{kind.lower()}{bits // 8}" for kind in "IUF" for bits in (8, 16, 32, 64)}


def write_table(table: pl.DataFrame, path: Path) -> None:
    """As one batch of Arrow, since a column in several chunks would be copied whole for each request that reads it."""
    # A column of text still holds the bytes of rows that were dropped from it, such as a deleted user's.
    fresh_texts = (pl.concat_str(name, pl.lit("")) for name, dtype in table.schema.items() if dtype == pl.String)
    table.with_columns(fresh_texts).rechunk().write_ipc(path, record_batch_size=max(1, len(table)))


def table_in(content: Content) -> pl.DataFrame:
    """Polars' own reader would copy it."""
    return pl.DataFrame(pl.from_arrow(pa.ipc.open_file(pa.py_buffer(content)).read_all()))


def write_arrays(arrays: Arrays, path: Path) -> None:
    # `save_file` ignores the umask.
    model_of_mode = path.with_suffix(".mode")
    model_of_mode.touch()
    # It also takes an array's memory as it lies, whatever its strides.
    safetensors.save_file({name: np.ascontiguousarray(one).reshape(one.shape) for name, one in arrays.items()}, path)
    shutil.copymode(model_of_mode, path)
    model_of_mode.unlink()


def arrays_in(content: Content) -> Arrays:
    """safetensors' own reader for NumPy would copy them."""
    start = _HEADER_LENGTH_BYTES + int.from_bytes(content[:_HEADER_LENGTH_BYTES], "little")
    header = json.loads(content[_HEADER_LENGTH_BYTES:start])
    header.pop("__metadata__", None)
    return {
        name: np.frombuffer(
            content, _TYPES[about["dtype"]], math.prod(about["shape"]), start + about["data_offsets"][0]
        ).reshape(about["shape"])
        for name, about in header.items()
    }
