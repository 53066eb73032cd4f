"""The baselines for sessions."""

import numpy as np
from scipy.sparse import csr_array, eye_array

from hoplight.data.arrays import Floats
from hoplight.data.ragged import Ragged
from hoplight.models.baselines.config import Rules, SessionPopular
from hoplight.models.baselines.itemknn import NeighbourModel, keep_largest
from hoplight.models.contract import Evidence


class SessionPopularModel(NeighbourModel[SessionPopular]):
    """`similarity(j, c)` is 1 for the same item and else 0, so the session's own items lead and popularity follows."""

    def compute(self) -> None:
        self._similar = csr_array(eye_array(len(self.data.catalogue), dtype=np.float32))

    def evidence(self, source: int, item: int, weight: float) -> Evidence:
        return Evidence(source, weight, link="a return to")


class RulesModel(NeighbourModel[Rules]):
    """`similarity(j, c) = Σ 1 / distance` over the times that `c` followed `j`, as a share of `j`'s total."""

    def compute(self) -> None:
        events, size = self.data.events, len(self.data.catalogue)
        rows = events.likes if self.task == "feed" else events.session_rows()
        self._similar = sequence_rules(
            Ragged(rows.offsets, events.ints("item")[rows.values]), size, self.settings.reach
        )
        keep_largest(self._similar, self.settings.neighbours)

    def evidence(self, source: int, item: int, weight: float) -> Evidence:
        return Evidence(source, weight, link="often follows")


def sequence_rules(sequences: Ragged, size: int, reach: int, weights: Floats | None = None) -> csr_array:
    """Items by items.

    `weights` lies beside the sequences' values. A row's total is damped, so that rare rules say less.
    """
    rules: csr_array = csr_array((size, size)).astype(np.float32)
    ages = sequences.ages
    for distance in range(1, reach + 1):
        places = np.flatnonzero(ages >= distance)
        strengths = (np.ones(len(places)) if weights is None else weights[places]) / distance
        steps = sequences.values[places], sequences.values[places + distance]
        rules = rules + csr_array((strengths.astype(np.float32), steps), shape=(size, size))
    rules.data /= np.repeat(rules.sum(axis=1) + 1, np.diff(rules.indptr))
    return rules
