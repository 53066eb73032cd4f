"""A fitted model, as users meet it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from hoplight.data.arrays import Floats, Ints
from hoplight.data.catalogue import GRAPH_TABLES
from hoplight.data.dataset import Dataset
from hoplight.data.tasks import Task
from hoplight.errors import HoplightError, unknown_name
from hoplight.models.contract import Queries
from hoplight.models.settings import Settings
from hoplight.models.text import with_text_vectors
from hoplight.recommender.answers import as_frame, sources
from hoplight.recommender.calibration import Calibration
from hoplight.recommender.filters import meets, read_cap
from hoplight.recommender.ranking import Pairs, Ranker
from hoplight.recommender.requests import Columns, columns_of, encode, frame_columns
from hoplight.recommender.storage import Facts, read_model, write_model
from hoplight.tables import ReadOptions, Source, as_id, read_pairs_to_predict, read_table

Id: TypeAlias = str | int
MOST_RESULTS = 500_000_000
_REMEMBERED_CONDITIONS = 64


@dataclass(eq=False, repr=False)
class Recommender:
    """What `fit` and `load` return."""

    ranker: Ranker
    facts: Facts
    _conditions: dict[tuple[str, ...], Ints] = field(default_factory=dict, init=False)

    @property
    def data(self) -> Dataset:
        return self.ranker.model.data

    @property
    def settings(self) -> Settings:
        """The model's settings, with what `fit` chose on validation."""
        settings: Settings = self.ranker.model.settings
        return settings

    @property
    def task(self) -> Task:
        return self.ranker.model.task

    @property
    def validation(self) -> pl.DataFrame:
        """What `fit` measured on held-out data, for the model and the baselines."""
        return pl.DataFrame(self.facts.validation)

    def recommend(
        self,
        queries: "Source | Sequence[Mapping[str, Any]] | None" = None,
        *,
        user: Id | None = None,
        history: Iterable[Id] | None = None,
        ratings: Iterable[float | None] | None = None,
        session: Iterable[Id] | None = None,
        item: Id | None = None,
        context: str | None = None,
        exclude: Iterable[Id] | None = None,
        k: int = 10,
        candidates: "Source | Iterable[Id] | None" = None,
        where: str | Sequence[str] = (),
        at_most: str | None = None,
        include_seen: bool | None = None,
        explain: bool = False,
    ) -> pl.DataFrame:
        """The best `k` items for one query, or for each row of `queries`, which has the same fields.

        `user` and `history` (oldest first, perhaps with `ratings`) ask for a feed, `session` for the next click, and
        `item` for related items, perhaps under a `context`. `candidates` and `where` (`"genre=Comedy"`) limit the
        choice, and `at_most` (`"director=2"`) varies it. By default a feed leaves out what was seen, a session may
        repeat itself, and an item is not related to itself: `include_seen` overrules that either way.
        """
        query = {
            "user": user,
            "history": history,
            "ratings": ratings,
            "session": session,
            "item": item,
            "context": context,
        }
        columns, size = self._columns(queries, query, exclude)
        if isinstance(k, bool) or not isinstance(k, int | np.integer) or k < 1:
            raise HoplightError(f"k must be a whole number of 1 or more, not {k!r}.")
        if any(columns.get("context", ())) and not self.settings.takes_context:
            raise HoplightError(f"{self.settings.name} takes no context. Filter with `where`, or fit multisage.")
        requests, permitted = encode(columns, size, self.data, include_seen), self.permitted(candidates, where)
        if size * min(k, permitted.size) > MOST_RESULTS:
            raise HoplightError(
                f"That asks for more than {MOST_RESULTS:,} results. Lower k, or send fewer queries at once."
            )
        if at_most is None:
            lists = self.ranker.rank(requests, permitted, k)
        else:
            lists = self.ranker.rank_capped(requests, permitted, k, *read_cap(self.data.catalogue, at_most))
        return as_frame(self.ranker, requests, lists, explain)

    def predict(self, pairs: Source, options: ReadOptions | None = None) -> pl.DataFrame:
        """The rows of `pairs`, with a `prediction` and its `source`. Each row has an `item`, and a `user` or `history`.

        A model that was fitted for ratings predicts one. Any other gives the probability of a click.
        """
        given, clean, _ = read_pairs_to_predict(pairs, options or ReadOptions())
        predictions, fell_back = self.predictions(encode_pairs(clean, self.data, self.ranker.model.pair_task))
        return given.with_columns(pl.Series("prediction", predictions), sources(self.ranker, fell_back))

    def predictions(self, pairs: Pairs) -> tuple[Floats, np.ndarray]:
        scores, fell_back = self.ranker.score_pairs(pairs)
        if pairs.queries.task == "rating":
            return np.clip(scores.astype(np.float64), *self.data.events.scale or (None, None)), fell_back
        own, fallback = (Calibration(**values) for values in self.facts.calibrations)
        return np.where(fell_back, fallback(scores), own(scores)), fell_back

    def contexts(self, item: Id, most: int = 5, k: int = 5, explain: bool = False) -> pl.DataFrame:
        """The item's main contexts, and the `k` related items under each."""
        if not self.settings.takes_context:
            raise HoplightError(f"{self.settings.name} takes no context. Fit multisage.")
        (code,) = self.data.catalogue.items.look_up([as_id(item)])
        nodes = self.ranker.model.main_contexts(int(code))[:most] if code >= 0 else np.zeros(0, np.int64)
        names = self.data.catalogue.graph.nodes["id"].gather(nodes)
        lists = self.recommend([{"item": item, "context": name} for name in names], k=k, explain=explain)
        return lists.select(names.gather(lists["query"]).alias("context"), pl.exclude("query"))

    def add_items(self, items: Source, **tables: Source) -> None:
        """Makes items recommendable at once, from what they are.

        `graph`, `links`, `entities` and `mentions` may follow.

        A value given for a known item replaces its own.
        """
        for name in tables.keys() - set(GRAPH_TABLES):
            raise unknown_name("table", name, GRAPH_TABLES)
        rows = with_text_vectors(read_table("items", items)[0], self.facts.text_encoder, self.data.catalogue.table)
        catalogue = self.data.catalogue.extended(
            rows, {name: read_table(name, source)[0] for name, source in tables.items()}
        )
        data = self.data.with_catalogue(catalogue)
        for model in (self.ranker.model, self.ranker.fallback):
            model.adopt(data)
        self._conditions.clear()

    def hide_items(self, items: Iterable[Id], hidden: bool = True) -> None:
        """Keeps items out of every list, or with `hidden=False` lets them back in. Histories may still hold them."""
        ids, before = {as_id(item) for item in ([items] if isinstance(items, str) else items)}, set(self.facts.hidden)
        self.facts = replace(self.facts, hidden=sorted(before | ids if hidden else before - ids))
        self._conditions.clear()

    def item_vectors(self) -> pl.DataFrame:
        """`item` and `vector`."""
        vectors = self.ranker.model.item_vectors()
        if vectors is None:
            raise HoplightError(f"{self.settings.name} has no item vectors. Fit one of the papers' models.")
        return pl.DataFrame({"item": self.data.catalogue.items.ids, "vector": vectors})

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes a model folder. An earlier model there is replaced atomically, and any other folder is refused."""
        self.facts = replace(self.facts, version=write_model(Path(folder), self.ranker, self.facts))

    def permitted(self, candidates: "Source | Iterable[Id] | None" = None, where: str | Sequence[str] = ()) -> Ints:
        """The items that a list may hold, as `1 × C` candidates."""
        catalogue, conditions = self.data.catalogue, (where,) if isinstance(where, str) else tuple(where)
        if (permitted := self._conditions.get(conditions)) is None:
            allowed = np.ones(len(catalogue) + 1, np.bool_)
            allowed[catalogue.items.look_up(self.facts.hidden) if self.facts.hidden else []] = False
            allowed = np.logical_and.reduce([allowed[:-1], *(meets(catalogue, one) for one in conditions)])
            if len(self._conditions) >= _REMEMBERED_CONDITIONS:
                self._conditions.clear()
            permitted = self._conditions[conditions] = (
                catalogue.everything if allowed.all() else np.flatnonzero(allowed)[None]
            )
        if candidates is None:
            return permitted
        if isinstance(candidates, str | os.PathLike) or hasattr(candidates, "columns"):
            named = catalogue.items.encode(read_table("candidates", candidates)[0]["item"])
        else:
            named = catalogue.items.look_up([as_id(one) for one in candidates])
        return permitted[:, np.isin(permitted[0], named)]

    def _columns(self, queries: Any, query: dict[str, Any], exclude: Iterable[Id] | None) -> tuple[Columns, int]:
        if queries is None:
            if all(query[name] is None for name in ("user", "history", "session", "item")):
                raise HoplightError("Say what to recommend for: a user, a history, a session, an item, or queries.")
            return columns_of([{**query, "exclude": exclude}]), 1
        if given := [name for name, value in query.items() if value is not None]:
            raise HoplightError(f"Give either queries or a {given[0]}. Make `{given[0]}` a column of the queries.")
        if isinstance(queries, list | tuple):
            columns, size = columns_of(queries), len(queries)
        else:
            frame = read_table("queries", queries)[0]
            columns, size = frame_columns(frame), len(frame)
        for shared in columns_of([{"exclude": exclude}]).get("exclude", ()):
            columns = {**columns, "exclude": [[*(own or ()), *shared] for own in columns.get("exclude", [None] * size)]}
        return columns, size

    def __repr__(self) -> str:
        return f"<Recommender {self.settings.name} for {self.task}, of {len(self.data.catalogue):,} items>"


def encode_pairs(rows: pl.DataFrame, data: Dataset, task: Task) -> Pairs:
    """`rows` has `item`, and `user` or `history`. Rows of one user share a query."""
    items = data.catalogue.items.encode(rows["item"])
    if "history" in rows.columns:
        asked = frame_columns(rows.select(name for name in ("user", "history", "ratings") if name in rows.columns))
        return Pairs(
            replace(encode(asked, len(rows), data, include_seen=True).queries, task=task), np.arange(len(rows)), items
        )
    users, places = np.unique(data.users.encode(rows["user"]), return_inverse=True)
    return Pairs(Queries.of(task, data.events.histories.take(users), users), places, items)


def load(folder: str | os.PathLike[str], device: str = "cpu", approximate: bool = False) -> Recommender:
    """Opens a model folder. Nothing in it is executed. `approximate` searches a very large catalogue by an index."""
    ranker, facts = read_model(Path(folder), device)
    return Recommender(replace(ranker, approximate=approximate), facts)
