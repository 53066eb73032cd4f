"""pandas frames, SciPy matrices and Python values -> Polars."""

from typing import TYPE_CHECKING, Any

import polars as pl

from hoplight.tables.names import unique_names

if TYPE_CHECKING:
    import pandas as pd


def from_matrix(matrix: Any) -> pl.DataFrame:
    """Rows are users and columns are items. A stored 0 is no event."""
    cells = matrix.tocsr().tocoo()
    events = pl.DataFrame({"user": cells.row, "item": cells.col, "weight": cells.data.astype(float)})
    events = events.filter(pl.col("weight") != 0)
    return events.drop("weight") if (events["weight"] == 1).all() else events.rename({"weight": "value"})


def from_pandas(frame: "pd.DataFrame") -> pl.DataFrame:
    """Column by column, since Polars' own conversion needs pyarrow and refuses a column of mixed types."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = {}
    for name, (_, column) in zip(unique_names(map(str, frame.columns)), frame.items(), strict=True):
        if column.dtype.kind == "M":
            column = column.dt.tz_convert(None) if column.dt.tz else column
            columns[name] = pl.Series(column.to_numpy(dtype="datetime64[us]"))
        elif column.dtype.kind == "f" or (column.dtype.kind in "iub" and not column.hasnans):
            columns[name] = pl.Series(column.to_numpy(), nan_to_null=True)
        else:
            values = column.astype(object).where(column.notna(), None).tolist()
            columns[name] = from_objects(values)
    return pl.DataFrame(columns)


def from_objects(values: list[object]) -> pl.Series:
    if set(map(type, values)) <= {str, type(None)}:
        return pl.Series(values, dtype=pl.String)
    values = [value.tolist() if hasattr(value, "tolist") else value for value in values]
    try:
        cells = pl.Series(values)
        if cells.dtype != pl.Object:
            return cells
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
        pass
    # Mixed types meet as text, as they would in a CSV file.
    whole = (int(value) if isinstance(value, float) and value.is_integer() else value for value in values)
    return pl.Series([None if value is None else str(value) for value in whole], dtype=pl.String)
