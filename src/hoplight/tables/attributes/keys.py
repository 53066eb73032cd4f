"""The column that joins an items or users table to the log, and whether it does."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from hoplight.tables.assignment import Assignment, as_option
from hoplight.tables.cells import to_text
from hoplight.tables.columns import Column
from hoplight.tables.names import name_key
from hoplight.tables.raw import RawTable
from hoplight.tables.roles import ROLES, Fit
from hoplight.tables.sources.queries import quoted

_LEAST_IDS = 3


@dataclass(frozen=True)
class LogIds:
    """The distinct items or users of the log, and the column that they came from."""

    ids: pl.Series
    header: str

    @classmethod
    def of(cls, table: str, log: RawTable, interactions: pl.DataFrame) -> Self | None:
        role = ROLES[table][0]
        if table not in ("items", "users") or role not in interactions:
            return None
        return cls(interactions[role].drop_nulls().unique().cast(pl.String), log.learned["columns"][role])


def find_key(roles: Assignment, key: str, log: LogIds | None) -> None:
    """Of several id columns, the one that holds the log's ids."""
    candidates = roles.named(key)
    if log is not None and roles.is_open(key) and not roles.named(key, Fit.OWN):
        namesakes = [column for column in roles.free if name_key(column.name) == name_key(log.header)]
        counts = {column: _ids_held(column, log) for column in namesakes + candidates}
        if not any(counts.values()):
            counts = {column: _ids_held(column, log) for column in roles.free if _is_unique(column)}
            counts = {column: count for column, count in counts.items() if count > len(log.ids) / 2}
        candidates = [max(counts, key=lambda column: counts[column])] if counts else namesakes or candidates
    roles.take_best(key, candidates)


def _ids_held(column: Column, log: LogIds) -> int:
    ids = to_text(column.raw, column.raw.frame[column.name]).str.strip_suffix(".0")
    return int(log.ids.is_in(ids.implode()).sum())


def _is_unique(column: Column) -> bool:
    return column.is_unique and not column.cells.dtype.is_nested()


def check_ids_match(raw: RawTable, ids: pl.Series, log: LogIds, is_chosen: bool) -> None:
    """A table that describes none of the log's ids, or spells them another way, would be of no use in silence."""
    key = ROLES[raw.table][0]
    lacking = log.ids.filter(~log.ids.is_in(ids.implode())).sort()
    unused = ids.filter(~ids.is_in(log.ids.implode()))
    raw.count(len(lacking), "The events have {} that this table lacks.", key)
    if lacking.is_empty() or unused.is_empty():
        return
    column = quoted(log.header)
    width = max(unused.str.len_chars())
    spellings = {
        "leading zeros": (lacking.str.zfill(width), f"lpad(cast({column} as text), {width}, '0')"),
        "no leading zeros": (lacking.str.strip_chars_start("0"), f"ltrim({column}, '0')"),
        "capitals": (lacking.str.to_uppercase(), f"upper({column})"),
        "small letters": (lacking.str.to_lowercase(), f"lower({column})"),
    }
    for difference, (respelled, expression) in spellings.items():
        fits = respelled.is_in(unused.implode())
        if not is_chosen and fits.sum() >= max(len(lacking) / 2, min(_LEAST_IDS, len(log.ids))):
            first = fits.arg_true()[0]
            query = f"select * replace ({expression} as {column}) from interactions".replace('"', '\\"')
            raise raw.error(
                f"its ids match the events' only with {difference}: it has {respelled[first]!r} where they have "
                f'{lacking[first]!r}. Pass --sql "{query}", or {as_option(f"{raw.table}.{key}", ids.name)} '
                f"if these are different {raw.table}."
            )
    if len(lacking) == len(log.ids) and len(ids) >= _LEAST_IDS and not is_chosen:
        raise raw.error(
            f"none of its ids is an event's {key}: it has {ids[0]!r}, and they have {lacking[0]!r}. Name the column "
            f"that matches with --column {raw.table}.{key}=NAME, or pass {as_option(f'{raw.table}.{key}', ids.name)} "
            f"if all these {raw.table} are new."
        )
