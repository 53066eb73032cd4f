"""What the values of a column say about it, judged on a sample of its rows."""

from functools import cached_property

import polars as pl

from hoplight.tables.cells import NO_VALUE, parse_labels, parse_numbers, to_text
from hoplight.tables.names import ID_WORDS, subject_of, words_of
from hoplight.tables.raw import RawTable
from hoplight.tables.times import as_dates, clock_of

_BLOCKS = 10
_BLOCK_ROWS = 3000
_NEARLY_ALL = 0.9  # Real exports hold typos and footers.
_AGREEMENT = 0.98
_LEAST_REPEATS = 3
_LEAST_MISSES_BY_CHANCE = 5


def sample_of(frame: pl.DataFrame) -> pl.DataFrame:
    """Runs of rows from all over the table, so that the lines of an order stay together."""
    if frame.height <= _BLOCKS * _BLOCK_ROWS:
        return frame
    step = (frame.height - _BLOCK_ROWS) // (_BLOCKS - 1)
    return pl.concat([frame.slice(block * step, _BLOCK_ROWS) for block in range(_BLOCKS)], rechunk=True)


class Column:
    def __init__(self, raw: RawTable, cells: pl.Series) -> None:
        self.raw = raw
        self.cells = cells
        self.name = cells.name
        self.words = words_of(cells.name)
        self.subject = subject_of(cells.name)

    @cached_property
    def text(self) -> pl.Series:
        if self.cells.dtype in (pl.Binary, pl.Duration):
            return pl.Series(self.name, dtype=pl.String).extend_constant(None, len(self.cells))
        text = to_text(self.raw, self.cells)
        return text if self.cells.dtype.is_numeric() else text.set(text.str.contains(NO_VALUE), None)

    @cached_property
    def values(self) -> pl.Series:
        return self.text.drop_nulls()

    @cached_property
    def distinct(self) -> int:
        return self.values.n_unique()

    @property
    def is_unique(self) -> bool:
        return self.distinct == len(self.values)

    @property
    def filled(self) -> float:
        """The share of rows that have a value."""
        return len(self.values) / max(len(self.text), 1)

    @cached_property
    def numbers(self) -> pl.Series | None:
        if self.cells.dtype.is_integer() and not self.raw.options.missing:
            return self._if_nearly_all(self.cells.cast(pl.Float64))
        return self._if_nearly_all(parse_numbers(self.raw, self.text)[0]) if self.matches(r"\d") else None

    @property
    def known_numbers(self) -> pl.Series:
        """Without nulls, and empty if it is no column of numbers."""
        return pl.Series(dtype=pl.Float64) if self.numbers is None else self.numbers.drop_nulls()

    @cached_property
    def dates(self) -> pl.Series | None:
        """Numbers count only where they are large enough to be dates."""
        return self._if_nearly_all(as_dates(self.text)) if self.matches(r"\d") else None

    @property
    def is_clock(self) -> bool:
        return self._if_nearly_all(clock_of(self.text)) is not None

    @property
    def is_flag(self) -> bool:
        return 0 < len(self.values) == parse_labels(self.values).count()

    @property
    def is_email(self) -> bool:
        return not self.cells.dtype.is_numeric() and self.matches(r"^[^@\s]+@[^@\s]+\.\w+$")

    @property
    def has_fractions(self) -> bool:
        return self.numbers is not None and (self.numbers != self.numbers.floor()).any()

    @property
    def is_in_half_steps(self) -> bool:
        """As stars are."""
        doubled = self.known_numbers * 2
        return (doubled == doubled.floor()).all()

    @property
    def is_named_as_id(self) -> bool:
        return bool(self.words) and (self.words[-1] in ID_WORDS or self.words[-1].endswith("id"))

    @property
    def could_be_ids(self) -> bool:
        is_date = self.numbers is None and (self.dates is not None or self.is_clock)
        return not (
            is_date
            or self.has_fractions
            or self.cells.dtype == pl.Boolean
            or self.matches(r"(?i)^(true|false|yes|no|\[.*,.*\])$")
        )

    def matches(self, pattern: str) -> bool:
        """Whether nearly all values do."""
        return bool(len(self.values)) and bool(self.values.str.contains(pattern).sum() >= self._nearly_all)

    def follows(self, *others: "Column") -> bool:
        """Whether the others' values settle this one's, on the evidence of values that recur."""
        pairs = self._beside(*others)
        groups = pairs.group_by("other").agg(rows=pl.len(), values=pl.col("own").n_unique())
        recurring = groups.filter(pl.col("rows") > 1)
        has_evidence = pairs.height - groups.height >= _LEAST_REPEATS
        return has_evidence and bool((recurring["values"] == 1).sum() >= _AGREEMENT * recurring.height)

    def is_explained_by(self, other: "Column") -> bool:
        """`follows`, and not by chance, as where nearly all rows have one value or few of the other's recur."""
        pairs = self._beside(other)
        shares = pairs["own"].unique_counts() / max(pairs.height, 1)
        keys = pairs["other"].n_unique()
        misses_by_chance = (pairs.height - keys) * (1 - float((shares * shares).sum()))
        misses = pairs.n_unique() - keys
        return misses_by_chance >= _LEAST_MISSES_BY_CHANCE and misses <= misses_by_chance / 20 and self.follows(other)

    def says_the_same_as(self, other: "Column") -> bool:
        pairs = self._beside(other)
        fewest_values = min(pairs["own"].n_unique(), pairs["other"].n_unique())
        return fewest_values > 1 and fewest_values >= _AGREEMENT * pairs.n_unique()

    def is_shared_by(self, owner: "Column") -> bool:
        """Whether a fair part of its values come with more than one owner."""
        pairs = self._beside(owner).unique()
        return pairs["own"].n_unique() < _AGREEMENT * pairs.height

    def values_per(self, owner: "Column") -> float:
        pairs = self._beside(owner)
        return pairs.n_unique() / max(pairs["other"].n_unique(), 1)

    def counts_rows_of(self, owner: "Column") -> bool:
        """Whether it numbers each owner's rows: 1, 2, 3, or 0, 1, 2, or 10, 20, 30."""
        if self.numbers is None:
            return False
        lowest = self.numbers.drop_nulls().unique().sort().head(2).to_list()
        if len(lowest) < 2 or lowest[0] not in (0, lowest[1] - lowest[0]):
            return False
        rows = pl.DataFrame({"owner": owner.text, "number": self.numbers}).drop_nulls()
        expected = lowest[0] + (lowest[1] - lowest[0]) * pl.int_range(pl.len())
        groups = rows.group_by("owner").agg(counts=(pl.col("number").sort() == expected).all())
        return groups.height > 1 and bool(groups["counts"].sum() >= _NEARLY_ALL * groups.height)

    @property
    def _nearly_all(self) -> float:
        """How many values that takes. Even a short column may have one that does not fit."""
        count = len(self.values)
        return min(_NEARLY_ALL * count, count - 1) if count > 3 else count

    def _beside(self, *others: "Column") -> pl.DataFrame:
        """The rows where all have a value, in the columns `own` and `other`. Several others make one struct."""
        pairs = pl.DataFrame({"own": self.text} | {str(place): other.text for place, other in enumerate(others)})
        other = pl.struct(pl.exclude("own")) if len(others) > 1 else pl.exclude("own")
        return pairs.drop_nulls().select("own", other=other)

    def _if_nearly_all(self, parsed: pl.Series) -> pl.Series | None:
        return parsed if parsed.count() and parsed.count() >= self._nearly_all else None
