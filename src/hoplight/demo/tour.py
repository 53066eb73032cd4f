"""Fits the films, and shows what the model answers."""

import shlex
from pathlib import Path
from typing import Any

import polars as pl
from rich.console import Console

from hoplight.console import as_table, plain
from hoplight.data.dataset import Dataset
from hoplight.demo import NOTICE
from hoplight.demo.template import choose_folder, sign, write_template
from hoplight.ensemble.settings import Auto
from hoplight.recommender.recommender import Recommender
from hoplight.workflows.fit import fit

# One task and two members, so that the demo takes seconds.
_MODEL = Auto(only="feed", members=("ripplenet", "content"))
_SHOWN = 5
_QUESTIONS: dict[str, dict[str, Any]] = {
    "A feed for someone who liked Forrest Gump and Apollo 13": {"history": ["forrest-gump", "apollo-13"]},
    "The next click after Spirited Away": {"session": ["spirited-away"], "include_seen": False},
    "Related to Alien, seen as science fiction": {"item": "alien", "context": "genre=Science Fiction"},
    "Related to Alien, seen as a film by Ridley Scott": {"item": "alien", "context": "director=Ridley Scott"},
}


def run(out: Path | None = None) -> Path:
    """Gives the model folder that it wrote."""
    console, folder = Console(highlight=False), choose_folder(out)
    write_template(folder)
    data = Dataset.read(folder / "data")
    _say(console, f"{len(data.catalogue)} films and {len(data.users)} viewers. {NOTICE}\n")
    model = fit(data, _MODEL)
    model.save(folder / "model")
    sign(folder)
    _say(console, "Those figures describe the simulation. They say nothing about real people.")
    for title, query in _QUESTIONS.items():
        _say(console, f"\n{title}", "bold")
        console.print(as_table(_answer(model, query)), width=None if console.is_terminal else 200, crop=False)
    saved = shlex.quote(str(folder / "model"))
    _say(console, f"\nThe tables and the model are in {folder}, as a template for your own. Try:", "bold")
    _say(console, f"  hoplight recommend {saved} --user {data.users.ids[0]} --explain\n  hoplight serve {saved}")
    return folder / "model"


def _answer(model: Recommender, query: dict[str, Any]) -> pl.DataFrame:
    strongest = pl.col("paths").list.first().struct.field("text")
    return model.recommend(**query, k=_SHOWN, explain=True).select(
        "rank", "title", why=pl.coalesce(strongest, "reason")
    )


def _say(console: Console, text: str, style: str | None = None) -> None:
    console.print(plain(text), style=style, soft_wrap=True)
