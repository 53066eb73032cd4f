"""Fitting: hold out the latest data, choose on it, compare with the baselines, and then learn it too."""

import os
import time
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hoplight.console import Reporter
from hoplight.data.dataset import Dataset
from hoplight.data.events import SESSION_GAP
from hoplight.data.merging import without_users
from hoplight.data.queries import Pairs
from hoplight.data.splits import Split, split
from hoplight.data.tasks import Task
from hoplight.errors import HoplightError
from hoplight.evaluation.exams import Exam, PairExam, RankingExam, exam_for
from hoplight.models.registry import MODELS, create, settings_for
from hoplight.models.settings import Settings
from hoplight.models.text import with_text_vectors
from hoplight.recommender.calibration import Calibration
from hoplight.recommender.folder import check_destination, claim, current_version, writers_turn
from hoplight.recommender.ranking import Ranker, score_pairs
from hoplight.recommender.recommender import Provenance, Recommender
from hoplight.recommender.storage import ModelMetadata, read_metadata
from hoplight.store import find_store, open_store
from hoplight.training import team
from hoplight.training.checkpoints import Checkpoints, discard_checkpoints, has_checkpoints
from hoplight.training.run import Run
from hoplight.workflows.choices import baselines_for, check_dataset, choose, seconds_of
from hoplight.workflows.drift import update_calibrated
from hoplight.workflows.load import catch_up

VALIDATION_QUERIES = {"feed": 2000, "click": 2000, "rating": 2000, "related": 2000, "next": 6000}
_NOTABLE_REPEATS = 0.1


def fit(
    data: Dataset,
    model: Settings | str | None = None,
    *,
    task: str | None = None,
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
        seed: The same seed gives the same model.
        device: A PyTorch device, such as `"cuda"`.
        time_budget: The most time to train for: seconds, or text such as `"5m"`.
        text_encoder: The name or folder of a sentence-transformers model.
        quiet: Say nothing, and skip the baselines.
        out: A folder to save the model in. Until then it holds checkpoints, and other writers of it wait.
        resume: Go on from the checkpoints in `out`.
        store: The server's store, whose deletions, hidden items and changes to the catalogue then hold in this model
            too. By default the one beside `out`, if there is one. `"none"` does without.
    """
    check_dataset(data)
    budget, reporter = seconds_of(time_budget), Reporter(quiet or not team.is_first())
    folder = Path(out) if out is not None and team.is_first() else None
    place = find_store(None if out is None else Path(out), store)
    with nullcontext() if folder is None else writers_turn(folder, reporter.say):
        if place is not None:
            data = _without_deleted_users(data, place, reporter)
        settings, chosen_task = choose(data, model, task)
        choices = settings, task, seed, text_encoder
        if team.size() > 1:
            _check_teamwork(settings, time_budget)
            team.check_same("data or settings", data.fingerprint(choices))
        checkpoints = _checkpoints(out, resume, data, choices, reporter)
        reporter.say(f"Fitting {settings.name} for `{chosen_task}`.")
        if (share := data.events.repeat_share) > _NOTABLE_REPEATS:
            reporter.say(
                f"{share:.0%} of likes return to an item that the user had before. --include-seen lets a feed do so."
            )
        data = with_encoded_text(data, text_encoder, reporter)
        if task is not None:
            settings = settings.for_task(chosen_task)
        run = Run(random_source(seed), reporter, time.monotonic() + budget, checkpoints=checkpoints)
        baselines = [] if quiet or not team.is_first() else baselines_for(data, chosen_task)
        recommender = learn(data, settings, chosen_task, run, device, baselines)
        recommender.amend(text_encoder=text_encoder, hidden=_hidden_in(folder, reporter))
        recommender.provenance = Provenance(store=place)
        catch_up(recommender, reporter)
        if folder is not None:
            recommender.save(folder)
            discard_checkpoints(folder)
            reporter.say(f"Saved the model in {out}.")
    return recommender


def _without_deleted_users(data: Dataset, place: str, reporter: Reporter) -> Dataset:
    with open_store(place) as store:
        deletions = store.deletions()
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


def _check_teamwork(settings: Settings, time_budget: float | str | None) -> None:
    if not settings.is_distributable:
        able = ", ".join(name for name, model in MODELS.items() if model.is_distributable)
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
    if team.is_first():
        check_destination(Path(out))
    if resume and not has_checkpoints(Path(out)):
        reporter.say(f"There is no checkpoint in {out}, so the fit starts from the beginning.")
    return Checkpoints(Path(out), data.fingerprint(choices, team.size()), resume, claim)


def random_source(seed: int) -> np.random.Generator:
    if seed < 0:
        raise HoplightError(f"The seed must be 0 or more, not {seed}.")
    return np.random.default_rng(seed)


def with_encoded_text(data: Dataset, encoder: str | None, reporter: Reporter) -> Dataset:
    if encoder is None:
        return data
    if not (count := (data.catalogue.texts != "").sum()):
        raise HoplightError(
            "A text encoder needs a `title` or `text` column in `items`. Add one, or leave the encoder out."
        )
    reporter.say(f"Encoding {count:,} texts with {encoder}.")
    return data.with_catalogue(replace(data.catalogue, table=with_text_vectors(data.catalogue.table, encoder)))


def learn(
    data: Dataset,
    settings: Settings,
    task: Task,
    run: Run,
    device: str = "cpu",
    baselines: list[Settings] | None = None,
) -> Recommender:
    held, exam = validation_for(data, settings, task, run.rng)
    if exam is None:
        run.reporter.say("There is too little data to hold any out, so nothing was validated.")
        return fitted(data, settings, task, None, run, device)
    recommender = fitted(held.train, settings, task, exam, run.within(0.75), device)
    rows = [_row(recommender, exam)]
    for baseline in baselines or ():
        if baseline.name != settings.name and not run.within(1.0).out_of_time:
            quiet = Run(np.random.default_rng(0), deadline=run.within(0.15).deadline)
            rows.append(_row(fitted(held.train, baseline, task, exam, quiet), exam))
    run.reporter.say(
        "On held-out data (" + ", ".join(f"{count:,} {name}" for name, count in exam.counts.items() if count) + "):"
    )
    run.reporter.show(pl.DataFrame(rows))
    calibrations = update_calibrated(recommender.ranker, recommender.metadata.calibrations, data, held.held_out, run)
    facts = replace(recommender.metadata, calibrations=calibrations, validation=rows, curve=[*map(asdict, run.curve)])
    return Recommender(recommender.ranker, facts)


def validation_for(
    data: Dataset, settings: Settings, task: Task, rng: np.random.Generator, queries: int | None = None
) -> tuple[Split, Exam | None]:
    """The part to train on, and an exam on the rest; or no exam, if either would be empty."""
    gap = getattr(settings, "session_gap", SESSION_GAP)
    held = split(data, task, int(rng.integers(2**32)), queries or VALIDATION_QUERIES[task], gap)
    exam = exam_for(task, held.train, held.test)
    return held, exam if len(exam) and held.train.events.liked.any() else None


def fitted(
    data: Dataset, settings: Settings, task: Task, exam: Exam | None, run: Run, device: str = "cpu"
) -> Recommender:
    """A model of `data` alone, with its choices made and its probabilities calibrated on `exam`."""
    model = create(settings, data, task, device)
    fallback = create(settings_for("bias" if model.pair_task == "rating" else "popular"), data, task)
    fallback.fit(Run(run.rng))
    recommender = Recommender(Ranker(model, fallback), ModelMetadata())
    model.fit(replace(run, validate=None if exam is None else lambda: exam.grade(recommender)))
    if exam is not None and model.pair_task == "click":
        recommender.metadata = replace(
            recommender.metadata, calibrations=_calibrations(recommender.ranker, exam, run.rng)
        )
    return recommender


def _calibrations(ranker: Ranker, exam: Exam, rng: np.random.Generator) -> list[dict[str, float]]:
    """Where the data has no refusals, each held-out like stands against one item drawn at random."""
    if isinstance(exam, PairExam):
        pairs, labels = exam.pairs, exam.truth.astype(np.bool_)
    else:
        assert isinstance(exam, RankingExam)
        liked = exam.relevant
        items = np.append(liked.values, rng.integers(len(ranker.model.data.catalogue), size=len(liked.values)))
        pairs = Pairs(exam.queries.as_task("click"), np.tile(liked.rows, 2), items)
        labels = np.arange(len(items)) < len(liked.values)
    scores, fell_back = ranker.score_pairs(pairs)
    own = Calibration.fitted(scores[~fell_back], labels[~fell_back])
    return [asdict(own), asdict(Calibration.fitted(score_pairs(ranker.fallback.score, pairs), labels))]


def _row(recommender: Recommender, exam: Exam) -> dict[str, Any]:
    return {"model": recommender.settings.name, **exam.mark(recommender).summary}
