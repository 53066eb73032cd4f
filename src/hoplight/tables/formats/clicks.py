"""The click logs of Diginetica and Yoochoose."""

import polars as pl

from hoplight.tables.cells import to_numbers, to_text
from hoplight.tables.formats.fields import fill_from_fields
from hoplight.tables.names import name_key
from hoplight.tables.raw import RawTable
from hoplight.tables.times import to_times

_DIGINETICA = ("sessionid", "userid", "itemid", "timeframe", "eventdate")
_LONGEST_SESSION_MS = 1e12


def is_diginetica(raw: RawTable) -> bool:
    """By its columns, or a copy saved in another format would be read without error, in the wrong order."""
    return set(_DIGINETICA) <= set(map(name_key, raw.frame.columns)) and not raw.options.columns.get("time")


def settle_diginetica(raw: RawTable) -> None:
    """A click has only a date and the milliseconds since its session began, which alone give the order."""
    by_key = {name_key(cells.name): cells for cells in raw.frame}
    session, user, _, timeframe, date = (by_key[key] for key in _DIGINETICA)
    users = to_text(raw, user)
    after = to_numbers(raw, timeframe)
    raw.refuse(timeframe, after.abs() > _LONGEST_SESSION_MS, "is too many milliseconds into a session. Correct it.")
    parts = pl.DataFrame({"session": session, "day": to_times(raw, date), "after": after.cast(pl.Int64)})
    time = parts.select(time=pl.col("day").drop_nulls().last().over("session") + pl.duration(milliseconds="after"))
    raw.frame = raw.frame.drop(timeframe.name, date.name).with_columns(users.replace("NA", None), *time)
    raw.count((users == "NA").sum(), "Took the user NA as anonymous in {}.")
    raw.notes.append(f"Took the session's date plus {timeframe.name!r} milliseconds as the time, as in Diginetica.")


def yoochoose(raw: RawTable, text: bytes) -> None:
    fill_from_fields(raw, text, ",", ["session", "time", "item", "context"])
    raw.frame = raw.frame.drop("context")
    raw.notes.append("Ignored the category, which tells where a click was made and not what the item is.")
