"""`fit`: from a data set to a saved model."""

import os
import time
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path

from hoplight.console import Reporter
from hoplight.data.dataset import Dataset
from hoplight.data.merging import without_users
from hoplight.ensemble.settings import all_models
from hoplight.errors import HoplightError
from hoplight.features.text import with_text_vectors
from hoplight.models.base.settings import Settings
from hoplight.recommender.folder import check_destination, claim, current_version, writers_turn
from hoplight.recommender.recommender import Provenance, Recommender
from hoplight.recommender.storage import FitRecord, read_metadata
from hoplight.store import find_store, open_store
from hoplight.store.contract import Deletions
from hoplight.training import distributed
from hoplight.training.checkpoints import Checkpoints, discard_checkpoints, has_checkpoints
from hoplight.training.run import Run
from hoplight.training.sharing import is_first, json_from_first
from hoplight.workflows.choices import baselines_for, check_dataset, choose, random_source, seconds_of
from hoplight.workflows.handover import table_from_first
from hoplight.workflows.inspect import policy_lines
from hoplight.workflows.learn import learn
from hoplight.workflows.load import catch_up, learn_from_lists


def fit(
    data: Dataset,
    model: Settings | str | None = None,
    *,
    task: str | None = None,
    target: str | None = None,
    repeats: bool | None = None,
    seed: int = 0,
    device: str = "cpu",
    time_budget: float | str | None = None,
    text_encoder: str | None = None,
    quiet: bool = False,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    store: str | os.PathLike[str] | None = None,
) -> Recommender:
    """Fits a model, and compares it with the baselines on held-out data.

    Args:
        data: The tables to learn from.
        model: A model's name or settings. By default `auto`.
        task: The question to fit for. By default, what the data points to.
        target: The event to predict. By default the strongest kind that has enough rows.
        repeats: Whether a feed may hold what its user has converted on. By default it may if people do that again.
        seed: The same seed gives the same model.
        device: A PyTorch device, such as `"cuda"`.
        time_budget: The most time to train for: seconds, or text such as `"5m"`.
        text_encoder: The name or folder of a sentence-transformers model.
        quiet: Say nothing, and skip the baselines.
        out: A folder to save the model in. Until then it holds checkpoints, and other writers of it wait.
        resume: Go on from the checkpoints in `out`.
        store: The server's store, whose deletions, hidden items and changes to the catalogue then hold in this model
            too. By default, with `out`, the one in `HOPLIGHT_STORE` or else beside `out`. `"none"` does without.
    """
    check_dataset(data)
    schema = data.schema
    data = data.with_policy(target, repeats)
    budget, reporter = seconds_of(time_budget), Reporter(quiet or not distributed.is_first())
    folder = Path(out) if out is not None and distributed.is_first() else None
    place = find_store(None if out is None else Path(out), store) if is_first() else None
    with nullcontext() if folder is None else writers_turn(folder, reporter.say):
        data = _without_deleted_users(data, place, reporter)
        settings, chosen_task = choose(data, model, task)
        choices = settings, task, seed, text_encoder
        if distributed.size() > 1:
            _check_distributable(settings, time_budget)
            distributed.check_same("data or settings", data.fingerprint(choices))
        checkpoints = _checkpoints(out, resume, data, choices, reporter)
        reporter.say(f"Fitting {settings.name} for `{chosen_task}`.")
        for line in policy_lines(data.events):
            reporter.say(line)
        data = with_encoded_text(data, text_encoder, reporter)
        if task is not None:
            settings = settings.for_task(chosen_task)
        started = time.monotonic()
        run = Run(random_source(seed), reporter, started + budget, checkpoints=checkpoints)
        baselines = [] if quiet or not distributed.is_first() else baselines_for(data, chosen_task)
        recommender = learn(data, settings, chosen_task, run, device, baselines)
        seconds = (time.monotonic() - started) * distributed.size()
        limit = None if time_budget is None else budget
        recommender.amend(
            last_fit=FitRecord.of(settings, len(data.events), seed=seed, time_budget=limit, seconds=seconds)
        )
        recommender.amend(text_encoder=text_encoder, hidden=_hidden_in(folder, reporter), schema=dict(schema))
        recommender.provenance = Provenance(store=place)
        catch_up(recommender, reporter)
        learn_from_lists(recommender, reporter)
        if folder is not None:
            recommender.save(folder)
            discard_checkpoints(folder)
            reporter.say(f"Saved the model in {out}.")
    return recommender


def _deletions_in(place: str | None) -> Deletions:
    if place is None:
        return Deletions({}, {})
    with open_store(place) as store:
        return store.deletions()


def _without_deleted_users(data: Dataset, place: str | None, reporter: Reporter) -> Dataset:
    deletions = Deletions(**json_from_first(lambda: asdict(_deletions_in(place))))
    kept = without_users(data, deletions.users, deletions.sessions)
    if dropped := len(data.events) - len(kept.events):
        reporter.say(f"Dropped {dropped:,} events of deleted users.")
    return kept


def _hidden_in(folder: Path | None, reporter: Reporter) -> list[str]:
    """What the model that is to be replaced hides stays hidden."""
    hidden = [] if folder is None or current_version(folder) is None else read_metadata(folder).hidden
    if hidden:
        reporter.say(f"{len(hidden):,} items stay hidden, as in the earlier model in {folder}.")
    return hidden


def _check_distributable(settings: Settings, time_budget: float | str | None) -> None:
    if not settings.is_distributable:
        able = ", ".join(name for name, model in all_models().items() if model.is_distributable)
        raise HoplightError(
            f"{settings.name} cannot be trained by several processes. Start one, or choose from: {able}."
        )
    if time_budget is not None:
        raise HoplightError("Several processes cannot keep to one time budget. Set `epochs` instead.")


def _checkpoints(
    out: str | os.PathLike[str] | None, resume: bool, data: Dataset, choices: object, reporter: Reporter
) -> Checkpoints | None:
    if out is None:
        if resume:
            raise HoplightError("To resume a fit, give the folder that it was writing to as `out`.")
        return None
    if distributed.is_first():
        check_destination(Path(out))
    if resume and not has_checkpoints(Path(out)):
        reporter.say(f"There is no checkpoint in {out}, so the fit starts from the beginning.")
    return Checkpoints(Path(out), data.fingerprint(choices, distributed.size()), resume, claim)


def with_encoded_text(data: Dataset, encoder: str | None, reporter: Reporter) -> Dataset:
    if encoder is None:
        return data
    if not (count := (data.catalogue.texts != "").sum()):
        raise HoplightError(
            "A text encoder needs a `title` or `text` column in `items`. Add one, or leave the encoder out."
        )
    reporter.say(f"Encoding {count:,} texts with {encoder}.")
    table = table_from_first(lambda: with_text_vectors(data.catalogue.table, encoder))
    return data.with_catalogue(replace(data.catalogue, table=table))
