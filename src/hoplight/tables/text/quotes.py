"""One rule for quotes in separated text: they enclose a whole cell, and any other quote is a character."""

import re

import polars as pl

from hoplight.tables.raw import RawTable
from hoplight.tables.text.separators import STAND_IN


class Quoting:
    def __init__(self, separator: str, is_header_quoted: bool) -> None:
        self._mark = f"\\x{ord(separator):02x}"
        self._padding = "" if separator == " " else " *"
        # Many programs write tab-separated text with no quoting, so there a quote must not join lines that are rows.
        self._may_be_unquoted = separator in ("\t", STAND_IN) and not is_header_quoted
        self._quoted = (
            rf'"(?:[^"\n]|"")*"|"(?:[^"{self._mark}]|"")*"' if self._may_be_unquoted else r'"[^"]*(?:""[^"]*)*"'
        )

    def is_standard(self, text: bytes) -> bool:
        """Whether it is as RFC 4180 has it, which is all that Polars takes."""
        cell = rf'(?:{self._quoted}|[^"{self._mark}\n]*)'
        cells = rf"\A{cell}(?:[{self._mark}\n]{cell})*\z"
        return b'"' not in text or pl.Series([text]).cast(pl.String).str.contains(cells).all()

    def standardised(self, raw: RawTable, text: bytes, lines_before: int) -> bytes:
        def rewritten(cell: re.Match[str]) -> str:
            if cell["quoted"]:
                return cell["quoted"]
            bare = cell["bare"] or ""
            if bare.startswith('"') and bare.count('"') == 1 and not self._may_be_unquoted:
                line = lines_before + cell.string.count("\n", 0, cell.start()) + 1
                raise raw.error(
                    f'line {line} has a quote that does not enclose a whole cell. Close it, and write "" inside.'
                )
            value = bare or re.sub(r'\\(["\\])', r"\1", cell["backslashed"])
            return '"' + value.replace('"', '""') + '"'

        ends = rf"{self._mark}\n"
        cells = (
            rf"(?<![^{ends}])(?:{self._padding}(?P<quoted>{self._quoted}){self._padding}"
            rf'|"(?P<backslashed>(?:[^"\\\n]|\\.)+)"'
            rf'|(?P<bare>[^"{ends}]*"[^{ends}]*))(?![^{ends}])'
        )
        return re.sub(cells, rewritten, text.decode()).encode()
