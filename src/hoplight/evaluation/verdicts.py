"""What the differences between models amount to, in plain sentences."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from hoplight.data.metrics import LOWER_IS_BETTER
from hoplight.evaluation.resampling import Interval

_MEANINGS = {
    "ndcg": "{metric} is 1 if every list starts with what people really chose next, and 0 if no list holds any of it.",
    "auc": "auc is the chance that an item that was clicked ranks above one that was not. Guessing gives 0.5.",
    "rmse": "rmse is about how far a predicted rating lies from the real one, so lower is better.",
}
# A shuffle that moves less of the graph than this leaves a model most of what it could learn from it.
_LEAST_MOVED = 0.25


@dataclass(frozen=True)
class Standings:
    """The models' headline figures.

    Attributes:
        values: Each model's figure, best first.
        differences: Each model's figure less each other's. The intervals hold together.
        reference: The best baseline.
        asked: The models that the user named.
        hit_rate: The share of the best model's lists that hold something relevant, where there are lists.
    """

    metric: str
    values: Mapping[str, float]
    differences: Mapping[tuple[str, str], Interval]
    reference: str
    asked: Sequence[str]
    hit_rate: float | None = None

    @property
    def best(self) -> str:
        return next(iter(self.values))

    @property
    def tied(self) -> list[str]:
        """The models that the test cannot tell apart from the best."""
        return [name for name in list(self.values)[1:] if not self.differences[self.best, name].sign]

    def verdicts(self) -> list[str]:
        """Which model to use, how each one that was asked about fares, and what the figure means."""
        return [self._advice(), *self._contests(), self._meaning()]

    def _advice(self) -> str:
        best, *others = self.values
        figure = f"{self.values[best]:.4f}"
        if not others:
            return f"{best} has {self.metric} {figure}, with no other model to compare it with."
        leads = f"{best} has the best {self.metric}, {figure}"
        beaten = [name for name in others if name not in self.tied]
        if not beaten:
            return (
                f"This test finds no winner. {leads}, but cannot be told apart from {_listed(others, 'or')}. "
                "Use the simplest of them, or test on more data."
            )
        advice = f"Use {best}. It has the best {self.metric}, {figure}, and beats {_listed(beaten, 'and')}."
        if self.tied:
            advice += f" It cannot be told apart from {_listed(self.tied, 'or')}, which may do as well."
        return advice

    def _contests(self) -> Iterator[str]:
        """Each model that was asked about meets the best baseline, and the best model."""
        names = list(self.values)
        roles = dict.fromkeys(names[1:2], "the runner-up")
        roles |= {self.best: "the best model"}
        if self.reference != self.best:
            roles[self.reference] = "the best baseline"
        met: set[frozenset[str]] = set()
        for name in (name for name in names if name in self.asked):
            rivals = [other for other in (self.reference, self.best) if other != name] or names[1:2]
            for other in rivals:
                if (pair := frozenset((name, other))) not in met:
                    met.add(pair)
                    difference = self.differences[name, other]
                    verbs = {1: "beats", 0: "cannot be told apart from", -1: "is worse than"}
                    figures = _figures(self.metric, self.values[name], difference)
                    yield f"{name} {verbs[_direction(self.metric, difference)]} {roles[other]}, {other}: {figures}."

    def _meaning(self) -> str:
        meaning = _MEANINGS[self.metric.partition("@")[0]].format(metric=self.metric)
        if self.hit_rate is None:
            return meaning
        return f"{meaning} With {self.best}, {self.hit_rate:.0%} of the lists held some."


def graph_answer(name: str, metric: str, value: float, gain: Interval, moved: float, is_unchanged: bool) -> str:
    """Whether the graph helps a model.

    Args:
        name: The model.
        metric: The headline metric.
        value: Its figure with the real graph.
        gain: That figure, less the one with a shuffled graph.
        moved: The share of the triples that shuffling moved.
        is_unchanged: Whether the model gave the very same answers with both graphs.
    """
    direction = _direction(metric, gain)
    if moved < _LEAST_MOVED and not direction:
        return f"This check cannot tell, for {name}: shuffling moved only {moved:.0%} of the graph's triples."
    if is_unchanged:
        return (
            f"This check cannot tell: {name} gives the very same answers with the graph shuffled, so it makes no use "
            "of it. Check a model that does, such as content or ripplenet."
        )
    figures = _figures(metric, value, gain)
    if gain.low is None:
        return f"The test set cannot tell, for {name}: {figures}."
    openings = {
        1: f"Yes, {name} does better",
        0: f"Not measurably. {name} does about as well",
        -1: f"No, {name} does worse",
    }
    return f"{openings[direction]} with your graph {'than' if direction else 'as'} with a shuffled one: {figures}."


def _direction(metric: str, difference: Interval) -> int:
    """1 for clearly better, -1 for clearly worse, else 0."""
    return -difference.sign if metric in LOWER_IS_BETTER else difference.sign


def _figures(metric: str, value: float, difference: Interval) -> str:
    gap, low, high = difference
    assert gap is not None
    spread = "too few cases for an interval" if low is None else f"95% interval {low:+.4f} to {high:+.4f}"
    return f"{metric} {value:.4f} against {value - gap:.4f} ({gap:+.4f}, {spread})"


def _listed(names: Sequence[str], conjunction: str) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} {conjunction} {names[-1]}"
