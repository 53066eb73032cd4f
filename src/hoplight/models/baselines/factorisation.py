"""Bayesian matrix factorisation with "who rated what" features, by Gibbs sampling."""

import copy
from functools import partial
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from hoplight.data.arrays import Arrays, Bools, Floats, Ints
from hoplight.data.blocks import blockwise
from hoplight.data.dataset import Dataset
from hoplight.data.queries import QueryBatch
from hoplight.features.evidence import Evidence
from hoplight.features.item_content import ItemContent
from hoplight.models.base.model import Model
from hoplight.models.base.ratings import Factors, has_ratings, rating_matrix
from hoplight.models.baselines.config import Factorisation
from hoplight.models.baselines.gibbs import GibbsFactors
from hoplight.nn.matrices import widened
from hoplight.nn.neighbours import transposed
from hoplight.training.run import Run

_BURN_IN_SHARE = 0.2


class FactorisationModel(Model[Factorisation]):
    """`rating(u, i) = mean + b_u + b_i + p_u · q_i`, averaged over draws from the posterior.

    The prior of `[b_u, p_u]` is centred on a linear function of which items `u` rated. That of `[b_i, q_i]` is
    centred on one of who rated `i`, and of its attributes. Every penalty is sampled too, so none needs tuning.
    """

    def fit(self, run: Run) -> None:
        self._matrix = rating_matrix(self.data.events)
        settings = self.settings
        rng = run.rng
        catalogue = self.data.catalogue
        mean, spread = (self._matrix.data.mean(), self._matrix.data.std() or 1.0) if self._matrix.nnz else (0.0, 1.0)
        by_user, by_item = (_standardised(one, mean, spread) for one in (self._matrix, transposed(self._matrix)))
        attributes = ItemContent(catalogue).nodes
        users = GibbsFactors(by_user, by_item, None, settings.dim, rng)
        items = GibbsFactors(by_item, by_user, attributes, settings.dim, rng)
        kept = np.unique(np.linspace(_BURN_IN_SHARE * settings.sweeps, settings.sweeps - 1, settings.draws).astype(int))
        precision = 1.0
        draws = []
        with run.reporter.progress("Factorisation", settings.sweeps) as advance:
            for sweep in range(settings.sweeps):
                items.sample(users.vectors, precision, rng)
                expected, error = users.sample(items.vectors, precision, rng)
                precision = rng.gamma(1 + by_user.nnz / 2, 1 / (1 + error / 2))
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

    def reindex(self, data: Dataset) -> None:
        self.data = data
        # `restore` adds the last user, who is the average one, again.
        users = _filled_with_mean(self._factors.users[:-1], len(data.users))
        items = _filled_with_mean(self._factors.items, len(data.catalogue))
        self.restore({"users": users, "items": items, "scales": self._scales})

    def with_items(self, data: Dataset) -> Self:
        """An added item is the average one, as after `reindex`."""
        grown = copy.copy(self)
        grown.data = data
        grown._matrix = widened(self._matrix, (self._matrix.shape[0], len(data.catalogue)))
        items = self._factors.items
        ends_with_added_item = self.data.catalogue.indexed is not None
        average = items[-1] if ends_with_added_item else items.mean(axis=0)
        grown._factors = self._factors.with_items(len(data.catalogue), average)
        return grown

    def can_answer(self, queries: QueryBatch) -> Bools:
        return has_ratings(self._matrix, queries)

    def score(self, queries: QueryBatch, candidates: Ints) -> Floats:
        return self._factors.score_queries(self._matrix, self.data.events, queries, candidates)

    def explain(self, query: QueryBatch, items: Ints) -> list[list[Evidence]]:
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
        self._factors = Factors(users, items, partial(np.multiply, self._scales))


def _standardised(ratings: csr_array, mean: float, spread: float) -> csr_array:
    values = blockwise(lambda some: (some.astype(np.float64) - mean) / spread, ratings.data)
    return csr_array((values, ratings.indices, ratings.indptr), shape=ratings.shape)


def _filled_with_mean(vectors: Floats, size: int) -> Floats:
    return np.vstack([vectors, np.tile(vectors.mean(axis=0), (size - len(vectors), 1))])
