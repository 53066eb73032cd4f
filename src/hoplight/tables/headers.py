"""Which of a grid's first rows is its header, if any is."""

import re
from collections.abc import Iterable, Sequence

from hoplight.tables.raw import RawTable
from hoplight.tables.roles import NEEDS, ROLES, Fit, named_roles, names_enough

HEADER_SEARCH_ROWS = 30
Row = Sequence[str]
_FIGURE = re.compile(r"[-+]?\d[\d\s.,:/TZ+-]*")


def unique_names(headers: Iterable[str]) -> list[str]:
    names: dict[str, int] = {}
    for given in headers:
        # Polars would take `*` and `^a$` for patterns.
        name = header = f"{given} (column)" if re.fullmatch(r"(?s)\s*(\*|\^.*\$)\s*", given) else given
        while name in names:
            names[header] += 1
            name = f"{header} ({names[header]})"
        names[name] = 1
    return list(names)


def filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def named_header(raw: RawTable, rows: Sequence[Row]) -> tuple[int, int]:
    """The index of the first row that names the roles best, and how well: 0 where no row names any."""
    ranks = []
    for place, row in enumerate(rows[:HEADER_SEARCH_ROWS]):
        ranks.append(_rank(raw, row, rows[:place]))
        if ranks[-1] == (len(ROLES[raw.table]), True):
            break
    return ranks.index(max(ranks)), max(ranks)[0]


def find_header(raw: RawTable, rows: Sequence[Row]) -> int:
    """The index of the table's first row. Sets `raw.has_header`."""
    if not any(map(filled, rows)):
        raise raw.error("the file is empty. It needs a header and at least one row.")
    place, rank = named_header(raw, rows)
    # A title is narrower than most of the rows under it.
    widths = sorted(filter(None, map(filled, rows)))
    usual_width = widths[len(widths) // 2]
    is_title = rank and filled(rows[place]) == 1 and usual_width > 2
    if not rank or is_title:
        least = min(usual_width, 2)
        place = next(place for place, row in enumerate(rows) if filled(row) >= least)
        raw.has_header = raw.declared.get("has_header", not _is_data(rows[place], rows[place + 1 :]))
    return place


def _rank(raw: RawTable, row: Row, above: Sequence[Row]) -> tuple[int, bool]:
    """Rows that name all that the table needs rank alike, so that the first wins. A title, of one cell, loses a tie."""
    needed = {role for group in NEEDS[raw.table] for role in group}
    roles = named_roles(raw, row, Fit.QUALIFIED)
    is_sure = bool(named_roles(raw, row, Fit.KNOWN) & needed) or len(roles & needed) > 1
    is_under_a_full_row = any(1 < filled(row) <= filled(other) for other in above)
    # Words such as "movie" and "click" are values too.
    if (is_under_a_full_row and (_has_figures(row) or not is_sure)) or (_has_figures(row[:1]) and not is_sure):
        return 0, False
    if _has_figures(row) and not roles & needed:
        return 0, False
    return len(ROLES[raw.table] if names_enough(raw, row) else roles), filled(row) > 1


def _has_figures(row: Row) -> bool:
    return any(_FIGURE.fullmatch(cell.strip()) for cell in row)


def _is_data(row: Row, below: Sequence[Row]) -> bool:
    cells = [cell.strip() for cell in row]
    if not cells[0] or cells == [str(place) for place in range(len(cells))]:
        return False  # As pandas saves a matrix, or a frame whose columns have no names.
    values = {cell.strip() for other in below if other != row for cell in other} - {""}
    return _has_figures(row) or bool(values.intersection(cells))
