"""Bayesian matrix factorisation with "who rated what" features, by Gibbs sampling."""

import numpy as np
from scipy.sparse import csr_array, diags_array

from hoplight.data.arrays import Arrays, Bools, Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.kernels import kernel
from hoplight.models.baselines.config import Factorisation
from hoplight.models.contract import Evidence, Model, Queries
from hoplight.models.features import ItemFeatures, side_by_side
from hoplight.models.ratings import Factors, has_ratings, rating_matrix
from hoplight.training.run import Run

_BURN_IN_SHARE = 0.2
_PRIOR_RATE = 0.5


class FactorisationModel(Model[Factorisation]):
    """`rating(u, i) = mean + b_u + b_i + p_u · q_i`, averaged over draws from the posterior.

    The prior of `[b_u, p_u]` is centred on a linear function of which items `u` rated. That of `[b_i, q_i]` is
    centred on one of who rated `i`, and of its attributes. Every penalty is sampled too, so none needs tuning.
    """

    def fit(self, run: Run) -> None:
        self._matrix = rating_matrix(self.data.events)
        settings, rng, catalogue = self.settings, run.rng, self.data.catalogue
        mean, spread = (self._matrix.data.mean(), self._matrix.data.std() or 1.0) if self._matrix.nnz else (0.0, 1.0)
        standard = self._matrix.astype(np.float64)
        standard.data = (standard.data - mean) / spread
        attributes = ItemFeatures(catalogue).nodes
        users, items = (
            _Side(standard, None, settings.dim, rng),
            _Side(standard.T.tocsr(), attributes, settings.dim, rng),
        )
        kept = np.unique(np.linspace(_BURN_IN_SHARE * settings.sweeps, settings.sweeps - 1, settings.draws).astype(int))
        precision, draws = 1.0, []
        with run.reporter.progress("Factorisation", settings.sweeps) as advance:
            for sweep in range(settings.sweeps):
                items.sample(users.vectors, precision, rng)
                expected, error = users.sample(items.vectors, precision, rng)
                precision = rng.gamma(1 + standard.nnz / 2, 1 / (1 + error / 2))
                if sweep in kept or run.out_of_time:
                    deviations = np.sqrt(precision * users.vectors.var(axis=0))
                    draws.append([part.astype(np.float32) for part in (expected, items.vectors, deviations)])
                advance(1)
                if run.out_of_time:
                    break
        user_draws, item_draws, spreads = (np.stack(parts, axis=-2) for parts in zip(*draws, strict=True))
        self._keep(user_draws, item_draws, spreads, float(mean), float(spread))

    def _keep(self, users: Floats, items: Floats, deviations: Floats, mean: float, spread: float) -> None:
        """Lays the draws side by side, so that one dot product averages them."""
        count = users.shape[1]
        user_parts = [
            np.ones(len(users)),
            users[..., 0].mean(1) * spread,
            users[..., 1:].reshape(len(users), -1) * (spread / count),
        ]
        item_parts = [
            mean + items[..., 0].mean(1) * spread,
            np.ones(len(items)),
            items[..., 1:].reshape(len(items), -1),
        ]
        scales = np.concatenate([[0, deviations[:, 0].mean()], deviations[:, 1:].ravel() / np.sqrt(count)])
        self.restore({"users": np.column_stack(user_parts), "items": np.column_stack(item_parts), "scales": scales})

    def update(self, data: Dataset, fresh: Bools, run: Run) -> None:
        self.data = data
        self.fit(run)

    def adopt(self, data: Dataset) -> None:
        self.data, state = data, self.state()
        for name, size in (("users", len(data.users) + 1), ("items", len(data.catalogue))):
            known = state[name][:-1] if name == "users" else state[name]
            state[name] = np.vstack([known, np.tile(known.mean(axis=0), (size - len(known), 1))])
        state["users"] = state["users"][:-1]
        self.restore(state)

    def can_answer(self, queries: Queries) -> Bools:
        return has_ratings(self._matrix, queries)

    def score(self, queries: Queries, candidates: Ints) -> Floats:
        return self._factors.score_queries(self._matrix, self.data.events, queries, candidates)

    def explain(self, query: Queries, items: Ints) -> list[list[Evidence]]:
        return self._factors.explain(self._matrix, self.data.events, query, items)

    def state(self) -> Arrays:
        return {"users": self._factors.users, "items": self._factors.items, "scales": self._scales}

    def restore(self, state: Arrays) -> None:
        users, items, self._scales = (
            state[name].astype(np.float32, copy=False) for name in ("users", "items", "scales")
        )
        self._matrix = rating_matrix(self.data.events)
        if len(users) == len(self.data.users):
            users = np.vstack([users, users.mean(axis=0)])
        self._factors = Factors(users, items, lambda: items * self._scales)


class _Side:
    """The users or the items: their vectors, whose first entry is the offset, and the prior over them."""

    def __init__(self, ratings: csr_array, attributes: csr_array | None, dim: int, rng: np.random.Generator) -> None:
        self._ratings, size = ratings, ratings.shape[0]
        rated = csr_array((np.ones(ratings.nnz), ratings.indices, ratings.indptr), shape=ratings.shape)
        groups = [
            csr_array(np.ones((size, 1))),
            csr_array(diags_array(np.maximum(np.diff(ratings.indptr), 1) ** -0.5) @ rated),
        ]
        groups += [] if attributes is None or not attributes.nnz else [attributes[:, np.unique(attributes.indices)]]
        self._by_feature = side_by_side(groups).T.tocsr()
        self._ends = np.cumsum([group.shape[1] for group in groups])
        self._links = np.zeros((self._ends[-1], dim + 1))
        self._link_precisions = np.full(self._links.shape, 30.0)
        self._precisions, self._centres = np.full(dim + 1, 10.0), np.zeros((size, dim + 1))
        self.vectors = rng.normal(0, 0.1, (size, dim + 1))

    def sample(self, others: Floats, precision: float, rng: np.random.Generator) -> tuple[Floats, float]:
        """Draws the vectors and then their prior.

        Gives the vectors' conditional means, and the draw's squared error.
        """
        ratings, features = self._ratings, self._by_feature
        expected, self.vectors = np.empty_like(self.vectors), rng.standard_normal(self.vectors.shape)
        error = _draw_vectors(
            ratings.indptr,
            ratings.indices,
            ratings.data,
            others,
            precision,
            self._centres,
            self._precisions,
            expected,
            self.vectors,
        )
        residuals, noise = self.vectors - self._centres, rng.standard_normal((len(self._links), self._links.shape[1]))
        _draw_links(
            features.indptr,
            features.indices,
            features.data,
            self._precisions,
            self._link_precisions,
            noise,
            self._links,
            residuals,
        )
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
    width, error = others.shape[1], 0.0
    for row in range(len(vectors)):
        design = others[columns[offsets[row] : offsets[row + 1]]]
        targets = ratings[offsets[row] : offsets[row + 1]] - design[:, 0]
        design[:, 0] = 1
        system, mean = np.diag(precisions), precisions * centres[row]
        if len(targets):
            system += precision * (design.T @ design)
            mean += precision * (targets @ design)
        factor, draw = np.linalg.cholesky(system), vectors[row]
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
            old, total = links[feature, column], precisions[column] * weight + link_precisions[feature, column]
            links[feature, column] = precisions[column] * (change[column] + weight * old) / total + noise[
                feature, column
            ] / np.sqrt(total)
            change[column] = links[feature, column] - old
        for at in range(offsets[feature], offsets[feature + 1]):
            for column in range(width):
                residuals[holders[at], column] -= values[at] * change[column]
