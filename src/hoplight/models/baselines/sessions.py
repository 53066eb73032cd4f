"""The baselines for sessions."""

import numpy as np
from scipy.sparse import csr_array, eye_array

from hoplight.features.evidence import Evidence
from hoplight.models.baselines.config import Rules, SessionPopular
from hoplight.models.baselines.itemknn import NeighbourModel
from hoplight.nn.neighbours import sequence_rules


class SessionPopularModel(NeighbourModel[SessionPopular]):
    """`similarity(j, c)` is 1 for the same item and else 0, so the session's own items lead and popularity follows."""

    def compute(self) -> None:
        self._similar = csr_array(eye_array(len(self.data.catalogue), dtype=np.float32))

    def take_items(self) -> None:
        self.compute()

    def evidence(self, source: int, item: int, weight: float) -> Evidence:
        return Evidence(source, weight, key="viewed")


class RulesModel(NeighbourModel[Rules]):
    """`similarity(j, c) = Σ 1 / distance` over the times that `c` followed `j`, as a share of `j`'s total."""

    def compute(self) -> None:
        events = self.data.events
        size = len(self.data.catalogue)
        sequences = events.histories if self.task.starts_from_user else events.items_of(events.session_rows())
        self._similar = sequence_rules(sequences, size, self.settings.reach, self.settings.neighbours)

    def evidence(self, source: int, item: int, weight: float) -> Evidence:
        return Evidence(source, weight, key="follows")
