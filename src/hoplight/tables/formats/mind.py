"""MIND, the Microsoft News Dataset: behaviors.tsv and news.tsv."""

import json
from typing import Any

import polars as pl

from hoplight.tables.formats.fields import add_mentions, fill_from_fields
from hoplight.tables.raw import RawTable


def read_behaviours(raw: RawTable, text: bytes) -> None:
    """The histories are the interactions, and the impressions are a table of their own."""
    fill_from_fields(raw, text, "\t", ["impression", "user", "time", "history", "shown"])
    times = raw.frame["time"].str.to_datetime("%m/%d/%Y %I:%M:%S %p", time_unit="us", strict=False)
    raw.refuse(raw.frame["time"], times.is_null(), "is not a time like 11/14/2019 7:01:48 AM. Correct it.")
    lines = raw.frame.with_columns(time=times, line=raw.positions)

    shown = _one_a_row(lines.drop("history"), "shown")
    item = pl.col("item").str.replace(r"-[01]$", "")
    label = pl.col("item").str.extract(r"-([01])$")
    raw.add("impressions", shown.select("impression", "user", item, "time", label=label), shown["line"])

    # Each of a user's lines repeats their history.
    histories = lines.select("user", "history", "line").unique(["user", "history"], keep="first", maintain_order=True)
    clicks = _one_a_row(histories, "history")
    raw.count(lines.height - histories.height, "Skipped the history in {} repeating an earlier one.", "line")
    raw.frame = clicks.select("user", "item")
    raw.positions = clicks["line"]
    known = clicks.select(pl.col("line") > pl.col("line").min().over("user", "item")).to_series()
    raw.drop(known, "Dropped {} that an earlier history of the same user holds.")


def _one_a_row(lines: pl.DataFrame, column: str) -> pl.DataFrame:
    return (
        lines.with_columns(item=pl.col(column).str.extract_all(r"\S+")).drop(column).explode("item").drop_nulls("item")
    )


def read_news(raw: RawTable, text: bytes) -> None:
    names = ["item", "category", "subcategory", "title", "text", "address", "title entities", "abstract entities"]
    fill_from_fields(raw, text, "\t", names)
    found = []
    cells = raw.frame["title entities"]
    for row, (line, item, title, cell) in enumerate(
        zip(raw.positions, raw.frame["item"], raw.frame["title"], cells, strict=True)
    ):
        try:
            found += [
                (line, item, str(entity["WikidataId"]), str(entity["Label"]), *span)
                for entity in json.loads(cell or "[]")
                for span in _spans(title.strip(), entity)
            ]
        except (ValueError, TypeError, KeyError, RecursionError):
            raise raw.bad_cell(cells, row, "is not MIND's JSON list of entities. Correct it, or write [].") from None
    add_mentions(raw, found)
    raw.frame = raw.frame.select(names[:5])


def _spans(title: str, entity: dict[str, Any]) -> list[tuple[int | None, int | None]]:
    spans: list[tuple[int | None, int | None]] = []
    for offset, form in zip(entity["OccurrenceOffsets"], entity["SurfaceForms"], strict=False):
        # An offset can miss its words, so the words decide.
        start = int(offset) if offset >= 0 and title.startswith(form, offset) else title.find(form)
        if form and start >= 0:
            spans.append((start, start + len(form)))
    return spans or [(None, None)]
