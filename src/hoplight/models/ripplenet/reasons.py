"""RippleNet's reasons. Its logit is a sum of terms, and each term starts from one item of the history."""

from collections import defaultdict

import numpy as np
import torch

from hoplight.data.arrays import Floats, Ints
from hoplight.data.ragged import Ragged
from hoplight.features.evidence import MOST_REASONS, Evidence, strongest
from hoplight.features.paths import connect, specificity
from hoplight.models.ripplenet.encoding import Encoder, Items
from hoplight.models.ripplenet.network import Memories, RippleNetwork, co_like_logits
from hoplight.models.ripplenet.ripples import RippleSets
from hoplight.nn.layers import Candidates, pick, tensor, unit

_CONSIDERED = 8
_LONGEST_PATH = 4
# The specificity that evidence with no path counts as having.
_WITHOUT_PATH = 0.02

Trails = dict[int, list[list[int]]]
"""For each item of a history, the nodes of each ripple that set out from it."""


def logit_shares(
    network: RippleNetwork,
    encoder: Encoder,
    items: Items,
    history: Ragged,
    sets: RippleSets,
    memories: Memories,
    wanted: Ints,
) -> tuple[Floats, Trails]:
    """What each item of one history adds to each wanted item's logit, through hop 0 and the graph's hops."""
    sources = history.values
    candidates = Candidates(shared=pick(items.vectors, wanted))
    shares = np.zeros((len(sources), len(wanted)))
    if network.settings.hop_zero:
        recent = history.latest(encoder.window)
        terms = network.history_weights(recent.ages).T[..., None] * pick(items.vectors, recent.values)[:, None]
        parts = candidates.dot(network.hop_zero(*encoder.history_sums(network, items, recent), terms))
        mixed = torch.lerp(parts[:, 1], parts[:, 0], pick(items.is_known, wanted))
        shares[len(sources) - len(mixed) :] = mixed.cpu().numpy()
    trails = defaultdict(list)
    responses_by_hop = network.responses(memories, candidates) if sets.reached[0] else {}
    for hop, responses in responses_by_hop.items():
        for memory, response in enumerate((network.hop_gain * responses[0]).cpu().numpy()):
            trail = encoder.content.in_graph(np.array(sets.trail(0, hop, memory))).tolist()
            shares[sources == trail[0]] += response
            trails[trail[0]].append(trail)
    return shares, trails


def co_like_shares(network: RippleNetwork, encoder: Encoder, history: Ragged, wanted: Ints, weight: float) -> Floats:
    """The same for the ripple along likes, whose term the items share in proportion to their flow."""
    recent = history.latest(encoder.window)
    weights = network.history_weights(recent.ages)[0]
    flows = encoder.flows(network, Ragged.singles(recent.values), wanted[None]) * (weights / weights.sum())[:, None]
    totals = flows.sum(0)
    shares = co_like_logits(totals, weight) * flows / totals.clamp(min=1e-30)
    return np.pad(shares.cpu().numpy(), ((len(history.values) - len(shares), 0), (0, 0)))


def evidence(
    network: RippleNetwork, encoder: Encoder, items: Items, sources: Ints, shares: Floats, trails: Trails, wanted: Ints
) -> list[list[Evidence]]:
    """Of the `sources` that add most to each score, those with the most specific paths come first."""
    edges = encoder.edges
    near = edges.neighbours.take(wanted)
    nodes = encoder.content.in_index(near.values)
    node_vectors = unit(pick(network.entities, nodes.clip(0))) * tensor(nodes >= 0, items.vectors)[:, None]
    cosines = (node_vectors * unit(pick(items.vectors, wanted[near.rows]))).sum(1)
    affinities = np.split(cosines.exp().cpu().numpy(), near.offsets[1:-1])

    def reasons(item: int, weights: Floats, pulls: Floats) -> list[Evidence]:
        found = []
        places = strongest(np.where(sources == item, 0, weights), _CONSIDERED)
        for source, weight in zip(sources[places].tolist(), weights[places].tolist(), strict=True):
            walks = [connect(edges, source, item, pulls), *(_extended(encoder, one, item) for one in trails[source])]
            nodes, walk_specificity = max(walks, key=lambda walk: walk[1])
            found.append((weight * max(walk_specificity, _WITHOUT_PATH) ** 0.5, source, weight, nodes))
        return [
            Evidence(source, weight, edges.steps(nodes), key_of(source, item))
            for _, source, weight, nodes in sorted(found, key=lambda one: -one[0])[:MOST_REASONS]
        ]

    def key_of(source: int, item: int) -> str:
        return "goes_with" if encoder.is_known[source] and encoder.is_known[item] else "similar"

    return [reasons(*each) for each in zip(wanted.tolist(), shares.T, affinities, strict=True)]


def _extended(encoder: Encoder, trail: list[int], item: int) -> tuple[list[int], float]:
    """A ripple's trail, carried on to `item` if that is one edge away. Each further node makes it less specific."""
    nodes = trail if trail[-1] == item else [*trail, item]
    has_cycle = len(set(nodes)) < len(nodes)
    if has_cycle or not 3 < len(nodes) <= _LONGEST_PATH + 1 or nodes[-2] not in encoder.edges.neighbours[item]:
        return [], 0.0
    return nodes, float(np.prod(specificity(encoder.edges, np.array(nodes[1:-1])) / 2))
