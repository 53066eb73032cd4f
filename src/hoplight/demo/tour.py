"""Fits the films and the shop, and shows what the models answer."""

import io
import shlex
from contextlib import redirect_stderr
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
from rich.console import Console

from hoplight.console import as_table, plain
from hoplight.data.dataset import Dataset
from hoplight.demo import NOTICE, SHOP_NOTICE
from hoplight.demo.template import SHOP, choose_folder, sign, write_template
from hoplight.ensemble.settings import Auto
from hoplight.recommender.recommender import Recommender
from hoplight.workflows.fit import fit

_SHOWN = 5


@dataclass(frozen=True)
class _Example:
    """`settings` try less than `fit` would, so that the demo takes seconds."""

    title: str
    notice: str
    place: str
    settings: Auto
    questions: dict[str, dict[str, Any]]


_EXAMPLES = (
    _Example(
        "Films",
        NOTICE,
        ".",
        Auto(only="feed", members=("ripplenet", "content")),
        {
            "A feed for someone who liked Forrest Gump and Apollo 13": {"history": ["forrest-gump", "apollo-13"]},
            "Related to Alien, seen as science fiction": {"item": "alien", "context": "genre=Science Fiction"},
            "Related to Alien, seen as a film by Ridley Scott": {"item": "alien", "context": "director=Ridley Scott"},
        },
    ),
    _Example(
        "A grocer",
        SHOP_NOTICE,
        SHOP,
        Auto(members=("repeat", "ease", "copurchase"), ranker="never"),
        {
            "A regular's next shop": {"user": "shopper-1"},
            "For a basket with tortillas and salsa": {"basket": ["tortillas", "salsa"]},
            "For a stranger in France": {"user_attributes": {"country": "France"}},
        },
    ),
)


def run(out: Path | None = None) -> Path:
    """Gives the folder of the films' model."""
    console = Console(highlight=False)
    folder = choose_folder(out)
    write_template(folder)
    for example in _EXAMPLES:
        data = Dataset.read(folder / example.place / "data")
        sizes = f"{len(data.catalogue)} items, {len(data.users)} users and {len(data.events):,} events"
        _say(console, f"{example.title}: {sizes}", "bold reverse")
        _say(console, example.notice)
        # A quiet fit would skip the baselines, so its log is dropped instead.
        with console.status("Fitting"), redirect_stderr(io.StringIO()):
            model = fit(data, example.settings)
        model.save(folder / example.place / "model")
        sign(folder)
        _say(console, _accuracy(model))
        for title, query in example.questions.items():
            _say(console, f"\n{title}", "bold")
            answer = model.recommend(**query, k=_SHOWN, explain=True).select("rank", "title", "reason")
            console.print(as_table(answer), width=None if console.is_terminal else 200, crop=False)
        console.print()
    films, shop = (shlex.quote(str(folder / example.place / "model")) for example in _EXAMPLES)
    _say(console, f"The tables and the models are in {folder}, as a template for your own. Try:", "bold")
    _say(console, f"  hoplight recommend {films} --user simulated-1 --explain\n  hoplight serve {shop}")
    return folder / "model"


def _accuracy(model: Recommender) -> str:
    metric = model.validation.columns[1]
    figures = model.validation.select("model", metric).sort(pl.col(metric), descending=True).rows()
    listed = ", ".join(f"{name} {value:.3f}" for name, value in figures)
    return f"On held-out events, {metric} is: {listed}. That describes the simulation, and no real people."


def _say(console: Console, text: str, style: str | None = None) -> None:
    console.print(plain(text), style=style, soft_wrap=True)
