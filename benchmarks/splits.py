"""The real data, what is fitted on it, and the rows of the two tables of accuracy. splits.toml lists them."""

import tomllib
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Split:
    """A folder with `train/` and `test.parquet`.

    Attributes:
        fits: The options of `hoplight fit`, by label.
        optional: The labels of fits too slow for the page.
        peer_leaves_out: What RecTools' lists may not hold: `nothing`, `bought` or `seen`. If none, it is not run.
    """

    title: str
    task: str
    fits: dict[str, str]
    k: int = 10
    optional: tuple[str, ...] = ()
    peer_leaves_out: str | None = None


@dataclass(frozen=True)
class Row:
    """`cells` has the label of a fit, or a published figure, by column. accuracy.py names the `questions`."""

    split: str
    metric: str
    cells: dict[str, str | float]
    title: str = ""
    questions: str = "all"
    in_readme: bool = False


_LISTED = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
SPLITS = {name: Split(**fields) for name, fields in _LISTED["splits"].items()}
LOG_ROWS = [Row(**fields) for fields in _LISTED["logs"]]
PAPER_ROWS = [Row(**fields) for fields in _LISTED["papers"]]


def questions_for(name, label):
    """Only what a table shows is measured."""
    rows = [row for row in (*LOG_ROWS, *PAPER_ROWS) if row.split == name and label in row.cells.values()]
    return sorted({row.questions for row in rows}) or ["all"]
