"""Filling an empty id from another column: a user from an anonymous id, and an item from its name."""

import polars as pl

from hoplight.tables.cells import to_ids
from hoplight.tables.raw import RawTable

_STAND_INS = {"user": "anonymous", "item": "item_name"}


def fill_from_stand_ins(raw: RawTable, roles: dict[str, str]) -> None:
    for role, other in _STAND_INS.items():
        if role in roles and other in roles and raw.frame[roles[role]].null_count():
            _fill(raw, role, roles[role], roles[other])


def _fill(raw: RawTable, role: str, column: str, other: str) -> None:
    rows = pl.DataFrame({"given": to_ids(raw, raw.frame[column]), "other": to_ids(raw, raw.frame[other])})
    # A browser that one user signed in on was theirs before that too.
    known = rows.drop_nulls().unique().filter(pl.col("other").is_unique()).rename({"given": "known"})
    rows = rows.join(known, on="other", how="left", maintain_order="left")
    # The prefix keeps visitor 7 apart from user 7.
    stand_in = pl.col("other").str.replace(r"^\d+$", "anonymous:${0}") if role == "user" else pl.col("other")
    ids = rows.select(pl.coalesce("given", "known", stand_in).alias(column)).to_series()
    raw.count(ids.count() - rows["given"].count(), f"Took the {role} of {{}} with no {column!r} from column {other!r}.")
    raw.frame = raw.frame.with_columns(ids)
