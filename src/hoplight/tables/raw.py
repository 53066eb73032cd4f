"""A table on its way in: its cells as given, where they came from, and the notes so far."""

import time
from dataclasses import dataclass, field
from typing import SupportsInt

import polars as pl

from hoplight.errors import HoplightError
from hoplight.tables.records import ReadOptions


@dataclass
class RawTable:
    table: str
    source: str
    options: ReadOptions
    frame: pl.DataFrame = field(default_factory=pl.DataFrame)
    positions: pl.Series = field(default_factory=pl.Series)
    """Each row's place in the source, as the user would count it."""
    position_unit: str = "row"
    separator: str | None = None
    is_grid: bool = False
    """Whether the cells are text from a sheet or a separated file, where an empty row is only layout."""
    notes: list[str] = field(default_factory=list)
    companions: dict[str, "RawTable"] = field(default_factory=dict)
    """The other tables that the same source holds."""
    written_at: int = field(default_factory=lambda: time.time_ns() // 1000)
    """In microseconds since 1970."""
    spellings: pl.DataFrame = field(default_factory=pl.DataFrame)
    """See `ItemSource`."""

    def fill(self, frame: pl.DataFrame, first_position: int) -> None:
        self.frame = frame
        self.positions = pl.int_range(first_position, first_position + frame.height, dtype=pl.UInt32, eager=True)

    def derive(self, table: str, frame: pl.DataFrame, positions: pl.Series) -> "RawTable":
        derived = RawTable(table, self.source, self.options, frame, positions, self.position_unit, self.separator)
        derived.written_at = self.written_at
        return derived

    def add(self, table: str, frame: pl.DataFrame, positions: pl.Series) -> "RawTable":
        self.companions[table] = self.derive(table, frame, positions)
        return self.companions[table]

    def count(self, number: SupportsInt, sentence: str, noun: str = "row") -> None:
        """Note a count, unless it is zero. `{}` in the sentence becomes "1 row" or "2 rows"."""
        if number := int(number):
            self.notes.append(sentence.replace("{}", f"{number:,} {noun}{'' if number == 1 else 's'}", 1))

    def drop(self, unwanted: pl.Series, sentence: str) -> None:
        if unwanted.any():
            self.count(unwanted.sum(), sentence)
            self.frame, self.positions = self.frame.filter(~unwanted), self.positions.filter(~unwanted)

    def error(self, problem: str) -> HoplightError:
        return HoplightError(f"{self.source}: {problem}")

    def bad_cell(self, cells: pl.Series, row: int, problem: str) -> HoplightError:
        place = f"{self.source}, {self.position_unit} {self.positions[row]}, column {cells.name!r}"
        return HoplightError(f"{place}: {str(cells[row])[:80]!r} {problem}")

    def refuse(self, cells: pl.Series, bad: pl.Series, problem: str) -> None:
        """Stop at the first bad cell, if there is one."""
        if bad.any():
            raise self.bad_cell(cells, bad.arg_true()[0], problem)
