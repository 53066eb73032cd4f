"""MultiSage's reasons: the contexts that two items share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hoplight.data.arrays import Floats, Ints
from hoplight.features.evidence import MOST_REASONS, Evidence, strongest
from hoplight.features.item_content import ItemContent
from hoplight.models.multisage.contexts import ContextType
from hoplight.models.multisage.walks import Neighbours

# These contexts are not nodes of the graph, and naming one would give a person away.
_UNNAMED = {
    "user": "goes_with",
    "session": "same_sessions",
    "pairs": "related",
}


@dataclass(frozen=True)
class SharedContexts:
    """`names`, `types` and `neighbours` have an entry for each context type."""

    features: ItemContent
    names: Sequence[str]
    types: Sequence[ContextType]
    neighbours: Sequence[Neighbours]

    def shares(self, item: int, nodes: Ints) -> Floats:
        """How much of the item's walks went through each of these nodes."""
        shares = np.zeros(len(nodes))
        for name, neighbours in zip(self.names, self.neighbours, strict=True):
            if name not in _UNNAMED:
                crossed = self.features.in_graph(neighbours.contexts[item])
                shares += (nodes[:, None] == crossed) @ neighbours.shares[item]
        return shares

    def reasons(self, sources: Ints, weights: Floats, item: int, asked: int) -> list[Evidence]:
        """One piece of evidence for each of the weightiest sources, or several if there is only one source."""
        evidence = [self._between(int(sources[at]), item, float(weights[at]), asked) for at in strongest(weights)]
        return evidence[0][:MOST_REASONS] if len(evidence) == 1 else [each[0] for each in evidence]

    def _between(self, source: int, item: int, weight: float, asked: int) -> list[Evidence]:
        """The context asked about comes first, then those that the walks used, and then the rarest."""
        edges = self.features.catalogue.graph.edges
        shared = np.intersect1d(edges.neighbours[source], edges.neighbours[item])
        order = np.lexsort((edges.degrees[shared], -self.shares(source, shared), shared != asked))
        nodes = shared[order[:MOST_REASONS]].tolist()
        evidence = [Evidence(source, weight, edges.steps([source, node, item])) for node in nodes]
        for name, kind in zip(self.names, self.types, strict=True):
            if name in _UNNAMED and len(np.intersect1d(kind.held_by[source], kind.held_by[item])):
                evidence.append(Evidence(source, weight, key=_UNNAMED[name]))
        return evidence or [self.features.evidence(source, item, weight)]
