"""Giving a table's columns their roles: first as the user and the schema say, then by name."""

import shlex
from collections.abc import Sequence

import polars as pl

from hoplight.errors import HoplightError, unknown_name
from hoplight.tables.columns import Column, sample_of
from hoplight.tables.names import ROW_NUMBERS
from hoplight.tables.raw import RawTable
from hoplight.tables.roles import NEEDS, ROLES, Fit, chosen_column, matching, name_fit

_IN_WORDS = {
    "event_id": "event's id",
    "anonymous": "anonymous id",
    "status": "order's status",
    "cancelled": "mark of a cancelled order",
    "refused": "mark of a refusal",
    "shown": "items that were shown",
}


def as_option(role: str, header: str) -> str:
    """As it would be typed in a shell."""
    choice = f"{role}={header}"
    return f"--column {shlex.quote(choice)}"


class Assignment:
    """The roles found so far. It starts with those that the user or the schema has chosen."""

    def __init__(self, raw: RawTable) -> None:
        self.raw = raw
        self.found: dict[str, Column] = {}
        self.declined: set[str] = set()
        sample = sample_of(raw.frame)
        if sample.width > 2:  # Empty rows and footers are no evidence.
            filled = sample.select(pl.sum_horizontal(pl.all().is_not_null()) > 1).to_series()
            sample = sample.filter(filled) if filled.any() else sample
        self.columns = {cells.name: Column(raw, cells) for cells in sample}
        self._take_chosen()
        self._take_declared()
        self.chosen = set(self.found)

    def is_open(self, role: str) -> bool:
        return role not in self.found and role not in self.declined

    @property
    def free(self) -> list[Column]:
        """The columns that have no role, and that the schema does not list as something else."""
        taken = {column.name for column in self.found.values()} | set(self.raw.declared.get("attributes", ()))
        return [
            column for name, column in self.columns.items() if name not in taken and not ROW_NUMBERS.fullmatch(name)
        ]

    @property
    def owners(self) -> list[Column]:
        """The session and the user, as far as they are found."""
        return [self.found[role] for role in ("session", "user") if role in self.found]

    def fit(self, role: str, column: Column) -> Fit:
        return name_fit(self.raw.table, role, column.name)

    def has_own_name(self, role: str, column: Column) -> bool:
        """Whether it is called just what the role is."""
        return self.fit(role, column) == Fit.OWN

    def named(self, role: str, least: Fit = Fit.QUALIFIED) -> list[Column]:
        return [column for column in self.free if self.fit(role, column) >= least]

    def take(self, role: str, column: Column) -> None:
        self.found[role] = column
        if self.fit(role, column) < Fit.OWN:
            self.raw.notes.append(f"Took column {column.name!r} as the {_IN_WORDS.get(role, role)}.")

    def take_best(self, role: str, candidates: Sequence[Column]) -> None:
        if self.is_open(role) and candidates:
            self.take(role, self.best(role, candidates))

    def best(self, role: str, candidates: Sequence[Column]) -> Column:
        """The surest name wins. Columns that say the same are no tie, and the fullest of them wins."""
        if len(candidates) == 1:
            return candidates[0]
        candidates = [column for column in candidates if column.filled] or candidates
        surest = max(self.fit(role, column) for column in candidates)
        tied = [column for column in candidates if self.fit(role, column) == surest]
        if len(tied) == 1:
            return tied[0]
        fullest = max(tied, key=lambda column: column.filled)
        if not all(column is fullest or column.says_the_same_as(fullest) for column in tied):
            raise self.tie(role, tied)
        return fullest

    def tie(self, role: str, tied: Sequence[Column]) -> HoplightError:
        names = " and ".join(repr(column.name) for column in tied[:6])
        option = as_option(self._key(role), tied[0].name)
        return self.raw.error(f"{names} could each be the {role}. Choose one, as with {option}.")

    def finish(self) -> dict[str, str]:
        """Role -> header, in the order of the table's roles."""
        for group in NEEDS[self.raw.table]:
            if not self.found.keys() & group:
                raise self._lack(group)
        roles = {role: self.found[role].name for role in ROLES[self.raw.table] if role in self.found}
        self.raw.learned["columns"] = roles | dict.fromkeys(sorted(self.declined), "")
        return roles

    def _key(self, role: str) -> str:
        return f"{self.raw.table}.{role}" if self.raw.table in ("items", "users") else role

    def _lack(self, group: tuple[str, ...]) -> HoplightError:
        raw = self.raw
        if not raw.has_header:
            first_row = raw.frame.row(0) if raw.frame.height else ()
            start = ", ".join(str(cell) for cell in first_row if cell is not None)[:100]
            needed = [alternatives[0] for alternatives in NEEDS[raw.table]]
            order = [role for role in ROLES[raw.table] if role in needed]
            options = " ".join(as_option(self._key(role), str(place)) for place, role in enumerate(order, 1))
            return raw.error(
                f"found no header; the file starts with {start!r}. Name its columns by position, as with {options}. "
                "If the start looks garbled, pass --separator or --encoding."
            )
        return raw.error(
            f"no column holds the {' or '.join(group)}. The columns are: {', '.join(self.columns)[:1000] or '(none)'}. "
            f"Name the right one with --column {self._key(group[0])}=NAME, or reshape the table with --sql."
        )

    def _take_chosen(self) -> None:
        raw = self.raw
        headers = list(self.columns)
        for role in ROLES[raw.table]:
            chosen = chosen_column(raw.options, raw.table, role)
            if chosen == "":
                self.declined.add(role)
            elif chosen is not None:
                self._take_header(role, matching(chosen, headers))
                if role not in self.found and f"{raw.table}.{role}" in raw.options.columns:
                    raise raw.error(f"--column {raw.table}.{role}={chosen}: {unknown_name('column', chosen, headers)}")

    def _take_declared(self) -> None:
        """A later file may lack a column of the schema, or have Hoplight's own names."""
        raw = self.raw
        if raw.declared.get("has_header", raw.has_header) != raw.has_header:
            return
        headers = list(self.columns)
        left = set(headers) - {column.name for column in self.found.values()}
        for role, name in raw.declared.get("columns", {}).items():
            if self.is_open(role) and not name:
                self.declined.add(role)
            elif self.is_open(role):
                self._take_header(role, [header for header in matching(name, headers) if header in left])

    def _take_header(self, role: str, headers: list[str]) -> None:
        if len(headers) > 1:
            raise self.tie(role, [self.columns[name] for name in headers])
        if headers:
            self.found[role] = self.columns[headers[0]]


def assign_by_name(assignment: Assignment) -> dict[str, str]:
    for least in (Fit.OWN, Fit.KNOWN, Fit.BARE, Fit.QUALIFIED):
        for role in ROLES[assignment.raw.table]:
            assignment.take_best(role, assignment.named(role, least))
    return assignment.finish()
