"""Vectors for items with no likes, in closed form from their edges and words."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from hoplight.data.arrays import Floats, Ints
from hoplight.data.events import Events
from hoplight.features.regression import ContentRegression, Inputs
from hoplight.nn.layers import unit
from hoplight.nn.sparse import mix

_AUDIENCE_PENALTY = 0.15
_POPULARITY_POWER = 0.25


def fit_new_items(inputs: Inputs, events: Events, tastes: Tensor, length: float) -> ContentRegression:
    """Predicts an item's audience vector, about `length` long, and in a last column its log likes above the mean.

    `tastes` has each owner's lasting vector.
    """
    items = np.flatnonzero(events.like_counts)
    log_likes = events.log_like_counts[items]
    audiences = _audience_vectors(events, unit(tastes).cpu())[items].numpy()
    regression = ContentRegression.fitted(inputs, items, np.column_stack([audiences, log_likes - log_likes.mean()]))
    typical_length = np.linalg.norm(predicted_vectors(regression, inputs, items), axis=1).mean()
    for weights in regression.weights.values():
        weights[:, :-1] *= length / max(typical_length, 1e-12)
    return regression


def predicted_vectors(regression: ContentRegression, inputs: Inputs, items: Ints) -> Floats:
    """An item that promises to be popular has a longer vector, and so gains most with those whom it suits."""
    predictions = regression.predict(inputs, items)
    return np.asarray(predictions[:, :-1] * np.exp(_POPULARITY_POWER * predictions[:, -1:]))


def _audience_vectors(events: Events, tastes: Tensor) -> Tensor:
    """For each item, the ridge regression of who liked it on the owners' tastes, over the root of its likes."""
    histories = events.histories
    ones = np.ones(len(histories.values), np.float32)
    likers = csr_array((ones, (histories.values, histories.rows)), shape=(events.item_count, len(histories)))
    moments = (tastes.T * torch.from_numpy(histories.lengths)) @ tastes
    penalty = _AUDIENCE_PENALTY * moments.diagonal().mean() + 1e-6
    solutions: Tensor = torch.linalg.solve(moments + penalty * torch.eye(len(moments)), mix(likers, tastes).T).T
    return solutions / torch.from_numpy(events.like_counts.clip(1)).sqrt()[:, None]
