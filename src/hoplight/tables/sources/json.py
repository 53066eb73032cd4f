"""JSON Lines, and JSON documents that hold a list of records."""

import json
from typing import Any

import polars as pl

from hoplight.tables.raw import RawTable


def fill_from_json(raw: RawTable, text: bytes, may_be_document: bool) -> None:
    first_line = text[:10_000_000].lstrip().partition(b"\n")[0]
    is_document = may_be_document and bool(first_line) and _record(first_line) is None
    if is_document:
        text = _as_lines(raw, text)
    lines = pl.read_lines(text, row_index_name="number", row_index_offset=1).filter(pl.col("line").str.contains(r"\S"))
    if lines.is_empty():
        raise raw.error("the file is empty. It needs one JSON object on each line.")
    raw.positions = lines["number"]
    raw.position_unit = "record" if is_document else "line"
    try:
        raw.frame = pl.read_ndjson(text, infer_schema_length=None)
    except pl.exceptions.PolarsError:
        # Polars names no line, and finds no type for a field of mixed shapes.
        raw.frame = pl.read_ndjson(text, schema=_type_of(_records(raw, lines)).to_schema())


def _as_lines(raw: RawTable, text: bytes) -> bytes:
    try:
        document = json.loads(text, parse_constant=lambda _: None)
    except (ValueError, RecursionError) as error:
        raise raw.error(f"this is neither JSON nor JSON Lines ({error}). Correct it.") from None
    return "\n".join(map(json.dumps, document if isinstance(document, list) else [document])).encode()


def _record(line: str | bytes) -> dict[str, Any] | None:
    try:
        value = json.loads(line, parse_constant=int)  # `int` refuses NaN, as JSON does.
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _records(raw: RawTable, lines: pl.DataFrame) -> list[dict[str, Any]]:
    records = []
    for number, line in lines.iter_rows():
        if (record := _record(line)) is None:
            raise raw.error(
                f"{raw.position_unit} {number} is not a JSON object. Write one for each row, with null for NaN."
            )
        records.append(record)
    return records


def _type_of(values: list[Any]) -> Any:
    """Records and lists where all values are, and else text."""
    values = [value for value in values if value is not None]
    if values and all(isinstance(value, dict) for value in values):
        keys = dict.fromkeys(key for value in values for key in value)
        return pl.Struct({key: _type_of([value.get(key) for value in values]) for key in keys})
    if values and all(isinstance(value, list) for value in values):
        return pl.List(_type_of([element for value in values for element in value]))
    return pl.String
