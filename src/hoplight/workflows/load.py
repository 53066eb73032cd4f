"""Opening a model folder, and catching up with its store."""

import os
from dataclasses import replace
from pathlib import Path

from hoplight.console import Reporter
from hoplight.experiments.counting import count_all
from hoplight.experiments.showings import learned_appeal
from hoplight.recommender.recommender import Provenance, Recommender
from hoplight.recommender.storage import read_model
from hoplight.recommender.wording import Wording, WordingSource
from hoplight.store import find_store, open_list_log, open_store
from hoplight.store.changes import Backlog


def load(
    folder: str | os.PathLike[str],
    device: str = "cpu",
    approximate: bool = False,
    *,
    store: str | os.PathLike[str] | None = None,
    wording: WordingSource | None = None,
) -> Recommender:
    """Opens a model folder. Nothing in it is executed.

    Args:
        folder: What `fit` or `save` wrote.
        device: A PyTorch device, such as `"cuda"`.
        approximate: Search a very large catalogue by an index. It needs the `ann` extra.
        store: The server's store, whose deletions, hidden items and changes to the catalogue then hold here too.
            By default the one in `HOPLIGHT_STORE`, or else beside the folder. `"none"` reads the folder alone.
        wording: A TOML file, or its tables as dictionaries, that rewords or translates the reasons.
    """
    pipeline, metadata = read_model(Path(folder), device)
    provenance = Provenance(Path(folder).resolve(), metadata.version, find_store(Path(folder), store))
    model = Recommender(replace(pipeline, approximate=approximate), metadata, provenance, Wording.read(wording))
    catch_up(model, Reporter())
    return model


def catch_up(model: Recommender, reporter: Reporter) -> None:
    """Applies the deletions and the changes to the catalogue that the model's store has and the model lacks."""
    if model.provenance.store is not None:
        with open_store(model.provenance.store) as store:
            backlog = Backlog.read(store, model)
        for problem in backlog.apply_to(model):
            reporter.say(problem)


def learn_from_lists(model: Recommender, reporter: Reporter) -> None:
    """Gives the model each item's appeal, from the list log beside its store."""
    place = model.provenance.store
    if place is None or (log := open_list_log(place)) is None:
        return
    with open_store(place) as store, log:
        count_all(store, log)
        appeal = learned_appeal(log, model.data.catalogue.items)
    model.pipeline = replace(model.pipeline, appeal=appeal)
    if appeal is not None:
        reporter.say(f"Learned from {appeal.clicks.sum():,.0f} clicks in lists which items are passed over.")
