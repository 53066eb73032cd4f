"""Fitting a task's members in order of cost, and stopping those that are not worth their time."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hoplight.data.dataset import Dataset
from hoplight.data.tasks import FEED, TaskSpec
from hoplight.ensemble.ensemble import Ensemble
from hoplight.ensemble.members import CONTENDING, is_the_same_for_all_tasks, networks_for_feed
from hoplight.ensemble.settings import Auto
from hoplight.evaluation.evaluators import Evaluator
from hoplight.models.base.settings import Settings
from hoplight.recommender.recommender import Recommender
from hoplight.training.distributed import agreed
from hoplight.training.run import Run
from hoplight.workflows.shared_baselines import baselines_in_turns
from hoplight.workflows.validation import Entrant, fit_alone, validation_for

_SAMPLED_EVENTS = 100_000
"""On fewer, every model is near popularity, and their order says nothing."""
_LEAST_EVENTS_TO_SAMPLE = 5 * _SAMPLED_EVENTS
_EVENTS_FOR_TWO_NETWORKS = 150_000


@dataclass(frozen=True)
class Race:
    """One task's members on its held-out questions. `earlier` has those that other tasks fitted to the same events."""

    settings: Auto
    evaluator: Evaluator
    fallbacks: tuple[Ensemble, ...]
    device: str
    earlier: Sequence[Entrant] = ()
    is_main_task: bool = True

    def finishers(self, choices: list[Settings], run: Run) -> dict[str, Entrant]:
        """By their labels, the best first."""
        quick = [choice for choice in choices if choice.is_baseline]
        networks = [choice for choice in choices if not choice.is_baseline]
        is_default = self.settings.members is None
        chooses_networks = is_default and self.evaluator.task is FEED and not networks
        entrants = self._entered(quick, run.within(0.3 if chooses_networks else _cost(quick) / _cost(choices)))
        leader = max(entrants, key=lambda entrant: entrant.figure)
        if chooses_networks:
            networks = networks_for_feed(self.evaluator.train, {one.choice.name: one.figure for one in entrants})
        if networks and is_default and (borrowed := self._earlier_network_ahead_of(leader, run)):
            entrants.append(borrowed)
            networks = []
        if networks and is_default and (chooses_networks or not self.is_main_task):
            networks = self._worth_fitting(networks, leader, run)
        entrants += self._entered(networks, run)
        labelled = dict(zip(_labels(entrant.choice for entrant in entrants), entrants, strict=True))
        return dict(sorted(labelled.items(), key=lambda pair: -pair[1].figure))

    def _entered(self, choices: list[Settings], run: Run) -> list[Entrant]:
        brief = self.evaluator.briefly()
        labelled = dict(zip(_labels(choices), choices, strict=True))
        shareable = [one for one in self.earlier if is_the_same_for_all_tasks(one.choice)]
        fitted = {label: one.alone for label, choice in labelled.items() for one in shareable if one.choice == choice}
        missing = {label: choice for label, choice in labelled.items() if label not in fitted}
        fitted |= fit_each(missing, brief.train, brief.task, brief, run, self.device, self.fallbacks)
        return [self._measured(choice, fitted[label]) for label, choice in labelled.items()]

    def _measured(self, choice: Settings, alone: Recommender) -> Entrant:
        brief = self.evaluator.briefly()
        result = brief.evaluate(alone)
        return Entrant(choice, alone, result, agreed(brief.signed(result)))

    def _earlier_network_ahead_of(self, leader: Entrant, run: Run) -> Entrant | None:
        """Any network's item vectors may relate items. Sessions need their own, which learns when clicks repeat."""
        task = self.evaluator.task
        if not task.starts_from_item:
            return None
        able = [one for one in self.earlier if not one.choice.is_baseline and task.name in one.choice.tasks]
        measured = [self._measured(one.choice, one.alone) for one in able]
        best = max([leader, *measured], key=lambda entrant: entrant.figure)
        if best is leader:
            return None
        run.reporter.say(f"`{task}`: {best.choice.name} is fitted already and leads, so no other network is.")
        return best

    def _worth_fitting(self, networks: list[Settings], leader: Entrant, run: Run) -> list[Settings]:
        """On a small log all of them. Else one, which on a long log must first keep up with the leader on a sample."""
        train = self.evaluator.train
        if len(train.events) <= _EVENTS_FOR_TWO_NETWORKS or not self.evaluator.task.ranks_items:
            return networks
        # Known pairs are not sampled with users, and held-out lists cannot show what a model does for new items.
        if len(train.events) < _LEAST_EVENTS_TO_SAMPLE or len(train.pairs) or train.has_many_new_items:
            return networks[:1]
        quiet = Run(np.random.default_rng(0), deadline=run.within(0.2).deadline)
        sample = _some_users_of(train, quiet.rng)
        evaluator = validation_for(sample, self.settings, self.evaluator.task, quiet.rng).evaluator
        if evaluator is None:
            return networks[:1]
        on_sample = replace(self, evaluator=evaluator, earlier=())
        quick, *rivals = on_sample._entered([leader.choice, *networks], quiet)
        best = max(rivals, key=lambda entrant: entrant.figure)
        goes_on = best.figure >= CONTENDING * quick.figure
        figures = ", ".join(f"{one.choice.name} {one.figure:.4f}" for one in (quick, *rivals))
        verdict = f"{best.choice.name} goes on" if goes_on else "no network is fitted"
        run.reporter.say(f"`{evaluator.task}`: on a sample of the users, {figures}, so {verdict}.")
        return [best.choice] if goes_on else []


def fit_each(
    choices: Mapping[str, Settings],
    data: Dataset,
    task: TaskSpec,
    evaluator: Evaluator | None,
    run: Run,
    device: str,
    fallbacks: tuple[Ensemble, ...],
) -> dict[str, Recommender]:
    """As `fit_alone`, with the time shared by cost."""

    def fit(choice: Settings, share: float = 1.0) -> Recommender:
        return fit_alone(data, choice, task, evaluator, run.within(share), device, fallbacks)

    fitted = baselines_in_turns(choices, data, fallbacks, fit)
    left = [label for label in choices if label not in fitted]
    for place, label in enumerate(left):
        fitted[label] = fit(choices[label], choices[label].relative_cost / _cost(choices[one] for one in left[place:]))
    return {label: fitted[label] for label in choices}


def _some_users_of(data: Dataset, rng: np.random.Generator) -> Dataset:
    """Whole histories. Draws go by rows, not by users, so that the spelling of ids cannot change the sample."""
    owners = data.events.rows["owner"]
    everyone = owners.unique(maintain_order=True)
    chosen = everyone.filter(rng.random(len(everyone)) < _SAMPLED_EVENTS / len(owners))
    return data.with_events(owners.is_in(chosen.implode()).to_numpy())


def _cost(choices: Iterable[Settings]) -> float:
    return sum(choice.relative_cost for choice in choices)


def _labels(choices: Iterable[Settings]) -> list[str]:
    """A second model of one name is called `name 2`."""
    counts: Counter[str] = Counter()
    labels = []
    for choice in choices:
        counts[choice.name] += 1
        labels.append(choice.name if counts[choice.name] == 1 else f"{choice.name} {counts[choice.name]}")
    return labels
