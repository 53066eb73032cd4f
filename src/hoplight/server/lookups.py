"""What the explorer asks, besides recommendations."""

import uuid
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from hoplight.data.arrays import Ints
from hoplight.data.attributes import attribute_names
from hoplight.data.catalogue import Catalogue
from hoplight.recommender.recommender import Recommender
from hoplight.recommender.requests import encode
from hoplight.recommender.result import Answer, Recommended
from hoplight.server.answers import ListRequest, answer_alike, predict
from hoplight.server.inputs import Pair, Preview
from hoplight.server.live import as_newest, with_change
from hoplight.server.outputs import About, Card, Cards, Context, Contexts, History, Verdict
from hoplight.server.problems import blaming
from hoplight.server.reading import LiveEvents

_EXAMPLE_USERS = 5
_LATEST = 50
_CONTEXTS = 10
_RELATED = 5
_EDGES_ON_A_CARD = 12


def example_users(model: Recommender) -> list[str]:
    data = model.data
    return data.users.decode(
        np.flatnonzero(data.events.histories.lengths[: len(data.users)])[:_EXAMPLE_USERS]
    ).to_list()


def about(live: LiveEvents, users: Sequence[str], notice: str | None) -> About:
    model = live.model
    deleted = {*model.metadata.masked_users, *(user for user, one in live.histories.items() if one.is_deleted)}
    return {
        "name": model.settings.name,
        "task": model.task,
        "version": model.metadata.version,
        "items": len(model.data.catalogue),
        "users": len(model.data.users),
        "attributes": attribute_names(model.data.catalogue.table),
        "takes_context": model.settings.takes_context,
        "example_users": [user for user in users if user not in deleted],
        "notice": notice,
    }


def search(model: Recommender, text: str, most: int) -> Cards:
    """Items whose name, id or a graph neighbour holds the text. Matches by name come first, and then the most liked."""
    data, wanted = model.data, text.strip().lower()
    catalogue, graph = data.catalogue, data.catalogue.graph
    names = graph.nodes["name"].str.to_lowercase()
    is_named = names.str.contains(wanted, literal=True).to_numpy(writable=True)
    is_exact = (catalogue.items.ids == text.strip()) | (names.head(len(catalogue)) == wanted)
    fit = 2 * is_named[: len(catalogue)] + 4 * is_exact.to_numpy()
    is_named[: len(catalogue)] = False
    neighbours = graph.edges.heads[is_named[graph.edges.tails]]
    fit[neighbours[neighbours < len(catalogue)]] |= 1
    permitted = model.permitted()[0]
    found = permitted[fit[permitted] > 0]
    return {"items": _cards(catalogue, found[np.lexsort((-data.events.like_counts[found], -(fit[found] // 2)))[:most]])}


def cards(model: Recommender, items: Sequence[str]) -> Cards:
    codes = model.data.catalogue.items.look_up(items)
    return {"items": _cards(model.data.catalogue, codes[codes >= 0])}


def history(live: LiveEvents, user: str) -> History:
    data = live.model.data
    queries, _ = encode({"user": [user]}, 1, data, {}, live.model.live_users(live.histories))
    liked = queries.items.values
    return {"items": _cards(data.catalogue, liked[-_LATEST:]), "count": len(liked)}


def contexts(model: Recommender, item: str) -> Contexts:
    graph = model.data.catalogue.graph
    code = int(model.data.catalogue.items.look_up([item])[0])
    found: list[Context] = []
    for node in model.pipeline.main_contexts(code)[:_CONTEXTS].tolist() if code >= 0 else ():
        node_id, name = graph.nodes.row(node)
        edge = graph.edges.steps([code, node])[0][0] if node in graph.edges.neighbours[code] else None
        relation = "" if edge is None else graph.relations.ids[edge // 2]
        # A filter compares numbers, so a band of them is no value to ask for.
        is_value = edge is not None and edge % 2 == 0 and model.data.catalogue.table.schema.get(relation) != pl.Float64
        found.append(
            {
                "context": node_id,
                "relation": relation,
                "name": name,
                "where": f"{relation}={node_id}" if is_value else None,
            }
        )
    return {"contexts": found}


def preview(live: LiveEvents, request: Preview) -> Verdict:
    """Adds the draft to a copy of the model, which is then thrown away."""
    item = f"draft-{uuid.uuid4().hex}"
    row = {**request.draft.model_dump(exclude_none=True), "item": item}
    with blaming("draft"):
        model = with_change(live.model, as_newest({"tables": {"items": [row]}}, live.model))
    trial = replace(live, model=model)
    asker = {name: value for name, value in request if value is not None and name != "draft"}
    asker = {"history": [], **asker}
    columns = {name: [value] for name, value in asker.items()}
    feed = model.answer(columns, 1, {"k": len(model.data.catalogue)}, live.histories).to_frame()["item"]
    place = feed.index_of(item)
    predicted = predict(trial, [Pair.model_validate({**asker, "item": item})])
    (answer,) = answer_alike([ListRequest({**asker, "candidates": [item], "explain": True}, trial)])
    (related,) = answer_alike([ListRequest({"item": item, "k": _RELATED, "explain": True}, trial)])
    return {
        "kind": predicted["kind"],
        "prediction": predicted["predictions"][0]["prediction"],
        "rank": None if place is None else place + 1,
        "of": len(feed),
        "answer": answer,
        "related": _with_evidence(related),
    }


def _with_evidence(answer: Answer) -> list[Recommended]:
    """An item with no evidence is there for being popular, and has nothing to do with the draft."""
    return [entry for entry in answer["items"] if entry["paths"]]


def _cards(catalogue: Catalogue, items: Ints) -> list[Card]:
    edges, names, relations = catalogue.graph.edges, catalogue.graph.nodes["name"], catalogue.graph.relations.ids
    attributes = catalogue.table[items].select("item", *attribute_names(catalogue.table))
    found: list[Card] = []
    for code, row in zip(items.tolist(), attributes.iter_rows(named=True), strict=True):
        facts = {
            name: value if isinstance(value, list) else [f"{value:.15g}"]
            for name, value in row.items()
            if name != "item" and value is not None
        }
        own = np.arange(edges.offsets[code], edges.offsets[code + 1])
        for edge in own[edges.relations[own] % 2 == 0][:_EDGES_ON_A_CARD].tolist():
            if (relation := relations[int(edges.relations[edge]) // 2]) not in row:
                facts.setdefault(relation, []).append(names[int(edges.tails[edge])])
        found.append({"item": row["item"], "title": names[code], "facts": facts})
    return found
