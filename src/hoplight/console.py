"""Notices and progress bars, on standard error."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import polars as pl
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def plain(text: str) -> Text:
    """Users' text, with neither markup nor terminal escapes left to act."""
    return Text(_CONTROLS.sub(" ", text))


def as_table(frame: pl.DataFrame) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name, kind in frame.schema.items():
        table.add_column(plain(name), justify="right" if kind.is_numeric() else "left", overflow="fold")
    for row in frame.iter_rows():
        table.add_row(*(plain(_cell(value)) for value in row))
    return table


def _cell(value: Any) -> str:
    return "" if value is None else f"{value:.4f}" if isinstance(value, float) else str(value)


class Reporter:
    """Where long jobs say what they are doing. A quiet one says nothing."""

    def __init__(self, quiet: bool = False) -> None:
        self.is_quiet = quiet
        self._console = Console(stderr=True, quiet=quiet, highlight=False)

    def say(self, text: str) -> None:
        self._console.print(plain(text), soft_wrap=True)

    def show(self, frame: pl.DataFrame) -> None:
        self._console.print(as_table(frame), width=None if self._console.is_terminal else 200, crop=False)

    @contextmanager
    def progress(self, title: str, total: int) -> Iterator[Callable[[int], None]]:
        """A bar that vanishes when done, on terminals only. Call what it yields with the work done since."""
        if self.is_quiet or not self._console.is_terminal:
            yield lambda _: None
            return
        columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
        with Progress(*columns, console=self._console, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(title, total=total)
            yield lambda done: bar.advance(task, done)


class BarsOnly(Reporter):
    """For a fit among many, whose own validation figures would be mistaken for the result."""

    def say(self, text: str) -> None:
        pass

    def show(self, frame: pl.DataFrame) -> None:
        pass
