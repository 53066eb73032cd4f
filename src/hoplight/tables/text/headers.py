"""Which of a grid's first rows is its header, if any is."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from hoplight.tables.raw import RawTable
from hoplight.tables.roles import NEEDS, ROLES, Fit, named_roles, names_enough

HEADER_SEARCH_ROWS = 30
Row = Sequence[str]
_FIGURE = re.compile(r"[-+]?\d[\d\s.,:/TZ+-]*")


def _width(row: Row) -> int:
    """Its cells that are not empty."""
    return len([cell for cell in row if cell.strip()])


class _Rank(NamedTuple):
    roles_named: int
    """A row that names all that the table needs counts as naming every role, so that the first such row wins."""
    has_several_cells: bool
    """A title, of one cell, loses a tie."""


def named_header(raw: RawTable, rows: Sequence[Row]) -> tuple[int, int]:
    """The index of the first row that names the roles best, and how many it names."""
    ranks = []
    for place, row in enumerate(rows[:HEADER_SEARCH_ROWS]):
        ranks.append(_rank(raw, row, rows[:place]))
        if ranks[-1] == _Rank(len(ROLES[raw.table]), has_several_cells=True):
            break
    return ranks.index(max(ranks)), max(ranks).roles_named


def find_header(raw: RawTable, rows: Sequence[Row]) -> int:
    """The index of the table's first row. Sets `raw.has_header`."""
    if not any(map(_width, rows)):
        raise raw.error("the file is empty. It needs a header and at least one row.")
    place, roles_named = named_header(raw, rows)
    # A title is narrower than most of the rows under it.
    widths = sorted(filter(None, map(_width, rows)))
    usual_width = widths[len(widths) // 2]
    is_title = roles_named and _width(rows[place]) == 1 and usual_width > 2
    if not roles_named or is_title:
        least = min(usual_width, 2)
        place = next(place for place, row in enumerate(rows) if _width(row) >= least)
        raw.has_header = raw.declared.get("has_header", not _is_data(rows[place], rows[place + 1 :]))
    return place


def _rank(raw: RawTable, row: Row, above: Sequence[Row]) -> _Rank:
    needed = {role for group in NEEDS[raw.table] for role in group}
    roles = named_roles(raw, row, Fit.QUALIFIED)
    is_sure = bool(named_roles(raw, row, Fit.KNOWN) & needed) or len(roles & needed) > 1
    is_under_a_full_row = any(1 < _width(row) <= _width(other) for other in above)
    # Words such as "movie" and "click" are values too.
    is_data_by_its_figures = _has_figures(row) and (is_under_a_full_row or not roles & needed)
    is_data_by_its_place = not is_sure and (is_under_a_full_row or _has_figures(row[:1]))
    if is_data_by_its_figures or is_data_by_its_place:
        return _Rank(0, has_several_cells=False)
    return _Rank(len(ROLES[raw.table] if names_enough(raw, row) else roles), has_several_cells=_width(row) > 1)


def _has_figures(row: Row) -> bool:
    return any(_FIGURE.fullmatch(cell.strip()) for cell in row)


def _is_data(row: Row, below: Sequence[Row]) -> bool:
    cells = [cell.strip() for cell in row]
    if not cells[0] or cells == [str(place) for place in range(len(cells))]:
        return False  # As pandas saves a matrix, or a frame whose columns have no names.
    values = {cell.strip() for other in below if other != row for cell in other} - {""}
    return _has_figures(row) or bool(values.intersection(cells))
