"""A table on its way in: its cells as given, where they came from, and the notes so far."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, SupportsInt

import polars as pl

from hoplight.errors import HoplightError
from hoplight.tables.long_columns import filtered
from hoplight.tables.records import ReadOptions

POSITION = "\0position"


def stacked(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """One under the other, in the types that fit all. Only those that lack a column or a type are copied."""
    empty = pl.concat([frame.clear() for frame in frames], how="diagonal_relaxed")
    return pl.concat(
        frame if frame.schema == empty.schema else pl.concat([empty, frame], how="diagonal_relaxed") for frame in frames
    )


def take_rows(frame: pl.DataFrame, take: Callable[[pl.Series], pl.Series]) -> pl.DataFrame:
    """A new frame of what `take` gives for each column. It empties `frame` as it goes, to save a large copy."""
    return pl.DataFrame({name: take(frame.drop_in_place(name)) for name in frame.columns})


@dataclass
class RawTable:
    table: str
    source: str
    options: ReadOptions
    frame: pl.DataFrame = field(default_factory=pl.DataFrame)
    positions: pl.Series = field(default_factory=pl.Series)
    """Each row's place in the source, as the user would count it."""
    parts: list[tuple[str, int]] = field(default_factory=list)
    """Where several files make the table: each one, and the last position in it. Positions run on through them."""
    position_unit: str = "row"
    separator: str | None = None
    is_grid: bool = False
    """Whether the cells are text from a sheet or a separated file, where an empty row is only layout."""
    is_clean: bool = False
    """Whether it was made from another table's clean rows, and needs no reading."""
    is_streamed: bool = False
    """Whether it is a log that goes to disk as it is read, if it is long."""
    has_header: bool = True
    """Without one, the columns are called 1, 2, 3 and so on."""
    trimmed: set[str] = field(default_factory=set)
    """The text columns that are known to hold no padding, empty text or missing marker."""
    learned: dict[str, Any] = field(default_factory=dict)
    """What was settled while reading, under the keys of the schema."""
    notes: list[str] = field(default_factory=list)
    companions: dict[str, "RawTable"] = field(default_factory=dict)
    """The other tables that the same source holds."""
    written_at: int = field(default_factory=lambda: time.time_ns() // 1000)
    """In microseconds since 1970."""
    spellings: pl.DataFrame = field(default_factory=pl.DataFrame)
    """See `ItemSource`."""
    cancelled: pl.DataFrame | None = None
    """See `Tables`."""

    @property
    def declared(self) -> Mapping[str, Any]:
        """What the schema says of this table."""
        return self.options.section(self.table)

    def fill(self, frame: pl.DataFrame, first_position: int) -> None:
        self.frame = frame
        self.positions = pl.int_range(first_position, first_position + frame.height, dtype=pl.UInt32, eager=True)

    def reshape(self, change: Callable[[pl.DataFrame], pl.DataFrame]) -> None:
        """Change the rows. `change` must carry the column `POSITION` along."""
        changed = change(self.frame.with_columns(self.positions.alias(POSITION)))
        self.frame = changed.drop(POSITION)
        self.positions = changed[POSITION]
        self.trimmed = set()

    def derive(self, table: str, frame: pl.DataFrame, positions: pl.Series) -> "RawTable":
        derived = RawTable(table, self.source, self.options, frame, positions, self.parts, self.position_unit)
        derived.separator = self.separator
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
            stays = ~unwanted
            self.positions = filtered(self.positions, stays)
            self.frame = take_rows(self.frame, lambda cells: filtered(cells, stays))

    def error(self, problem: str) -> HoplightError:
        return HoplightError(f"{self.source}: {problem}")

    def bad_cell(self, cells: pl.Series, row: int, problem: str) -> HoplightError:
        source, position = self._place_of(self.positions[row])
        place = f"{source}, {self.position_unit} {position}, column {cells.name!r}"
        return HoplightError(f"{place}: {str(cells[row])[:80]!r} {problem}")

    def _place_of(self, position: int) -> tuple[str, int]:
        """The file, and the position within it."""
        before = 0
        for part, last in self.parts:
            if position <= last:
                return part, position - before
            before = last
        return self.source, position

    def refuse(self, cells: pl.Series, bad: pl.Series, problem: str) -> None:
        """Stop at the first bad cell, if there is one."""
        if bad.any():
            raise self.bad_cell(cells, bad.arg_true()[0], problem)
