"""Options that several commands share, and how results leave the program."""

import re
import sys
import tomllib
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from hoplight.errors import HoplightError, cause_of
from hoplight.query import TaskName

if TYPE_CHECKING:
    import polars as pl

    from hoplight.data.dataset import Dataset
    from hoplight.models.base.settings import Settings
    from hoplight.tables import ReadOptions, TableReport

Ids = Annotated[list[str] | None, Parameter(consume_multiple=True, json_list=False)]
Repeated = Annotated[list[str] | None, Parameter(json_list=False)]
Changes = Annotated[Repeated, Parameter(name="--set")]
Data = Annotated[str, Parameter(help="An interactions file, a pattern, a folder, a zip or a database.")]
StorePlace = Annotated[
    str | None,
    Parameter(
        env_var="HOPLIGHT_STORE",
        help="The server's event store: an SQLite file, a Redis URL, or `none`. By default MODEL.events.sqlite.",
    ),
]


@Parameter(name="*", group="Reading")
@dataclass(frozen=True, kw_only=True)
class Reading:
    column: Repeated = None
    """Which column plays a role, as in user=CustomerID or, by position, user=1. Repeat it for each."""
    missing: Repeated = None
    """A cell that means "no value", such as NA, or user=0 for one role."""
    encoding: str | None = None
    """The encoding of text files. By default UTF-8, or what a public data set is published in."""
    separator: str | None = None
    """The separator of text files. Found by default."""
    date_order: Literal["day-first", "month-first"] | None = None
    """How to read a date such as 03/04/2020."""
    event: Repeated = None
    """What a value of the event column means, as in fav=intent: shown, view, intent, conversion, negative or undo."""
    sql: Repeated = None
    """A query over DATA that gives the interactions, or another table, as in "items=select ..."."""
    schema: Path | None = None
    """A schema file, as `hoplight inspect --write-schema` writes. By default, hoplight.toml in a DATA folder."""

    def options(self) -> "ReadOptions":
        from hoplight.tables import ReadOptions

        return ReadOptions(
            columns=pairs_of("--column", self.column),
            missing=self.missing or (),
            encoding=self.encoding,
            separator=self.separator,
            date_order=self.date_order,
            events=pairs_of("--event", self.event),
            sql=_queries_of(self.sql),
            schema=self.schema,
        )


@Parameter(name="*", group="Tables")
@dataclass(frozen=True, kw_only=True)
class TableFiles:
    items: Path | None = None
    """The catalogue: item, title, text and attributes."""
    users: Path | None = None
    """What is known of people: user, and attributes."""
    graph: Path | None = None
    """A knowledge graph: head, relation, tail."""
    links: Path | None = None
    """Each item's entity: item, entity."""
    entities: Path | None = None
    """Entities' names: entity, name."""
    mentions: Path | None = None
    """Entities in titles: item, entity, start, end."""
    impressions: Path | None = None
    """What was shown together: impression, user, item, label."""
    pairs: Path | None = None
    """Known related items: item, related."""


@Parameter(name="*", group="Fitting")
@dataclass(frozen=True, kw_only=True)
class Fitting:
    task: TaskName | None = None
    """The question to answer. By default, what the data points to."""
    target: str | None = None
    """The event to predict. By default the strongest kind that has enough rows."""
    repeats: Annotated[bool | None, Parameter(negative="--no-repeats")] = None
    """Whether a feed may hold what its user has converted on. By default it may if people do that again."""
    text_encoder: str | None = None
    """The name or folder of a sentence-transformers model."""
    seed: int = 0
    """The same seed gives the same split and the same models."""
    device: str = "cpu"
    """A PyTorch device, such as cuda."""


READING = Reading()
TABLE_FILES = TableFiles()
FITTING = Fitting()


def _queries_of(texts: list[str] | None) -> dict[str, str]:
    named = [re.fullmatch(r"(?s)(?:(\w+)=)?(.*)", text) for text in texts or ()]
    queries = {match[1] or "interactions": match[2] for match in named if match}
    if len(queries) < len(named):
        raise HoplightError('--sql gives one table twice. Name the other, as in --sql "items=select ...".')
    return queries


def read_data(path: Path | str, tables: TableFiles, reading: "Reading | ReadOptions", quiet: bool) -> "Dataset":
    from hoplight.data.dataset import Dataset

    options = reading.options() if isinstance(reading, Reading) else reading
    data = Dataset.read(path, **asdict(tables), **vars(options))
    tell(data.report, quiet)
    return data


def tell(reports: Iterable["TableReport"], quiet: bool) -> None:
    from hoplight.console import Reporter
    from hoplight.workflows.inspect import reading_lines

    for line in reading_lines(reports):
        Reporter(quiet).say(line)


def pairs_of(option: str, texts: list[str] | None) -> dict[str, str]:
    for text in texts or ():
        if "=" not in text:
            raise HoplightError(f"Cannot read {option} {text}. Write it as {option} NAME=VALUE.")
    return {key.strip(): value for key, _, value in (text.partition("=") for text in texts or ())}


def settings_of(
    model: str | None, preset: str | None, changes: list[str] | None, file: Path | None = None
) -> "Settings":
    """A settings file's choices, under those of the command line."""
    from hoplight.ensemble.settings import Auto, settings_for
    from hoplight.training.sharing import json_from_first

    options: dict[str, Any] = {} if file is None else json_from_first(lambda: _settings_in(file))
    name = str(options.pop("model", Auto.name))
    options |= {key.replace("-", "_"): value for key, value in pairs_of("--set", changes).items()}
    options = {key: None if str(value).lower() == "none" else value for key, value in options.items()}
    return settings_for(model or name, options | ({"preset": preset} if preset else {}))


def _settings_in(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise HoplightError(f"Cannot read the settings in {file}: {cause_of(error)}.") from None


def emit(frame: "pl.DataFrame", out: Path | None, on_terminal: "pl.DataFrame | None" = None) -> None:
    """To a file, or as a table to a terminal, or as CSV to a pipe."""
    from rich.console import Console

    from hoplight.console import as_table
    from hoplight.tables import write_table

    if out is None and sys.stdout.isatty():
        Console(highlight=False).print(as_table(frame if on_terminal is None else on_terminal))
    else:
        write_table(frame, out or sys.stdout.buffer)
        sys.stdout.flush()
