"""A model's evidence in readable names, as text and as data."""

from collections.abc import Sequence

import polars as pl
from typing_extensions import TypedDict

from hoplight.data.graph import KnowledgeGraph
from hoplight.features.evidence import Evidence

_STEP = pl.Struct({"relation": pl.String, "forward": pl.Boolean, "node": pl.String, "name": pl.String})
PATHS = pl.List(
    pl.Struct({"item": pl.String, "name": pl.String, "weight": pl.Float64, "text": pl.String, "steps": pl.List(_STEP)})
)


class Step(TypedDict):
    relation: str
    forward: bool
    node: str
    name: str


class Path(TypedDict):
    """From an item of the query to the recommended one, with what it adds to the score."""

    item: str
    name: str
    weight: float
    text: str
    steps: list[Step]


class Reason(TypedDict):
    reason: str
    paths: list[Path]


def reason_from(graph: KnowledgeGraph, evidence: Sequence[Evidence], otherwise: str) -> Reason:
    paths = [_path(graph, piece) for piece in evidence]
    return {"reason": "; ".join(path["text"] for path in paths) or otherwise, "paths": paths}


def _path(graph: KnowledgeGraph, evidence: Evidence) -> Path:
    source, name = graph.nodes.row(evidence.source)
    text = name if evidence.path else f"{evidence.link} {name}"
    steps: list[Step] = []
    for code, node in evidence.path:
        relation = graph.relations.ids[code // 2]
        is_forward = code % 2 == 0
        node_id, node_name = graph.nodes.row(node)
        steps.append({"relation": relation, "forward": is_forward, "node": node_id, "name": node_name})
        text += f" -{relation}-> {node_name}" if is_forward else f" <-{relation}- {node_name}"
    return {"item": source, "name": name, "weight": evidence.weight, "text": text, "steps": steps}
