"""Which character separates the cells of a text file, judged on its first lines."""

import csv
import re
from typing import NamedTuple

from hoplight.tables.raw import RawTable
from hoplight.tables.roles import ROLES
from hoplight.tables.text.headers import named_header

STAND_IN = "\x1f"
"""Takes the place of a separator of several bytes, since CSV parsers split on one."""
_SEPARATORS = ("\t", "::", ";", ",", "|")


class _Rank(NamedTuple):
    """The header decides, since the rows may be full of decimal commas and `a|b` lists. Then rows of one width."""

    roles_named: int
    agreement: float = 0.0
    size: int = 0
    is_default: bool = False


_IMPOSSIBLE = _Rank(-1)


def find_separator(raw: RawTable, lines: list[str]) -> str:
    if given := raw.options.separator:
        return "\t" if given in ("tab", "\\t") else given
    ranks = {separator: _rank(raw, lines, separator) for separator in _SEPARATORS}
    if max(ranks.values()).roles_named < len(ROLES[raw.table]):
        ranks[" "] = _rank(raw, lines, " ")
    return max(ranks, key=lambda separator: ranks[separator])


def split_line(line: str, separator: str) -> list[str]:
    mark = " " if separator == " " else STAND_IN
    return next(csv.reader([line.strip(" ").replace(separator, mark)], delimiter=mark, skipinitialspace=True), [])


def _rank(raw: RawTable, lines: list[str], separator: str) -> _Rank:
    if separator != "," and not any(separator in line for line in lines):
        return _IMPOSSIBLE
    rows = [split_line(line, separator) for line in lines]
    header, roles_named = named_header(raw, rows)
    widths = [len(row) for row in rows[header:] if row]
    if not widths:
        return _Rank(0)
    width = widths[0] if roles_named else max(set(widths), key=widths.count)
    agreeing = widths.count(width) if roles_named else sum(other > 1 for other in widths)
    agreement = agreeing / len(widths)
    if separator == " ":
        # Titles and names have spaces too, so these lose to any other separator that fits.
        has_figures = any(cell.isdecimal() for row in rows for cell in row)
        if agreement <= 0.9 or not (roles_named or has_figures) or re.search(r"[\t,;]", lines[header]):
            return _IMPOSSIBLE
        return _Rank(roles_named, agreement=-0.5 if roles_named else 0.1)
    if width == 1 and roles_named:
        return _Rank(roles_named, is_default=separator == ",")
    size = width if roles_named else widths.count(width)
    return _Rank(roles_named, agreement, size, is_default=separator == "," and not agreement)
