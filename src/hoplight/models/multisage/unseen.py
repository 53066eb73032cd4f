"""Learning how much each term of the score counts, from pairs that the model has yet to learn.

A pair that it has learned already scores high through both the vectors and the walks, so it cannot teach that.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import torch
from torch import Tensor

from hoplight.data.arrays import Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.data.tasks import RELATED
from hoplight.features.contexts import holders
from hoplight.models.base.model import Scorer
from hoplight.models.multisage.examples import shared_contexts
from hoplight.models.multisage.network import PathAttention
from hoplight.models.multisage.paths import Paths
from hoplight.nn.layers import tensor
from hoplight.nn.top_k import select
from hoplight.training.optimisers import LBFGS

_SHORTLIST = 40
_SCORES_AT_ONCE = 4_000_000
_LEAST_QUERIES_AT_ONCE = 32
_LEAST_CASES = 20
_REMEMBERED_CASES = 200
"""What the weights knew before counts as much as this many new cases."""
_STIFFNESS = 1.0
_ITERATIONS = 25


@dataclass(frozen=True)
class Cases:
    """Queries of one item, each under a context or -1, and the best candidates for it, among which is its answer."""

    items: Ints
    contexts: Ints
    candidates: Ints
    answers: Ints
    """Their columns in `candidates`."""

    @classmethod
    def of(cls, pairs: Ints, contexts: Ints, shortlists: Ints) -> Self:
        """Where a list is short or lacks its answer, the weights make no difference to it."""
        is_answer = shortlists == pairs[:, 1:]
        rows = np.flatnonzero(is_answer.any(1) & (shortlists[:, -1] >= 0))
        return cls(pairs[rows, 0], contexts[rows], shortlists[rows], is_answer[rows].argmax(1))

    @property
    def are_enough(self) -> bool:
        return len(self.items) >= _LEAST_CASES

    @property
    def plain_queries(self) -> QueryBatch:
        return QueryBatch.of(RELATED, Ragged.singles(self.items))


def cases_of(pairs: Ints, data: Dataset, score: Scorer, rng: np.random.Generator) -> tuple[Cases, Cases]:
    """Each pair as a plain query, and as one under a context that both items have, among that context's items."""
    count = len(data.catalogue)
    everything = data.catalogue.everything
    first, second = data.pair_codes.T
    known = Ragged.from_rows(np.append(first, second), np.append(second, first), count)
    contexts = shared_contexts(data.catalogue.graph.edges, pairs, rng, _SHORTLIST)
    plain, inside = np.full((2, len(pairs), min(_SHORTLIST, 1 + count // 2)), -1)
    step = max(_LEAST_QUERIES_AT_ONCE, _SCORES_AT_ONCE // count)
    for start in range(0, len(pairs), step):
        rows = np.arange(start, min(start + step, len(pairs)))
        items = Ragged.singles(pairs[rows, 0])
        excluded = items.followed_by(known.take(items.values))
        scores = score(QueryBatch.of(RELATED, items), everything)
        plain[rows], _ = select(scores, everything, excluded, count, plain.shape[1])
        for at in np.flatnonzero(contexts[rows] >= 0)[:, None]:
            members = np.unique(holders(data, contexts[rows[at]]).values)[None]
            inside[rows[at]], _ = select(scores[at, members], members, excluded.take(at), count, inside.shape[1])
    return Cases.of(pairs, np.full(len(pairs), -1), plain), Cases.of(pairs, contexts, inside)


def weight_changes(cases: Cases, terms: Sequence[Floats], score: Scorer, scale: float) -> list[float]:
    """How far to move the weight of each of the score's `terms`, which are shaped as the candidates are."""
    changes = torch.zeros(len(terms), requires_grad=True)
    stacked = tensor(np.stack(terms, 2), changes)
    _refine([changes], lambda: stacked @ changes, scale * score(cases.plain_queries, cases.candidates), cases.answers)
    return [change / scale for change in changes.tolist()]


def refine_attention(
    attention: PathAttention,
    cases: Cases,
    paths_from: Callable[[Ints, Floats, int], Paths],
    score: Scorer,
    scale: float,
) -> None:
    """On the task that it serves: every candidate has the context, and the plain score is given."""
    sizes = []
    flows = []
    for item, context, candidates in zip(cases.items[:, None], cases.contexts, cases.candidates, strict=True):
        paths = paths_from(item, np.ones(1), context)
        sizes.append(paths.sizes)
        flows.append(paths.flows_to(candidates))
    terms = partial(attention, *(tensor(np.stack(each), attention.gains) for each in (sizes, flows)))
    _refine(list(attention.parameters()), terms, scale * score(cases.plain_queries, cases.candidates), cases.answers)


def _refine(weights: Sequence[Tensor], terms: Callable[[], Tensor], logits: Floats, answers: Ints) -> None:
    """Fits `weights` in place, so that a softmax over `logits + terms()` finds the answers. Its sharpness is free.

    The targets are a blend of the answers and of what it predicted before, so a few cases move the weights little.
    """
    fixed = tensor(logits, weights[0])
    log_sharpness = fixed.new_zeros((), requires_grad=True)
    starts = [each.detach().clone() for each in weights]
    share = len(answers) / (len(answers) + _REMEMBERED_CASES)
    with torch.no_grad():
        targets = (1 - share) * (fixed + terms()).softmax(1)
        targets[np.arange(len(answers)), answers] += share

    def loss() -> Tensor:
        misses = -(targets * (log_sharpness.exp() * (fixed + terms())).log_softmax(1)).sum()
        # This holds the weights about which the cases say nothing.
        moves = sum((now - start).square().sum() for now, start in zip(weights, starts, strict=True))
        return (misses + _STIFFNESS * moves) / len(answers)

    LBFGS([*weights, log_sharpness], _ITERATIONS).step(loss, 1.0)
