"""A model's evidence as a sentence that a customer can read, and as paths through the graph."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from typing_extensions import TypedDict

from hoplight.data.arrays import Bools
from hoplight.data.dataset import Dataset
from hoplight.data.graph import KnowledgeGraph
from hoplight.features.evidence import NO_ITEM, Evidence
from hoplight.recommender.privacy import private_relations
from hoplight.recommender.wording import Wording, without_direction_controls
from hoplight.tables.meanings import Meaning, snake_case

_STEP = pl.Struct({"relation": pl.String, "forward": pl.Boolean, "node": pl.String, "name": pl.String})
PATHS = pl.List(
    pl.Struct(
        {
            "item": pl.String,
            "name": pl.String,
            "weight": pl.Float64,
            "sentence": pl.String,
            "text": pl.String,
            "steps": pl.List(_STEP),
        }
    )
)
# An id such as Q42, m.0bln8 or 2086. It tells a customer nothing.
_CODE = re.compile(r"\S*\d\S*|/?[mg][./]\w+|\w+://\S+")
_PURCHASE = re.compile("buy|bought|purchase|order|transaction|paid|pay$|sale|sold")
_SMALL_CATALOGUE = 10


class Step(TypedDict):
    relation: str
    forward: bool
    node: str
    name: str


class Path(TypedDict):
    """From another item of the query to the listed one.

    `weight` compares the paths of one listed item. It is not a part of the score. `text` draws the steps as arrows.
    """

    item: str
    name: str
    weight: float
    sentence: str
    text: str
    steps: list[Step]


class Reason(TypedDict):
    reason: str
    paths: list[Path]


class _Relation(NamedTuple):
    """`key` is what an edge's far end is to its near end, and `noun` what a customer would call that."""

    name: str
    key: str
    noun: str


class ReasonWriter:
    """Puts evidence into words, and leaves out what is private."""

    def __init__(self, data: Dataset, schema: Mapping[str, Any], wording: Wording) -> None:
        self._catalogue = data.catalogue
        self._names = data.catalogue.names
        self._schema = schema
        self._tables = ("shop", "reasons") if records_purchases(data) else ("reasons",)
        self._wording = wording
        self._relations: dict[int, _Relation] = {}
        self._hub_degree = max(_SMALL_CATALOGUE, len(data.catalogue) / 2)

    @property
    def _graph(self) -> KnowledgeGraph:
        """Only a path needs it, and after a change to the catalogue it has yet to be built."""
        return self._catalogue.graph

    @cached_property
    def _is_private(self) -> Bools:
        return private_relations(self._catalogue, self._schema)

    def reason(self, item: int, evidence: Sequence[Evidence], otherwise: str = "general") -> Reason:
        """The first piece of `evidence` makes the sentence. With none, it is the one for the key `otherwise`."""
        pieces = [self._without_private(piece, item) for piece in evidence] or [Evidence.of_item(otherwise)]
        sentences = [self._sentence(piece) for piece in pieces]
        paths: dict[str, Path] = {}
        for piece, sentence in zip(pieces, sentences, strict=True):
            if piece.source not in (NO_ITEM, item):
                path = self._path(piece, sentence)
                paths.setdefault(f"{path['item']} {path['text']}", path)
        leading = sentences[0] if pieces[0].names == "one" else self._sentence_of_many(pieces)
        return {"reason": leading, "paths": list(paths.values())}

    def can_say(self, path: Sequence[tuple[int, int]]) -> bool:
        """Whether a sentence would tell what this path leads through."""
        return not self._has_private(path) and self._path_sentence(path, "") is not None

    def _has_private(self, path: Sequence[tuple[int, int]]) -> bool:
        return any(self._is_private[code // 2] for code, _ in path)

    def _sentence_of_many(self, pieces: Sequence[Evidence]) -> str:
        first = pieces[0]
        if first.names != "several":
            return self._joint_sentence(pieces[: 2 if first.names == "two" else 3])
        sentence = self._path_sentence(first.path, self._filled("several", {})) if first.path else None
        return sentence or self._filled("based_on_several", {})

    def _without_private(self, evidence: Evidence, item: int) -> Evidence:
        if evidence.source == item:
            # Whatever ties an item to itself, the fact is that the person has been to it before.
            key = evidence.key if evidence.key.startswith(("converted", "in_cart", "saved")) else "viewed"
            return replace(evidence, source=NO_ITEM, path=(), key=key)
        if self._has_private(evidence.path):
            # Several items that share a private value need not share a public one.
            path = () if evidence.names == "several" else self._public_path(evidence.source, item)
            return replace(evidence, path=path)
        return evidence

    def _public_path(self, source: int, item: int) -> tuple[tuple[int, int], ...]:
        """The steps through the rarest public node that two items share, if there is one."""
        edges = self._graph.edges
        shared = np.intersect1d(edges.neighbours[source], edges.neighbours[item])
        for node in shared[np.argsort(edges.degrees[shared], kind="stable")].tolist():
            steps = edges.steps([source, node, item])
            if not self._has_private(steps):
                return steps
        return ()

    def _path(self, evidence: Evidence, sentence: str) -> Path:
        source_name = self._names[evidence.source]
        text = source_name if evidence.path else sentence
        steps: list[Step] = []
        for code, node in evidence.path:
            relation = self._relation(code).name
            is_forward = code % 2 == 0
            node_id, node_name = self._graph.nodes.row(node)
            steps.append({"relation": relation, "forward": is_forward, "node": node_id, "name": node_name})
            text += f" -{relation}-> {node_name}" if is_forward else f" <-{relation}- {node_name}"
        return {
            "item": self._catalogue.items.ids[evidence.source],
            "name": source_name,
            "weight": evidence.weight,
            "sentence": sentence,
            "text": text,
            "steps": steps,
        }

    def _joint_sentence(self, ties: Sequence[Evidence]) -> str:
        """What some ties all say, with all their items. If they say different things, only the items."""
        names = list(dict.fromkeys(self._names[tie.source] for tie in ties if tie.source != NO_ITEM))
        if len(names) < 2 or any(tie.source == NO_ITEM for tie in ties):
            return self._sentence(ties[0])
        listed = self._filled("both", {"first": ", ".join(names[:-1]), "second": names[-1]})
        sentences = {self._sentence(tie, listed) for tie in ties}
        return sentences.pop() if len(sentences) == 1 else self._filled("based_on", {"item": listed})

    def _sentence(self, evidence: Evidence, source_name: str | None = None) -> str:
        fields: dict[str, Any] = dict(evidence.values)
        if evidence.source != NO_ITEM:
            fields["item"] = source_name or self._names[evidence.source]
        if "gap" in fields:
            fields["gap"] = self._wording.gap(fields["gap"])
        if evidence.path and (sentence := self._path_sentence(evidence.path, fields["item"])):
            return sentence
        if evidence.key == "similar" and self._leads_through_hub(evidence.path):
            return self._filled("based_on", fields)
        special = [("attributes", snake_case(fields["attribute"]))] if "attribute" in fields else []
        return self._filled(evidence.key, fields, special)

    def _path_sentence(self, path: Sequence[tuple[int, int]], source_name: str) -> str | None:
        """None if the path has nothing that a customer could read."""
        fields = {"item": source_name}
        between = [node for _, node in path[:-1]]
        if not between:
            return self._filled("related", fields)
        if self._leads_through_hub(path):
            return None
        names = [name for node in between if (name := self._readable_name(node))]
        _, relation, noun = self._relation(path[0][0])
        # `^ 1` turns the last edge round, so that it too starts from an item.
        is_same_relation = noun == self._relation(path[-1][0] ^ 1).noun
        if len(between) > 1 or not is_same_relation:
            return self._filled("linked", fields | {"value": ", ".join(names)}) if names else None
        if not names:
            return self._filled("shares_relation", fields | {"relation": noun}) if noun else None
        fields |= {"relation": noun, "value": names[0]}
        special = [("relations", relation), ("relations", _singular(relation))]
        return self._filled("shares_value" if noun else "linked", fields, special)

    def _leads_through_hub(self, path: Sequence[tuple[int, int]]) -> bool:
        """What most items share sets none of them apart, and makes no two alike."""
        return any(self._graph.edges.degrees.item(node) > self._hub_degree for _, node in path[:-1])

    def _filled(self, key: str, fields: Mapping[str, Any], special: Sequence[tuple[str, str]] = ()) -> str:
        template = self._wording.template(*special, *((table, key) for table in self._tables))
        if template is None:
            raise KeyError(f"wording.toml has no reason {key!r}")
        return without_direction_controls(template.format_map(fields))

    def _readable_name(self, node: int) -> str | None:
        node_id, name = self._graph.nodes.row(node)
        if name == node_id and _CODE.fullmatch(name):
            return None
        return str(name).removeprefix("Category:")  # As graphs from Wikipedia name their subjects.

    def _relation(self, code: int) -> _Relation:
        if code not in self._relations:
            name = self._graph.relations.ids[code // 2]
            key = _key_of(name, code % 2 == 1)
            self._relations[code] = _Relation(name, key, self._noun(key))
        return self._relations[code]

    def _noun(self, relation: str) -> str:
        noun = self._wording.template(("nouns", relation))
        if noun is not None:
            return noun
        return "" if _CODE.fullmatch(relation) else _singular(relation).replace("_", " ")


def records_purchases(data: Dataset) -> bool:
    """Whether the log is a shop's, so that a reason may say "bought"."""
    policy = data.events.policy
    names = [name for name, meaning in policy.meanings.items() if meaning == Meaning.CONVERSION]
    if names:
        return any(_PURCHASE.search(name) for name in names)
    return policy.is_orders or any("price" in name for name in data.catalogue.table.columns)


def _key_of(relation: str, is_inverse: bool) -> str:
    parts = re.split(r"[./#:]", relation) if " " not in relation else [relation]
    # Freebase's `film.director.film` leads from a director to a film.
    is_typed_inverse = is_inverse and len(parts) == 3
    return snake_case(parts[-2] if is_typed_inverse else parts[-1])


@lru_cache(1024)
def _singular(word: str) -> str:
    if word.endswith(("ss", "us", "is", "series", "species", "news")):
        return word
    return re.sub("ies$", "y", word).removesuffix("s")
