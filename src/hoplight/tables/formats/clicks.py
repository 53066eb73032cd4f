"""The click logs of Diginetica and Yoochoose."""

import polars as pl

from hoplight.tables.cells import to_numbers
from hoplight.tables.delimited import fill_from_text
from hoplight.tables.formats.fields import fill_from_fields
from hoplight.tables.raw import RawTable
from hoplight.tables.times import to_times


def diginetica(raw: RawTable, text: str) -> None:
    """A click has only a date and the milliseconds since its session began, which alone give the order."""
    fill_from_text(raw, text)
    session, user, item, timeframe, date = raw.frame.get_columns()[:5]
    clicks = pl.DataFrame({"session": session, "user": user.replace("NA", None), "item": item})
    day = pl.col("day").drop_nulls().last().over("session")
    parts = clicks.with_columns(day=to_times(raw, date), after=to_numbers(raw, timeframe))
    raw.frame = parts.select(clicks.columns, time=day + pl.duration(milliseconds=pl.col("after").cast(pl.Int64)))
    raw.count((user == "NA").sum(), "Took the user NA as anonymous in {}.")
    raw.notes.append("Took the session's date plus 'timeframe' milliseconds as the time.")


def yoochoose(raw: RawTable, text: str) -> None:
    fill_from_fields(raw, text, ",", ["session", "time", "item", "context"])
    raw.frame = raw.frame.drop("context")
    raw.notes.append("Ignored the category, which tells where a click was made and not what the item is.")
