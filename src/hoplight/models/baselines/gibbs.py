"""The Gibbs sampler behind the factorisation baseline."""

import numpy as np
from scipy.sparse import csr_array

from hoplight.data.arrays import Floats, Ints
from hoplight.data.blocks import gathered
from hoplight.data.kernels import as_ints, kernel

_PRIOR_RATE = 0.5


class GibbsFactors:
    """The users or the items: their vectors, whose first entry is the offset, and the prior over them."""

    def __init__(
        self,
        ratings: csr_array,
        transposed: csr_array,
        attributes: csr_array | None,
        dim: int,
        rng: np.random.Generator,
    ) -> None:
        self._ratings = ratings
        size = ratings.shape[0]
        shares = (np.maximum(np.diff(ratings.indptr), 1) ** -0.5).astype(np.float32)
        # Each group of the prior's features has a row for each feature, with those who hold it.
        self._groups: list[tuple[Ints, Ints, Floats]] = [
            (np.array([0, size]), np.arange(size), np.ones(size, np.float32)),
            (transposed.indptr, transposed.indices, gathered(shares, transposed.indices)),
        ]
        if attributes is not None and attributes.nnz:
            held = attributes[:, np.unique(attributes.indices)].T.tocsr()
            self._groups.append((as_ints(held.indptr), as_ints(held.indices), held.data.astype(np.float32)))
        self._ends = np.cumsum([len(offsets) - 1 for offsets, _, _ in self._groups])
        self._links = np.zeros((self._ends[-1], dim + 1))
        self._link_precisions = np.full(self._links.shape, 30.0)
        self._precisions: Floats = np.full(dim + 1, 10.0)
        self._centres = np.zeros((size, dim + 1))
        self.vectors = rng.normal(0, 0.1, (size, dim + 1))

    def sample(self, others: Floats, precision: float, rng: np.random.Generator) -> tuple[Floats, float]:
        """Draws the vectors and then their prior.

        Gives the vectors' conditional means, and the draw's squared error.
        """
        ratings = self._ratings
        expected = np.empty_like(self.vectors)
        self.vectors = rng.standard_normal(self.vectors.shape)
        rated = (ratings.indptr, ratings.indices, ratings.data)
        prior = (self._centres, self._precisions)
        error = _draw_vectors(*rated, others, precision, *prior, expected, self.vectors)
        residuals = self.vectors - self._centres
        noise = np.asarray(rng.standard_normal(self._links.shape))
        for group, own in zip(self._groups, map(slice, [0, *self._ends], self._ends), strict=True):
            _draw_links(*group, self._precisions, self._link_precisions[own], noise[own], self._links[own], residuals)
        self._centres = self.vectors - residuals
        self._precisions = _draw_precisions(residuals, rng)
        for start, end in zip(self._ends, self._ends[1:], strict=False):
            self._link_precisions[start:end] = _draw_precisions(self._links[start:end], rng)
        return expected, error


def _draw_precisions(values: Floats, rng: np.random.Generator) -> Floats:
    return np.asarray(rng.gamma(1 + len(values) / 2, 1 / (_PRIOR_RATE + (values**2).sum(axis=0) / 2)))


@kernel
def _draw_vectors(
    offsets: Ints, columns: Ints, ratings: Floats, others: Floats, precision: float,
    centres: Floats, precisions: Floats, expected: Floats, vectors: Floats,
) -> float:  # fmt: skip
    """One Bayesian linear regression for each row.

    `vectors` brings standard normal noise, and leaves with the draws.
    """
    width = others.shape[1]
    error = 0.0
    for row in range(len(vectors)):
        design = others[columns[offsets[row] : offsets[row + 1]]]
        targets = ratings[offsets[row] : offsets[row + 1]] - design[:, 0]
        design[:, 0] = 1
        system = np.diag(precisions)
        mean = precisions * centres[row]
        if len(targets):
            system += precision * (design.T @ design)
            mean += precision * (targets @ design)
        factor = np.linalg.cholesky(system)
        draw = vectors[row]
        for at in range(width):
            for before in range(at):
                mean[at] -= factor[at, before] * mean[before]
            mean[at] /= factor[at, at]
            draw[at] += mean[at]
        for at in range(width - 1, -1, -1):
            for after in range(at + 1, width):
                mean[at] -= factor[after, at] * mean[after]
                draw[at] -= factor[after, at] * draw[after]
            mean[at] /= factor[at, at]
            draw[at] /= factor[at, at]
        expected[row] = mean
        if len(targets):
            error += ((targets - design @ draw) ** 2).sum()
    return error


@kernel
def _draw_links(
    offsets: Ints, holders: Ints, values: Floats, precisions: Floats, link_precisions: Floats,
    noise: Floats, links: Floats, residuals: Floats,
) -> None:  # fmt: skip
    """Draws each feature's weights in turn, and keeps the residuals up to date."""
    width = links.shape[1]
    change = np.zeros(width)
    for feature in range(len(links)):
        change[:] = 0
        weight = 0.0
        for at in range(offsets[feature], offsets[feature + 1]):
            weight += values[at] ** 2
            for column in range(width):
                change[column] += values[at] * residuals[holders[at], column]
        for column in range(width):
            old = links[feature, column]
            total = precisions[column] * weight + link_precisions[feature, column]
            mean = precisions[column] * (change[column] + weight * old) / total
            links[feature, column] = mean + noise[feature, column] / np.sqrt(total)
            change[column] = links[feature, column] - old
        for at in range(offsets[feature], offsets[feature + 1]):
            for column in range(width):
                residuals[holders[at], column] -= values[at] * change[column]
