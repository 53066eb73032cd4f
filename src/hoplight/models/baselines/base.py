"""Models that are computed rather than trained, and that choose their open options on validation."""

from abc import abstractmethod

import numpy as np

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.ragged import Ragged
from hoplight.models.base.model import Model, S
from hoplight.nn.top_k import select
from hoplight.training.run import Run

Grid = tuple[tuple[float, ...], int]
"""An option's values in rising order, and the position to start from."""


class Baseline(Model[S]):
    _leaders: tuple[Floats, Ints] | None = None

    @abstractmethod
    def grids(self) -> dict[str, Grid]:
        """The options that validation may choose, in the order to try them."""

    @abstractmethod
    def compute(self) -> None:
        """Learns from `self.data` under `self.settings`."""

    def react_to(self, option: str) -> None:
        """Brings what was computed up to date with a new value of this option."""
        self.compute()

    def option(self, name: str) -> float:
        """The value of an option that is open until `fit` has chosen it."""
        return float(getattr(self.settings, name))

    def leaders(self, scores: Floats, count: int, query_count: int) -> Ragged:
        """For each query, the `count` items with the highest of these scores, which are the same for all."""
        cached = self._leaders
        if cached is None or cached[0] is not scores or len(cached[1]) < count:
            everything = self.data.catalogue.everything
            best, _ = select(scores[everything], everything, Ragged.empty(1), everything.size, count)
            cached = self._leaders = scores, best[0]
        return Ragged.from_rectangle(np.tile(cached[1][:count], (query_count, 1)))

    def fit(self, run: Run) -> None:
        grids = {name: grid for name, grid in self.grids().items() if getattr(self.settings, name) is None}
        self.settings = self.settings.model_copy(update={name: values[at] for name, (values, at) in grids.items()})
        self.compute()
        if run.validate is None or not grids:
            return
        best = run.validate()
        for name, (values, start) in grids.items():
            at = start
            for direction in (-1, 1):
                while 0 <= at + direction < len(values) and not run.out_of_time:
                    self._set(name, values[at + direction])
                    if (score := run.validate()) <= best:
                        break
                    at = at + direction
                    best = score
                if at != start:
                    break
            self._set(name, values[at])

    def update(self, data: Dataset, fresh: Bools, run: Run) -> None:
        self.reindex(data)

    def reindex(self, data: Dataset) -> None:
        has_same_events = data.events.rows is self.data.events.rows
        self.data = data
        if has_same_events:
            self.take_items()
        else:
            self.compute()

    def take_items(self) -> None:
        """Follows a catalogue that has grown or changed, while the events have not."""
        self.compute()

    def _set(self, name: str, value: float) -> None:
        if value != self.option(name):
            self.settings = self.settings.model_copy(update={name: value})
            self.react_to(name)
