"""Lines of separated fields, with no header and no quoting."""

from collections.abc import Callable, Sequence

import polars as pl

from hoplight.tables.raw import RawTable


def fill_from_fields(raw: RawTable, text: bytes, separator: str, names: Sequence[str]) -> None:
    lines = pl.read_lines(text, row_index_name="number", row_index_offset=1)
    lines = lines.filter(pl.col("line").str.strip_chars() != "")
    counts = lines["line"].str.count_matches(separator, literal=True) + 1
    has_spare = (counts == len(names) + 1) & lines["line"].str.ends_with(separator)
    if len(wrong := ((counts != len(names)) & ~has_spare).arg_true()):
        raise raw.error(
            f"line {lines['number'][wrong[0]]} has {counts[wrong[0]]} fields where this format has {len(names)}. "
            "Correct the line, or download the file again."
        )
    raw.frame = lines["line"].str.split_exact(separator, len(names) - 1).struct.rename_fields(names).struct.unnest()
    raw.positions = lines["number"]
    raw.position_unit = "line"


def reader_of(separator: str, *names: str) -> Callable[[RawTable, bytes], None]:
    return lambda raw, text: fill_from_fields(raw, text, separator, names)


def add_mentions(raw: RawTable, found: Sequence[tuple[int, str, str, str, int | None, int | None]]) -> None:
    """Add `mentions` and `entities`, from rows of line, item, entity, name, start and end."""
    kinds = {"line": pl.UInt32, **dict.fromkeys(("item", "entity", "name"), pl.String), "start": int, "end": int}
    rows = pl.DataFrame(found, schema=pl.Schema(kinds), orient="row")
    names = rows.unique("entity", keep="first", maintain_order=True)
    raw.add("entities", names.select("entity", "name"), names["line"])
    mentions = raw.add("mentions", rows.drop("line", "name"), rows["line"])
    mentions.drop(rows["start"].is_null(), "Dropped {} whose entity is not spelt out in the title.")
