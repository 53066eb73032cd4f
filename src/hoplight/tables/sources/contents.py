"""What the files of a folder hold, judged by their first rows, where their names do not say."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

import polars as pl

from hoplight.errors import HoplightError
from hoplight.tables.names import name_key, words_of
from hoplight.tables.raw import RawTable
from hoplight.tables.records import File, Files, Query, ReadOptions, Source
from hoplight.tables.roles import Fit, is_thing, name_fit, names_enough
from hoplight.tables.shapes import unnest
from hoplight.tables.sources.files import fill_from_file
from hoplight.tables.sources.queries import quoted, tables_in
from hoplight.tables.text.blocks import plain_name

_HELD_OUT = {"test", "valid", "validation", "val", "dev", "submission"}
_DESCRIBING = {"catalog", "catalogue", "properties", "features", "attributes", "meta", "metadata", "info", "details"}
_DESCRIBED = {"items": "item", "users": "user"}


def query_name(label: str) -> str:
    """What a query calls a file, or the parts under one label."""
    name = re.split(r"[/\\]", label.rstrip("/\\"))[-1]
    return re.sub(r"(?i)[-_. ]*\*.*|\.\w+(\.gz)?$", "", name) or "part"


class Contents:
    """`groups` are the folder's tables, each in one file or several."""

    def __init__(self, folder: File, groups: list[Files], options: ReadOptions) -> None:
        self.folder = folder
        self.groups = groups
        self.options = options
        self._starts: dict[str, RawTable] = {}

    def columns(self, group: Files) -> list[str]:
        return self._start(group).frame.columns

    def is_log(self, group: Files) -> bool:
        """A catalogue may name an author or a seller, but lists each item once."""
        start = self._start(group)
        lists_items = self._is_named_for("item", group) and self._unique_key("item", group) is not None
        return names_enough(start, start.frame.columns) and not lists_items

    def find(self, found: Mapping[str, Source], given: Collection[str]) -> dict[str, Source]:
        """The interactions, items and users, as far as `found` lacks them."""
        log = found.get("interactions") or self.log(self._unused(found.values()))
        if isinstance(log, Files):
            log = self._with_orders(log, self._unused([*found.values(), log]))
        more = {"interactions": log}
        for table, role in _DESCRIBED.items():
            if table in found or table in given:
                continue
            unused = self._unused([*found.values(), *more.values()])
            fitting = [group for group in unused if self._describes(role, group)]
            named = [group for group in fitting if is_thing(role, self._words(group)[-1])]
            fitting = named if len(named) == 1 else fitting
            if len(fitting) > 1:
                raise HoplightError(f"{_listed(fitting)} could each be the {table}. Choose one with --{table} FILE.")
            if fitting:
                more[table] = fitting[0]
        return more

    def unread(self, found: Mapping[str, Source], given: Mapping[str, object]) -> list[str]:
        named = {Path(source).name for source in given.values() if isinstance(source, str | os.PathLike)}
        return [group.paths[0].name for group in self._unused(found.values()) if group.paths[0].name not in named]

    def _unused(self, sources: Collection[Source]) -> list[Files]:
        used = [source for source in sources if isinstance(source, Files)]
        for query in (source for source in sources if isinstance(source, Query)):
            names = {name.lower() for name in tables_in(query.sql)}
            used += [
                table for name, table in query.tables.items() if name.lower() in names and isinstance(table, Files)
            ]
        paths = {str(path) for group in used for path in group.paths}
        return [group for group in self.groups if str(group.paths[0]) not in paths]

    def log(self, groups: list[Files]) -> Files:
        if len(groups) == 1:
            return groups[0]
        logs = [group for group in groups if self.is_log(group)]
        logs = [group for group in logs if not _HELD_OUT.intersection(self._words(group))] or logs
        if len(logs) == 1:
            return logs[0]
        if logs:
            union = " union all ".join(f"select * from {quoted(query_name(log.label))}" for log in logs[:3])
            raise HoplightError(
                f"{_listed(logs)} could each be the interactions. Give one of them, or a query such as --sql '{union}'."
            )
        train = self.folder / "train"
        hint = f"give {train}" if train.is_dir() else "give the file itself instead of the folder"
        raise HoplightError(
            f"{self.folder} has no interactions file. Name it interactions.csv (or .tsv, .parquet, .jsonl, .xlsx), "
            f"or {hint}."
        )

    def _with_orders(self, lines: Files, others: list[Files]) -> Source:
        """Lines that name no user, joined to the file of orders that does."""
        session = self._best_named("session", lines) if others else None
        if session is None or self._best_named("user", lines):
            return lines
        for orders in others:
            key = session if session in self.columns(orders) else self._unique_key("session", orders)
            if key and self._best_named("user", orders) and self._is_unique(orders, key):
                return self._joined(lines, session, orders, key)
        return lines

    def _joined(self, lines: Files, session: str, orders: Files, key: str) -> Query:
        tables = {query_name(group.label): group for group in (lines, orders)}
        left, right = (quoted(query_name(group.label)) for group in (lines, orders))
        added = [name for name in self.columns(orders) if name != key and name not in self.columns(lines)]
        columns = ", ".join(f"o.{quoted(name)}" for name in added)
        same_order = f"cast(l.{quoted(session)} as text) = cast(o.{quoted(key)} as text)"
        sql = f"select l.*, {columns} from {left} l left join {right} o on {same_order}"
        return Query(lines.label, sql, tables, (f"Joined {orders.paths[0].name} by column {session!r}.",))

    def _describes(self, role: str, group: Files) -> bool:
        words = self._words(group)
        if _HELD_OUT.intersection(words) or plain_name(group.paths[0]).endswith((".dat", ".txt")):
            return False
        is_named = is_thing(role, words[-1]) or words[-1] in _DESCRIBING
        if not is_named and not self._is_named_for(role, group):
            return False
        has_key = self._best_named(role, group) is not None or self._unique_key(role, group) is not None
        return has_key and not self.is_log(group) and (is_named or self._unique_key(role, group) is not None)

    def _is_named_for(self, role: str, group: Files) -> bool:
        words = self._words(group)
        return any(is_thing(role, word) for word in words) and not {"order", "line"}.intersection(words)

    def _best_named(self, role: str, group: Files) -> str | None:
        fits = {name: name_fit("interactions", role, name) for name in self.columns(group)}
        best = max(fits, key=lambda name: fits[name], default=None)
        return best if best and fits[best] > Fit.NONE else None

    def _unique_key(self, role: str, group: Files) -> str | None:
        bare_ids = (name for name in self.columns(group) if name_key(name) == "id" and self._is_named_for(role, group))
        key = self._best_named(role, group) or next(bare_ids, None)
        return key if key and self._is_unique(group, key) else None

    def _is_unique(self, group: Files, column: str) -> bool:
        return bool(self._start(group).frame[column].drop_nulls().is_unique().all())

    def _words(self, group: Files) -> tuple[str, ...]:
        words = words_of(query_name(group.label))
        return tuple(word for word in words if not re.fullmatch(r"part\d*|\d+|export", word)) or ("",)

    def _start(self, group: Files) -> RawTable:
        if group.label not in self._starts:
            raw = RawTable("interactions", group.label, replace(self.options, sql=None))
            try:
                fill_from_file(raw, group.paths[0], only_start=True)
                unnest(raw)
            except (HoplightError, pl.exceptions.PolarsError):
                raw.frame = pl.DataFrame()  # The report lists it as not read.
            self._starts[group.label] = raw
        return self._starts[group.label]


def _listed(groups: list[Files]) -> str:
    return " and ".join(group.label for group in groups[:5])
