"""What the explorer asks, besides recommendations."""

from collections.abc import Sequence
from typing import NotRequired

import numpy as np
import polars as pl
from typing_extensions import TypedDict

from hoplight.data.arrays import Ints
from hoplight.data.attributes import attribute_names, value_text
from hoplight.data.catalogue import Catalogue
from hoplight.data.people import People
from hoplight.features.contexts import holders
from hoplight.recommender.recommender import Recommender
from hoplight.recommender.requests import encode
from hoplight.server.catalogue_search import matching_items, suggested_values
from hoplight.server.reading import LiveEvents

_EXAMPLE_USERS = 5
_USER_VALUES = 100
_SUGGESTIONS = 10
_LATEST = 50
_CONTEXTS = 10
_EDGES_ON_A_CARD = 12


class About(TypedDict):
    """`attributes` are the items'. `user_attributes` has the commonest values of each of the users'."""

    name: str
    task: str
    tasks: list[str]
    version: str | None
    items: int
    users: int
    attributes: list[str]
    user_attributes: dict[str, list[str]]
    takes_context: bool
    example_users: list[str]
    notice: str | None


class Card(TypedDict):
    item: str
    title: str
    facts: dict[str, list[str]]
    fits: NotRequired[bool]


class Cards(TypedDict):
    """Some items, of `total` that match."""

    items: list[Card]
    total: int


class Values(TypedDict):
    values: list[str]


class History(TypedDict):
    """The latest likes, oldest first, of `count` in all."""

    items: list[Card]
    count: int


class Context(TypedDict):
    """`context` suits a model that takes one, and `where` is the filter that comes nearest for any other."""

    context: str
    relation: str
    name: str
    where: str | None


class Contexts(TypedDict):
    contexts: list[Context]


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
        "tasks": [ensemble.task.name for ensemble in model.pipeline.ensembles],
        "version": model.metadata.version,
        "items": len(model.data.catalogue),
        "users": len(model.data.users),
        "attributes": attribute_names(model.data.catalogue.table),
        "user_attributes": _user_attributes(model.data.people),
        "takes_context": model.settings.takes_context,
        "example_users": [user for user in users if user not in deleted],
        "notice": notice,
    }


def _user_attributes(people: People) -> dict[str, list[str]]:
    """A band of numbers goes by its lowest."""
    found: dict[str, list[str]] = {}
    for trait, lowest in enumerate(people.traits["lowest"]):
        name, value = people.spelled(trait)
        found.setdefault(name, []).append(value if lowest is None else f"{lowest:.15g}")
    return {name: sorted(spellings[:_USER_VALUES]) for name, spellings in found.items()}


def search(model: Recommender, text: str, most: int, offset: int) -> Cards:
    found = matching_items(model, text)
    return {"items": _cards(model.data.catalogue, found[offset : offset + most]), "total": len(found)}


def cards(model: Recommender, items: Sequence[str], context: str | None) -> Cards:
    catalogue = model.data.catalogue
    codes = catalogue.items.look_up(items)
    codes = codes[codes >= 0]
    found = _cards(catalogue, codes)
    if context is not None:
        fitting = holders(model.data, np.array([catalogue.graph.find(context)])).values
        for card, fits in zip(found, np.isin(codes, fitting).tolist(), strict=True):
            card["fits"] = fits
    return {"items": found, "total": len(found)}


def values(model: Recommender, attribute: str, text: str) -> Values:
    return {"values": suggested_values(model.data.catalogue, attribute, text, _SUGGESTIONS)}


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
        is_banded = model.data.catalogue.table.schema.get(relation) in (pl.Float64, pl.Datetime)
        is_value = edge is not None and edge % 2 == 0 and not is_banded
        found.append(
            {
                "context": node_id,
                "relation": relation,
                "name": name,
                "where": f"{relation}={node_id}" if is_value else None,
            }
        )
    return {"contexts": found}


def _cards(catalogue: Catalogue, items: Ints) -> list[Card]:
    edges = catalogue.graph.edges
    names = catalogue.graph.nodes["name"]
    relations = catalogue.graph.relations.ids
    attributes = catalogue.table[items].select("item", *attribute_names(catalogue.table))
    found: list[Card] = []
    for code, row in zip(items.tolist(), attributes.iter_rows(named=True), strict=True):
        facts = {
            name: value if isinstance(value, list) else [value if isinstance(value, str) else value_text(value)]
            for name, value in row.items()
            if name != "item" and value is not None
        }
        outgoing = np.arange(edges.offsets[code], edges.offsets[code + 1])
        for edge in outgoing[edges.relations[outgoing] % 2 == 0][:_EDGES_ON_A_CARD].tolist():
            if (relation := relations[int(edges.relations[edge]) // 2]) not in row:
                facts.setdefault(relation, []).append(names[int(edges.tails[edge])])
        found.append({"item": row["item"], "title": names[code], "facts": facts})
    return found
