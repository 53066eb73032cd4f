"""Excel workbooks."""

import io
import zipfile
from typing import Any

import polars as pl

from hoplight.tables.limits import check_size
from hoplight.tables.raw import POSITION, RawTable
from hoplight.tables.roles import names_enough
from hoplight.tables.text.delimited import fill_from_grid
from hoplight.tables.text.headers import HEADER_SEARCH_ROWS, find_header

_AS_TEXT: dict[str, Any] = {"header_row": None, "skip_rows": 0, "dtypes": "string"}


def fill_from_workbook(raw: RawTable, data: bytes) -> None:
    import fastexcel

    try:
        check_size(raw, sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()))
        book = fastexcel.read_excel(data)
        tops = [book.load_sheet(name, n_rows=HEADER_SEARCH_ROWS, **_AS_TEXT) for name in book.sheet_names]
        tops = [top for top in tops if top.visible == "visible"] or tops
        named = [top.name for top in tops if top.name.strip().lower() == raw.table]
        # A cover sheet may come first.
        fitting = [top.name for top in tops if any(names_enough(raw, row) for row in _top_rows(top.to_polars()))]
        sheet = (named or fitting or [tops[0].name])[0]
        grid = book.load_sheet(sheet, **_AS_TEXT).to_polars()
    except (fastexcel.FastExcelError, zipfile.BadZipFile):
        raise raw.error("the file is not a readable workbook. Save it again as .xlsx or .csv.") from None
    if len(book.sheet_names) > 1:
        raw.notes.append(f"Read only the sheet {sheet!r}, of {len(book.sheet_names)}.")
    first = find_header(raw, _top_rows(grid))
    header = grid.row(first) if raw.has_header else ()
    body = grid.with_row_index(POSITION, offset=1).slice(first + 1 if header else first)
    fill_from_grid(raw, header, body, first)


def _top_rows(grid: pl.DataFrame) -> list[tuple[str, ...]]:
    return grid.head(HEADER_SEARCH_ROWS).cast(pl.String).fill_null("").rows()
