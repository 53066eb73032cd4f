"""GF-CF, a filter on the graph of who liked what."""

import numpy as np
from scipy.sparse import csr_array, diags_array

from hoplight.data.appending import padded
from hoplight.data.arrays import Arrays, Floats, Ints
from hoplight.features.cooccurrence import interaction_matrix
from hoplight.models.baselines.base import Grid
from hoplight.models.baselines.config import GFCF
from hoplight.models.baselines.history import HistoryModel
from hoplight.nn.decomposition import leading_axes
from hoplight.nn.gram import GramMatrix
from hoplight.nn.matrices import dense_profile_dots
from hoplight.training.run import Run

_RANKS = (8, 16, 32, 64, 128, 256, 512)


class GFCFModel(HistoryModel[GFCF]):
    """For likes `X` (`U × I`), with row sums `D_u` and column sums `D_i`, whose diagonal is `d`:

    N = D_u^-½ X D_i^-½                      U × I, sparse
    V = N's `rank` leading right axes        I × rank
    F = NᵀN + low_pass · D_i^-½ V Vᵀ D_i^½   I × I, never formed
    similarity(j, c) = F[j, c] · (d_c / d_j) ** degree_power
    """

    _axes: Floats
    _degrees: Floats
    _gram: GramMatrix

    def grids(self) -> dict[str, Grid]:
        most = min(self.data.events.owner_count, int(self.has_signal().sum())) // 4
        ranks = tuple(rank for rank in _RANKS if rank <= max(most, _RANKS[0]))
        return super().grids() | {
            "rank": (ranks, len(ranks) - 1),
            "low_pass": ((0.0, 0.1, 0.3, 1.0, 3.0), 2),
            "degree_power": ((-0.4, -0.2, 0.0, 0.2, 0.4), 2),
        }

    def react_to(self, option: str) -> None:
        """The search starts at the highest rank, whose axes include those of every lower one."""

    def fit(self, run: Run) -> None:
        super().fit(run)
        self._axes = np.ascontiguousarray(self._axes[:, : self._rank])

    def take_items(self) -> None:
        size = len(self.data.catalogue)
        self._gram = self._gram.with_items(size)
        self._degrees = padded(self._degrees, size, 1)
        self._axes = padded(self._axes, size)

    def compute(self) -> None:
        normalised = self._normalise()
        if not self._rank:
            self._axes = np.zeros((normalised.shape[1], 0), np.float32)
            return
        self._axes = leading_axes(normalised, self._rank)

    def similarity(self, weights: csr_array, candidates: Ints) -> Floats:
        is_everything = candidates is self.data.catalogue.everything
        power = self.option("degree_power")
        scores = self._gram.sums_at(self._over_degrees(weights, power), candidates)
        degrees = self._degrees if is_everything else self._degrees[candidates]
        if self._rank:
            axes = self._axes[:, : self._rank]
            sources = self._over_degrees(weights, power + 0.5)
            smoothed = dense_profile_dots(sources, axes, None if is_everything else candidates)
            smoothed *= self.option("low_pass") * np.sqrt(degrees)
            scores += smoothed
        if power:
            scores *= degrees**power
        return scores

    def state(self) -> Arrays:
        return {"axes": self._axes, "degrees": self._degrees, **self._gram.state()}

    def restore(self, state: Arrays) -> None:
        self._axes = state["axes"]
        if "degrees" in state:
            self._degrees = state["degrees"]
            self._gram = GramMatrix.restored(state)
        else:
            self._normalise()

    @property
    def _rank(self) -> int:
        """The axes in use."""
        return int(self.option("rank")) if self.option("low_pass") else 0

    def _normalise(self) -> csr_array:
        likes = interaction_matrix(self.data.events, self.task)
        self._degrees = _or_one(likes.sum(axis=0))
        by_owner = diags_array(_or_one(likes.sum(axis=1)) ** -0.5)
        normalised = csr_array(by_owner @ likes @ diags_array(self._degrees**-0.5))
        self._gram = GramMatrix.of(normalised)
        return normalised

    def _over_degrees(self, weights: csr_array, power: float) -> csr_array:
        values = weights.data / self._degrees[weights.indices] ** power
        return csr_array((values, weights.indices, weights.indptr), shape=weights.shape)


def _or_one(sums: Floats) -> Floats:
    return np.where(sums > 0, sums, 1).astype(np.float32)
