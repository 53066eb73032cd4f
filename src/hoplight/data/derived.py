"""What requests need that is worked out from the whole log or graph. It is saved with a model, never rebuilt by one.

Each is a cached property. One that a folder lacks, as in format 1, is computed when it is first used.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from hoplight.data.appending import padded
from hoplight.data.arrays import Arrays
from hoplight.data.catalogue import Catalogue
from hoplight.data.dataset import Dataset
from hoplight.data.graph import Edges
from hoplight.data.id_index import index_to_store, stored_vocabulary
from hoplight.data.ragged import Ragged
from hoplight.data.vocabulary import Vocabulary

_OF_THE_LOG = (
    "times",
    "end",
    "has_users",
    "owner_ends",
    "_silences",
    "file_time_step",
    "user_row_counts",
    "by_owner",
    "name_codes",
    "given_kinds",
    "given_quantities",
    "_settled",
    "has_weaker_kinds",
    "weaker_interest",
    "histories",
    "barred",
)
_OF_NAMED_EVENTS = ("conversion_rates",)
_OF_EACH_ITEM = {"like_counts": 0, "log_like_counts": 0, "is_new": True}
"""With the value of an item that has no events."""
_OF_PEOPLE = ("owner_traits",)
_CONTAINERS: dict[str, Any] = {"Ragged": Ragged, "Edges": Edges}

Holder: TypeAlias = tuple[str, object, tuple[str, ...]]
"""A label, an object, and the names of some of its cached properties."""


def holders_in(data: Dataset) -> Iterator[Holder]:
    """One that is itself a property follows its holder."""
    events = data.events
    yield "events", events, (*_OF_THE_LOG, *_OF_EACH_ITEM, *(_OF_NAMED_EVENTS if events.policy.meanings else ()))
    yield "data", data, _OF_PEOPLE if len(data.people) else ()
    yield "people", data.people, ("_by_user",) if len(data.people.facts) else ()
    yield "catalogue", data.catalogue, ("has_features", "latest_time")
    graph = data.catalogue.ready_graph or data.catalogue.graph
    yield "graph", graph, ("edges",)
    yield "edges", graph.edges, ("neighbours", "degrees", "_relation_sizes")


@dataclass
class Derived:
    """A `description` for the manifest, and the arrays and tables of ids that it names."""

    description: dict[str, Any] = field(default_factory=dict)
    arrays: Arrays = field(default_factory=dict)
    tables: dict[str, pl.DataFrame] = field(default_factory=dict)

    def note(self, holders: Iterable[Holder]) -> None:
        for label, holder, names in holders:
            self.description[label] = {
                name: self._described(getattr(holder, name), f"{label}/{name}") for name in names
            }

    def restore(self, holders: Iterable[Holder]) -> None:
        for label, holder, names in holders:
            stored = self.description.get(label, {})
            vars(holder).update({name: self._restored(stored[name]) for name in names if name in stored})

    def _described(self, value: Any, name: str) -> Any:
        if isinstance(value, np.ndarray) and value.strides == (0,) and len(value):
            return {"constant": value[0].item(), "dtype": value.dtype.name, "length": len(value)}
        if isinstance(value, np.ndarray):
            # Where nothing was taken back, the settled kinds and quantities are the given arrays themselves.
            name = next((known for known, array in self.arrays.items() if array is value), name)
            self.arrays[name] = value
            return name
        if isinstance(value, tuple):
            return [self._described(part, f"{name}/{place}") for place, part in enumerate(value)]
        if isinstance(value, csr_array):
            return {"sparse": self._described((value.data, value.indices, value.indptr), name), "shape": value.shape}
        if isinstance(value, Vocabulary):
            table = name.replace("/", "_")
            self.tables[table] = value.ids.to_frame("id")
            return {"ids": table, "index": self._described(index_to_store(value), f"{name}/index")}
        if type(value).__name__ in _CONTAINERS:
            parts = {one.name: self._described(getattr(value, one.name), f"{name}/{one.name}") for one in fields(value)}
            return {"type": type(value).__name__, "parts": parts}
        return value.item() if isinstance(value, np.generic) else value

    def _restored(self, about: Any) -> Any:
        match about:
            case str():
                return self.arrays[about]
            case list():
                return tuple(map(self._restored, about))
            case {"constant": constant, "dtype": dtype, "length": length}:
                return np.broadcast_to(np.array(constant, dtype), length)
            case {"sparse": parts, "shape": shape}:
                return csr_array(self._restored(parts), shape=tuple(shape))
            case {"ids": table, "index": index}:
                return stored_vocabulary(self.tables[table]["id"], self._restored(index))
            case {"type": container, "parts": parts}:
                return _CONTAINERS[container](**{name: self._restored(part) for name, part in parts.items()})
        return about


def over_catalogue(data: Dataset, catalogue: Catalogue) -> Dataset:
    """`Dataset.with_catalogue`, keeping what has been worked out from the log."""
    moved = data.with_catalogue(catalogue)
    _carry(data, moved, _OF_PEOPLE)
    if moved.events is not data.events:
        _carry(data.events, moved.events, _OF_THE_LOG + _OF_NAMED_EVENTS)
        for name in _OF_EACH_ITEM.keys() & vars(data.events).keys():
            vars(moved.events)[name] = padded(getattr(data.events, name), len(catalogue), _OF_EACH_ITEM[name])
    return moved


def _carry(source: object, target: object, names: tuple[str, ...]) -> None:
    vars(target).update({name: vars(source)[name] for name in names if name in vars(source)})
