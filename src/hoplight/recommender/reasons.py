"""A model's evidence in readable names, as text and as data."""

from typing import Any

import polars as pl

from hoplight.data.graph import KnowledgeGraph
from hoplight.models.contract import Evidence

_STEP = pl.Struct({"relation": pl.String, "forward": pl.Boolean, "node": pl.String, "name": pl.String})
PATHS = pl.List(
    pl.Struct({"item": pl.String, "name": pl.String, "weight": pl.Float64, "text": pl.String, "steps": pl.List(_STEP)})
)


def describe(graph: KnowledgeGraph, evidence: Evidence) -> dict[str, Any]:
    """One element of `PATHS`."""
    source, name = graph.nodes.row(evidence.source)
    steps, text = [], name if evidence.path else f"{evidence.link} {name}"
    for code, node in evidence.path:
        relation, is_forward, (node_id, node_name) = (
            graph.relations.ids[code // 2],
            code % 2 == 0,
            graph.nodes.row(node),
        )
        steps.append({"relation": relation, "forward": is_forward, "node": node_id, "name": node_name})
        text += f" -{relation}-> {node_name}" if is_forward else f" <-{relation}- {node_name}"
    return {"item": source, "name": name, "weight": evidence.weight, "text": text, "steps": steps}
