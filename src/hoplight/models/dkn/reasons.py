"""DKN's reasons: the clicks that drew the attention, and the entities or words that tie them to the item."""

from dataclasses import replace

import numpy as np

from hoplight.data.arrays import Floats, Ints
from hoplight.features.evidence import Evidence, strongest
from hoplight.features.paths import bridge, connect
from hoplight.models.dkn.titles import Titles


def reasons(titles: Titles, sources: Ints, attention: Floats, item: int) -> list[Evidence]:
    return [_evidence(titles, int(sources[at]), item, float(attention[at])) for at in strongest(attention)]


def _evidence(titles: Titles, source: int, item: int, weight: float) -> Evidence:
    """An entity in both titles, or else a node that says more than any shared word, or else a path of three edges."""
    graph = titles.features.catalogue.graph
    shared = titles.features.in_graph(np.intersect1d(titles.mentioned[source], titles.mentioned[item]))
    if len(shared):
        nodes = connect(graph.edges, source, item)[0]
        if np.isin(nodes, shared).any():
            return Evidence(source, weight, graph.edges.steps(nodes))
        name = graph.nodes["name"][int(shared[graph.edges.degrees[shared].argmin()])]
        return Evidence(source, weight, key="mentions", values={"value": name})
    found = titles.features.evidence(source, item, weight)
    if found.path:
        return found
    return replace(found, path=graph.edges.steps(bridge(graph.edges, source, item)))
