"""A log's columns of plain integers are kept as integers, which are smaller and quicker than their text.

An integer is plain if writing it gives the same text again. `007` and `+7` are not.
"""

import numpy as np
import polars as pl


def with_integers(grid: pl.DataFrame, candidates: list[str]) -> pl.DataFrame:
    """Converts those of these text columns that hold only plain integers and empty cells."""
    numbers = grid.select(pl.col(candidates).cast(pl.Int64, strict=False))
    complete = (cells for cells in numbers if cells.null_count() == grid[cells.name].null_count())
    return grid.with_columns(_narrowed(cells) for cells in complete if cells.cast(pl.String).equals(grid[cells.name]))


def parse_with_integers(text: bytes, separator: str, types: pl.Schema) -> pl.DataFrame | None:
    """Unquoted lines, parsed straight into these types. None if that would lose or change any cell."""
    grid = pl.read_csv(
        text,
        has_header=False,
        schema=types,
        separator=separator,
        ignore_errors=True,
        truncate_ragged_lines=True,
        missing_columns="insert",
        extra_columns="ignore",
    )
    # No cell can be longer than it was in the text, so if together they fill it, each is as it was.
    separators = np.count_nonzero(np.frombuffer(text, np.uint8) == ord(separator))
    line_ends = grid.height if text.endswith(b"\n") else grid.height - 1
    return grid if sum(map(_written_length, grid)) + separators + line_ends == len(text) else None


def _written_length(cells: pl.Series) -> int:
    if cells.dtype == pl.String:
        return int(cells.str.len_bytes().sum())
    if not cells.count():
        return 0
    signs = int((cells < 0).sum())
    sizes = cells.cast(pl.Int128).abs() if signs else cells
    fewest_digits, most_digits = (len(str(size)) for size in (sizes.min(), sizes.max()))
    further_digits = sum(int((sizes >= 10**power).sum()) for power in range(fewest_digits, most_digits))
    return signs + fewest_digits * cells.count() + further_digits


def _narrowed(integers: pl.Series) -> pl.Series:
    narrow = integers.cast(pl.Int32, strict=False)
    return narrow if narrow.null_count() == integers.null_count() else integers
