"""The command that turns a download into a benchmark split."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from hoplight.cli.options import READING, TABLE_FILES, Reading, TableFiles, tell
from hoplight.workflows.recipe import Recipe

_NO_STEPS = Recipe()


def prepare(
    data: str,
    /,
    *,
    out: Path,
    test: Path | None = None,
    quiet: bool = False,
    recipe: Annotated[Recipe, Parameter(name="*", group="Steps")] = _NO_STEPS,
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
    from hoplight.tables import find_sources, read_tables, with_folder_schema
    from hoplight.workflows import prepare as workflow

    recipe.check(test is not None)
    workflow.check_destination(out)
    added = {table: file for table, file in asdict(tables).items() if file is not None}
    options = with_folder_schema(data, reading.options())
    train = read_tables(find_sources(data, options, added) | added, options)
    held = None if test is None else read_tables(find_sources(test, options), options)
    tell(train.report + (held.report if held else ()), quiet)
    for note in workflow.prepare(train, out, recipe, held):
        Reporter(quiet).say(note)
