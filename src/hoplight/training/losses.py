"""Losses that more than one model can use."""

import torch
from torch import Tensor
from torch.nn import functional

_EXCLUDED = -1e4


def sampled_softmax(positives: Tensor, negatives: Tensor, allowed: Tensor) -> Tensor:
    """Cross-entropy of each positive against its row's allowed negatives, but not against the other positives.

    `loss[b, t] = log(1 + Σ_n exp(negatives[b, n] - positives[b, t]))`, for positives `B × T` and negatives `B × N`.
    Both should have the log-probability of their being sampled taken off.
    """
    rivals = torch.logsumexp(negatives.masked_fill(~allowed, _EXCLUDED), dim=1, keepdim=True)
    return functional.softplus(rivals - positives)
