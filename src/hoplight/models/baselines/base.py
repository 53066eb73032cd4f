"""Models that are computed rather than trained, and that choose their open options on validation."""

from abc import abstractmethod

from hoplight.data.arrays import Bools
from hoplight.data.dataset import Dataset
from hoplight.models.contract import Model, S
from hoplight.training.run import Run

Ladder = tuple[tuple[float, ...], int]
"""An option's values in rising order, and the position to start from."""


class Baseline(Model[S]):
    @abstractmethod
    def ladders(self) -> dict[str, Ladder]:
        """The options that validation may choose, in the order to try them."""

    @abstractmethod
    def compute(self) -> None:
        """Learns from `self.data` under `self.settings`."""

    def react_to(self, option: str) -> None:
        self.compute()

    def option(self, name: str) -> float:
        """The value of an option that is open until `fit` has chosen it."""
        return float(getattr(self.settings, name))

    def fit(self, run: Run) -> None:
        ladders = {name: ladder for name, ladder in self.ladders().items() if getattr(self.settings, name) is None}
        self.settings = self.settings.model_copy(update={name: rungs[at] for name, (rungs, at) in ladders.items()})
        self.compute()
        if run.validate is None or not ladders:
            return
        best = run.validate()
        for name, (rungs, start) in ladders.items():
            at = start
            for direction in (-1, 1):
                while 0 <= at + direction < len(rungs) and not run.out_of_time:
                    self._set(name, rungs[at + direction])
                    if (score := run.validate()) <= best:
                        break
                    at, best = at + direction, score
                if at != start:
                    break
            self._set(name, rungs[at])

    def update(self, data: Dataset, fresh: Bools, run: Run) -> None:
        self.adopt(data)

    def adopt(self, data: Dataset) -> None:
        self.data = data
        self.compute()

    def _set(self, name: str, value: float) -> None:
        if value != self.option(name):
            self.settings = self.settings.model_copy(update={name: value})
            self.react_to(name)
