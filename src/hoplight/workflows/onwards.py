"""Learning new events. Until the members have learned them, they are held-out questions for a ranker."""

from dataclasses import replace

from hoplight.data.arrays import Bools
from hoplight.data.dataset import Dataset
from hoplight.data.held_out import HeldOut
from hoplight.data.tasks import FEED, TaskSpec
from hoplight.ensemble.ensemble import Ensemble, Ranker
from hoplight.evaluation.evaluators import Evaluator, evaluator_for
from hoplight.recommender.recommender import Recommender
from hoplight.training.run import Run

_LEAST_QUESTIONS = 16


def learn_onwards(model: Recommender, data: Dataset, fresh: Bools, run: Run) -> None:
    """`Recommender.learn`, and a feed's ranker trains on too."""
    model.learn(data, fresh, run, _ranker_after(model.pipeline.ensemble_for(FEED), data, fresh, run.within(0.2)))


def asking_about(task: TaskSpec, data: Dataset, chosen: Bools, train: Dataset) -> Evaluator:
    """The questions that some events of `data` pose to a model of `train`."""
    events = data.events
    if task.split.cuts_sessions:
        events = replace(events, rows=events.rows.with_columns(session=events.session_numbers()))
    is_asked = chosen & (task.split.units(events) >= 0)
    return evaluator_for(task, train, HeldOut.of_events(events, is_asked, data.users, data.catalogue.items)).briefly()


def _ranker_after(ensemble: Ensemble, data: Dataset, fresh: Bools, run: Run) -> Ranker | None:
    if ensemble.ranker is None or ensemble.task is not FEED:
        return None
    known = ensemble.data
    # The features of an event that comes late would look into its future.
    is_later = data.events.times >= known.events.end if known.events.policy.timing.is_shared else True
    evaluator = asking_about(ensemble.task, data, fresh & is_later, known)
    if len(evaluator) < _LEAST_QUESTIONS:
        return None
    from hoplight.ensemble.onwards import trained_onwards  # Other updates of baselines do without PyTorch.

    batches = list(evaluator.examples(run.rng).batches(ensemble, ensemble.ranker.input_names, run))
    return trained_onwards(ensemble.ranker, batches, run) if batches else None
