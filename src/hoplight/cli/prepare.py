"""The command that turns a download into a benchmark split."""

from dataclasses import asdict, dataclass
from pathlib import Path

from cyclopts import Parameter

from hoplight.cli.options import READING, TABLE_FILES, Reading, TableFiles, tell


@Parameter(name="*", group="Steps")
@dataclass(frozen=True, kw_only=True)
class Steps:
    sessions: bool = False
    """Prepare for the next task: ignore users, split whole sessions, and test on every prefix."""
    linked_only: bool = False
    """Keep only the items that the links table lists."""
    min_rating: float | None = None
    """Keep the rows rated at least this, as plain likes."""
    min_item_count: int = 1
    """Drop the items with fewer rows."""
    min_length: int = 1
    """Drop the users, or sessions, with fewer rows."""
    negatives: int = 0
    """For each like, draw this many items that the user has no row for, with label 0."""
    test_days: float | None = None
    """Test on this many last days."""
    whole_days: bool = False
    """Count --test-days in calendar dates, and leave out the day of the cut."""
    test_latest: float | None = None
    """Test on this share of each user's rows, the latest."""
    test_share: float | None = None
    """Test on this share of all rows, drawn at random."""
    validation_share: float | None = None
    """Set this share of all rows aside too, in validation.parquet."""
    known_users_only: bool = False
    """Drop the users who have no like in training."""
    last_fraction: float | None = None
    """Train on this last fraction of the session examples: 0.015625 for 1/64."""
    seed: int = 0
    """The same seed gives the same split."""


_NO_STEPS = Steps()


def prepare(
    data: Path,
    /,
    *,
    out: Path,
    test: Path | None = None,
    quiet: bool = False,
    steps: Steps = _NO_STEPS,
    tables: TableFiles = TABLE_FILES,
    reading: Reading = READING,
) -> None:
    """Filter and split data as the papers do.

    Args:
        data: An interactions file, a folder of files named after the tables, or a publisher's download.
        out: A new or empty folder, for train/ and test.parquet.
        test: The publisher's own test file or folder, in place of a split.
        quiet: Say nothing.
    """
    from hoplight.console import Reporter
    from hoplight.tables import find_sources, read_tables
    from hoplight.workflows import prepare as workflow

    recipe = workflow.Recipe(**asdict(steps))
    recipe.check(test is not None)
    workflow.check_destination(out)
    added = {table: file for table, file in asdict(tables).items() if file is not None}
    train = read_tables(find_sources(data) | added, reading.options())
    held = None if test is None else read_tables(find_sources(test), reading.options())
    tell(train.report + (held.report if held else ()), quiet)
    for note in workflow.prepare(train, out, recipe, held):
        Reporter(quiet).say(note)
