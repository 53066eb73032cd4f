"""GLocal-K under the model contract."""

import math
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Self

import numpy as np
import polars as pl
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from hoplight.data.arrays import Arrays, Bools, Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.queries import QueryBatch
from hoplight.features.evidence import Evidence
from hoplight.models.base.neural import NeuralModel
from hoplight.models.base.ratings import Factors, has_ratings, rating_matrix, ratings_of, rows_with_request_ratings
from hoplight.models.glocalk.config import GLocalK
from hoplight.models.glocalk.residuals import ResidualKernel, co_rating
from hoplight.models.glocalk.sides import Side
from hoplight.nn.matrices import widened
from hoplight.training.loop import Stage, in_batches, on_change, train
from hoplight.training.optimisers import LBFGS, Adam, Optimiser
from hoplight.training.run import Run

_PASSES_PER_EPOCH = 4
_STEPS_PER_PASS = 8
_LEAST_UPDATE_PASSES = 2
_NOTICEABLE_GAIN = 0.0003
_AVERAGING = 2.0
_NOISE_SHARE = 0.6
_RESIDUAL_WEIGHTS = (0.0, 0.5, 0.75, 1.0, 1.25)
_USUAL_RESIDUAL_WEIGHT = 0.75
_LOCALITIES = (0.0, 1.5, 3.0, 4.5)
_USUAL_LOCALITY = 1.5
_SPARSE_PARTS = ("data", "indices", "indptr")
_ITEM_SIDE, _USER_SIDE = range(2)
_WEIGHTS_BY_ROW = ("row_kernels", "pooled")
_WEIGHTS_BY_COLUMN = (
    "encoder.weights",
    "encoder.row_positions",
    "decoder.weights",
    "decoder.row_positions",
    "decoder.bias",
)


class Twins(nn.Module):
    """The network over items' rows, perhaps its twin over users' rows, and the twin's share of each prediction."""

    def __init__(self, sides: Sequence[Side]) -> None:
        super().__init__()
        self.sides = nn.ModuleList(side.network for side in sides)
        self.twin_share = nn.Buffer(torch.zeros(()))


class GLocalKModel(NeuralModel[GLocalK, Twins]):
    def build(self) -> Twins:
        self._matrix = rating_matrix(self.data.events)
        self._users, self._items = _orders(self.data, self.settings.order)
        self._user_places = np.argsort(self._users)
        self._item_places = np.argsort(self._items)
        by_user = self._matrix[self._users][:, self._items].sorted_indices()
        self.sides = [Side(self.settings, by_user.T.tocsr())]
        if self.settings.twin:
            self.sides.append(Side(self.settings, by_user))
        for side in self.sides:
            on_change(side.network, self.forget)
        self._co_rating: csr_array | None = None
        return Twins(self.sides)

    @property
    def co_rating(self) -> csr_array:
        if self._co_rating is None:
            # In the matrix's order, so that the spelling of ids breaks no tie.
            cosines = co_rating(self.sides[_ITEM_SIDE].matrix.T.tocsr())
            self._co_rating = cosines[self._item_places][:, self._item_places]
        return self._co_rating

    def state(self) -> Arrays:
        parts = _SPARSE_PARTS if self.settings.residual_weight else ()
        return super().state() | {f"co_rating.{part}": getattr(self.co_rating, part) for part in parts}

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        if self.settings.residual_weight:
            parts = tuple(state[f"co_rating.{part}"] for part in _SPARSE_PARTS)
            self._co_rating = csr_array(parts, shape=(len(self._items), len(self._items)))

    def origins(self, earlier: Dataset) -> Mapping[str, Ints]:
        earlier_users, earlier_items = _orders(earlier, self.settings.order)
        users = _earlier_places(earlier_users, self._users)
        items = _earlier_places(earlier_items, self._items)
        origins: dict[str, Ints] = {}
        for number, (rows, columns) in enumerate([(items, users), (users, items)]):
            origins |= {f"sides.{number}.{name}": rows for name in _WEIGHTS_BY_ROW}
            origins |= {f"sides.{number}.{name}": columns for name in _WEIGHTS_BY_COLUMN}
        return origins

    def with_items(self, data: Dataset) -> Self:
        """The networks keep their size. An added item has no ratings, so all that it needs is a vector."""
        count = len(data.catalogue)
        grown = self.successor(data)
        grown._matrix = widened(self._matrix, (self._matrix.shape[0], count))
        for number, side in enumerate(self.sides):
            weights, factors = self.cached(self._weights_and_factors, number)
            unrated = side.unrated_column() if number == _USER_SIDE else side.unrated_row(weights)
            grown.remember(grown._weights_and_factors, (weights, factors.with_items(count, unrated)), number)
        if self.settings.residual_weight:
            kernel = self.cached(self._residual_kernel, self._leading_side)
            grown.remember(grown._residual_kernel, kernel.with_items(count), self._leading_side)
        return grown

    def learn(self, run: Run, fresh: Bools | None) -> None:
        settings = self.settings
        names = ("GLocal-K", "GLocal-K's twin")
        if fresh is not None:
            if not self._matrix.nnz or not fresh.any():
                return
            for number, side in enumerate(self.sides):
                share = run.within(1 / (len(self.sides) - number))
                if run.is_end_of_fit or settings.optimiser == "lbfgs":
                    self._train(side, f"{names[number]} update", max(2, self.epochs_kept // 3), None, share)
                else:
                    self._train_under_fixed_kernels(side, f"{names[number]} update", float(fresh.mean()), share)
            return
        epochs = []
        for number, side in enumerate(self.sides):
            self._blend(1.0 if number == _USER_SIDE else 0.0)
            share = run.within(1 / (len(self.sides) - number))
            most = settings.epochs if run.validate or settings.optimiser == "lbfgs" else min(settings.epochs, 10)
            epochs.append(self._train(side, names[number], most, settings.patience, share))
            if settings.fine_tuning_epochs and not share.out_of_time:
                epochs[-1] += self._fine_tune(side, f"{names[number]}, global kernel", share)
        self.epochs_kept = round(np.mean(epochs))
        if settings.twin:
            run.choose([tenths / 10 for tenths in range(11)], self._blend, 0.5)
        self._choose_residual_kernel(run)

    def _choose_residual_kernel(self, run: Run) -> None:
        given = self.settings
        if given.residual_weight is None:
            self._set("residual_weight", _USUAL_RESIDUAL_WEIGHT)
        if given.locality is None and self.settings.residual_weight:
            run.choose(_LOCALITIES, partial(self._set, "locality"), _USUAL_LOCALITY)
        if given.residual_weight is None:
            run.choose(_RESIDUAL_WEIGHTS, partial(self._set, "residual_weight"), _USUAL_RESIDUAL_WEIGHT)

    def _set(self, setting: str, value: float) -> None:
        self.settings = self.settings.model_copy(update={setting: value})

    def _blend(self, twin_share: float) -> None:
        self.network.twin_share.fill_(twin_share)

    def _fine_tune(self, side: Side, name: str, run: Run) -> int:
        network = side.network
        before = {key: value.clone() for key, value in network.state_dict().items()}
        score = None if run.validate is None else run.validate()
        side.pool()
        network.convolves.fill_(1)
        # A kernel whose taps are all negative blanks the matrix, and then gets no gradient.
        with torch.no_grad():
            is_dead = (network.global_kernels(network.pooled) <= 0).flatten(1).all(1)
            network.row_kernels[:, is_dead] *= -1
        epochs = self._train(side, name, self.settings.fine_tuning_epochs, self.settings.patience, run)
        if run.validate is None or score is None or run.validate() > score:
            return epochs
        run.reporter.say("Validation prefers the network without the global kernel.")
        network.load_state_dict(before)
        return 0

    def _train(self, side: Side, name: str, epochs: int, patience: int | None, run: Run) -> int:
        settings = self.settings
        network = side.network
        optimiser: Optimiser
        is_authors = settings.optimiser == "lbfgs"
        if is_authors:
            iterations = settings.fine_tuning_iterations if network.convolves else settings.iterations
            optimiser = LBFGS(network.parameters(), iterations)
        else:
            optimiser = Adam(network.parameters(), settings.learning_rate)
        batches = partial(self._batches, side, _PASSES_PER_EPOCH)
        averaging = 0.0 if is_authors else _AVERAGING
        loss = partial(side.loss, run.rng)
        stage = Stage(name, batches, loss, optimiser, epochs, patience, averaging, noticeable_gain=_NOTICEABLE_GAIN)
        return train(network, stage, run)

    def _train_under_fixed_kernels(self, side: Side, name: str, fresh_share: float, run: Run) -> None:
        """A connection whose kernel reaches zero gets no gradient again, so update after update would cut them all."""
        network = side.network
        for layer in network.layers:
            layer.clear_vanishing_weights()
        positions = [each for layer in network.layers for each in (layer.row_positions, layer.column_positions)]
        optimiser = Adam(network.parameters(), self.settings.learning_rate, lr_scales=dict.fromkeys(positions, 0.0))
        passes = max(_LEAST_UPDATE_PASSES, round(self.epochs_kept * _PASSES_PER_EPOCH * fresh_share))
        batches = partial(self._batches, side, passes)
        train(network, Stage(name, batches, partial(side.loss, run.rng), optimiser, 1, schedule=_update_schedule), run)

    def _batches(self, side: Side, passes: int, rng: np.random.Generator) -> list[Ints]:
        rows = side.matrix.shape[0]
        if self.settings.optimiser == "lbfgs":
            return [np.arange(rows)]
        size = self.settings.batch_size or min(math.ceil(rows / _STEPS_PER_PASS), side.most_rows)
        return [batch for _ in range(passes) for batch in in_batches(rng.permutation(rows), size)]

    def _weights_and_factors(self, number: int) -> tuple[list[Tensor], Factors]:
        """One side's weights in effect, and its predictions as factors."""
        side = self.sides[number]
        if side.network.convolves and self.settings.optimiser == "lbfgs":
            side.pool()
        weights = side.network.weights()[0]
        rows = torch.cat([side.read(side.matrix[block], weights, block) for block in side.blocks()]).cpu().numpy()
        columns = side.column_vectors(weights).cpu().numpy()
        users, items = (rows, columns) if number == _USER_SIDE else (columns, rows)
        return weights, _factors(users[self._user_places], items[self._item_places], self._matrix)

    @property
    def _leading_side(self) -> int:
        """The first network, unless the twin answers alone."""
        return _USER_SIDE if self.network.twin_share == 1 else _ITEM_SIDE

    @property
    def _leading_factors(self) -> Factors:
        return self.cached(self._weights_and_factors, self._leading_side)[1]

    def _residual_kernel(self, number: int) -> ResidualKernel:
        return ResidualKernel(self.co_rating, self._matrix, self.cached(self._weights_and_factors, number)[1])

    def scores(self, queries: QueryBatch, candidates: Ints) -> Tensor:
        share = float(self.network.twin_share)
        total = np.zeros((len(queries), candidates.shape[1]), np.float32)
        if share < 1:
            scores = self._leading_factors.score_queries(self._matrix, self.data.events, queries, candidates)
            total += (1 - share) * scores
        if share > 0:
            total += share * self._twin_scores(queries, candidates)
        if self.settings.residual_weight:
            total += self.settings.residual_weight * self._convolved_residuals(queries, candidates)
        return torch.from_numpy(total)

    def _convolved_residuals(self, queries: QueryBatch, candidates: Ints) -> Floats:
        kernel = self.cached(self._residual_kernel, self._leading_side)
        locality = self.settings.locality or 0.0
        events = self.data.events
        convolved = kernel.convolve(kernel.residuals_of(queries.users), candidates, locality)
        for row, wanted in rows_with_request_ratings(queries, candidates):
            items, ratings = ratings_of(self._matrix, events, queries, row)
            query = queries.take(np.array([row]))
            missed = ratings - self._leading_factors.score_queries(self._matrix, events, query, items[None])[0]
            residuals = csr_array((missed, items, [0, len(items)]), shape=(1, len(self.data.catalogue)))
            convolved[row] = kernel.convolve(residuals, wanted[None], locality)[0]
        return convolved

    def _twin_scores(self, queries: QueryBatch, candidates: Ints) -> Floats:
        """The twin takes a user's ratings as its input, so new ones need only a forward pass."""
        weights, factors = self.cached(self._weights_and_factors, _USER_SIDE)
        scores = factors.score(queries.users, candidates)
        for row, wanted in rows_with_request_ratings(queries, candidates):
            items, ratings = ratings_of(self._matrix, self.data.events, queries, row)
            has_input = items < len(self._items)  # An added item has none.
            columns = self._item_places[items[has_input]]
            block = csr_array((ratings[has_input], columns, [0, len(columns)]), shape=(1, len(self._items)))
            place = np.append(self._user_places, -1)[queries.users[row : row + 1]]
            scores[row] = factors.items[wanted] @ self.sides[_USER_SIDE].read(block, weights, place)[0].cpu().numpy()
        return scores

    def item_vectors(self) -> Floats:
        return self._leading_factors.codes

    def can_answer(self, queries: QueryBatch) -> Bools:
        return has_ratings(self._matrix, queries)

    def explain(self, query: QueryBatch, items: Ints) -> list[list[Evidence]]:
        return self._leading_factors.explain(self._matrix, self.data.events, query, items)


def _update_schedule(progress: float) -> float:
    return (1 - progress) / 2


def _earlier_places(earlier: Ints, order: Ints) -> Ints:
    """For each id of `order`, its place in an `earlier` order of fewer ids, or -1."""
    return np.append(np.argsort(earlier), np.full(len(order) - len(earlier), -1))[order]


def _factors(users: Floats, items: Floats, matrix: csr_array) -> Factors:
    """A new user's weights get the prior that the known users' weights show, over a noise of most of the variance."""
    average = users.mean(axis=0)

    @cache
    def projection() -> Floats:
        variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(users, rowvar=False, bias=True)))
        noise = _NOISE_SHARE * float(matrix.data.var() if matrix.nnz else 1) or 1.0
        return np.asarray(directions * np.sqrt(np.maximum(variances, 0) / noise), np.float32)

    return Factors(np.vstack([users, average]), items, lambda vectors: vectors @ projection())


def _orders(data: Dataset, order: str) -> tuple[Ints, Ints]:
    """The users and the items in the matrix's order."""
    if order == "id":
        return _by_id(data.users.ids), _by_id(data.catalogue.items.ids)
    events = data.events
    return _by_activity(events.ints("user"), len(data.users)), _by_activity(events.ints("item"), len(data.catalogue))


def _by_id(ids: pl.Series) -> Ints:
    """Ids that are numbers come first, by value."""
    keys = pl.DataFrame({"number": ids.cast(pl.Int64, strict=False), "id": ids})
    return keys.select(pl.arg_sort_by("number", "id", nulls_last=True)).to_series().to_numpy().astype(np.int64)


def _by_activity(codes: Ints, count: int) -> Ints:
    """The most active come first, and of equals the one who began first."""
    present, firsts, counts = np.unique(codes[codes >= 0], return_index=True, return_counts=True)
    return np.append(present[np.lexsort((firsts, -counts))], np.setdiff1d(np.arange(count), present))
