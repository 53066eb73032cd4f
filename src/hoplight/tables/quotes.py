"""One rule for quotes in separated text: they enclose a whole cell, and any other quote is a character."""

import re

import polars as pl

from hoplight.tables.raw import RawTable


def with_standard_quotes(raw: RawTable, text: bytes, separator: str, skipped: int) -> bytes:
    """The same cells as RFC 4180 writes them, which is all that Polars takes."""
    mark = f"\\x{ord(separator):02x}"
    padding = "" if separator == " " else " *"
    quoted = r'"[^"]*(?:""[^"]*)*"'
    # Many programs write tab-separated text with no quoting, so there a quote must not join lines that are rows.
    may_be_unquoted = separator in "\t\x1f" and not text.startswith(b'"')
    if may_be_unquoted:
        quoted = rf'"(?:[^"\n]|"")*"|"(?:[^"{mark}]|"")*"'
    standard = rf'(?:{quoted}|[^"{mark}\n]*)'
    if pl.Series([text]).cast(pl.String).str.contains(rf"\A{standard}(?:[{mark}\n]{standard})*\z").item():
        return text

    def rewritten(cell: re.Match[str]) -> str:
        if cell["quoted"]:
            return cell["quoted"]
        if cell["bare"] and cell["bare"].startswith('"') and cell["bare"].count('"') == 1 and not may_be_unquoted:
            line = skipped + cell.string.count("\n", 0, cell.start()) + 1
            raise raw.error(
                f'line {line} has a quote that does not enclose a whole cell. Close it, and write "" inside.'
            )
        value = cell["bare"] or re.sub(r'\\(["\\])', r"\1", cell["backslashed"])
        return '"' + value.replace('"', '""') + '"'

    cells = (
        rf"(?<![^{mark}\n])(?:{padding}(?P<quoted>{quoted}){padding}"
        rf'|"(?P<backslashed>(?:[^"\\\n]|\\.)+)"'
        rf'|(?P<bare>[^"{mark}\n]*"[^{mark}\n]*))(?![^{mark}\n])'
    )
    return re.sub(cells, rewritten, text.decode()).encode()
