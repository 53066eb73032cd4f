"""Learning new events. Until the members have learned them, they are held-out questions for a ranker."""

from dataclasses import replace

from hoplight.data.arrays import Bools
from hoplight.data.dataset import Dataset
from hoplight.data.held_out import HeldOut
from hoplight.data.tasks import TaskSpec
from hoplight.ensemble.ensemble import Ensemble, Ranker
from hoplight.evaluation.evaluators import Evaluator, evaluator_for
from hoplight.recommender.recommender import Recommender
from hoplight.training.run import Run

_LEAST_QUESTIONS = 16
_RANKERS_SHARE = 0.2
"""Of a time budget."""


def learn_onwards(model: Recommender, data: Dataset, fresh: Bools, run: Run) -> None:
    """`Recommender.learn`, and the rankers train on too."""
    for_rankers = run.within(_RANKERS_SHARE)
    rankers = [_ranker_after(one, data, fresh, for_rankers) for one in model.pipeline.ensembles]
    model.learn(data, fresh, run, rankers)


def asking_about(task: TaskSpec, data: Dataset, chosen: Bools, train: Dataset) -> Evaluator:
    """The questions that some events of `data` pose to a model of `train`."""
    events = data.events
    if task.split.cuts_sessions:
        events = replace(events, rows=events.rows.with_columns(session=events.session_numbers()))
    is_asked = chosen & (task.split.units(events) >= 0)
    return evaluator_for(task, train, HeldOut.of_events(events, is_asked, data.users, data.catalogue.items)).briefly()


def _ranker_after(ensemble: Ensemble, data: Dataset, fresh: Bools, run: Run) -> Ranker | None:
    known = ensemble.data
    # A ranker of known pairs has nothing to learn from events.
    if ensemble.ranker is None or ensemble.task.split.uses_pairs(known):
        return None
    # The features of an event that comes late would look into its future.
    is_later = data.events.times >= known.events.end if known.events.policy.timing.is_shared else True
    evaluator = asking_about(ensemble.task, data, fresh & is_later, known)
    if len(evaluator) < _LEAST_QUESTIONS:
        return None
    from hoplight.ensemble.onwards import trained_onwards  # Other updates of baselines do without PyTorch.

    return trained_onwards(ensemble, evaluator.examples(run.rng), run)
