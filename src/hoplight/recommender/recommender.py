"""A fitted model, as users meet it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self, Unpack

import numpy as np
import polars as pl

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.catalogue import GRAPH_TABLES, Catalogue
from hoplight.data.dataset import Dataset
from hoplight.data.derived import over_catalogue
from hoplight.data.queries import LiveLikes, Pairs
from hoplight.data.tasks import CLICK
from hoplight.ensemble.drift import drift_through
from hoplight.ensemble.ensemble import Ensemble, Ranker
from hoplight.errors import HoplightError, unknown_name
from hoplight.models.base.settings import Settings
from hoplight.query import OPTION_FIELDS, QUERY_FIELDS, Id, ListOptions, PredictionKind, Request, TaskName
from hoplight.recommender.calibration import Calibration
from hoplight.recommender.items import revisable_columns, with_file_items
from hoplight.recommender.pipeline import Pipeline
from hoplight.recommender.plain_list import plain_list
from hoplight.recommender.predictions import Predictor
from hoplight.recommender.reasons import ReasonWriter
from hoplight.recommender.requests import Columns, LiveHistory, LiveUsers, encode, encode_pairs, query_columns
from hoplight.recommender.reranking import Feedback, Reranker
from hoplight.recommender.result import Result, source_column
from hoplight.recommender.rules import Rulebook
from hoplight.recommender.storage import ModelMetadata, write_model
from hoplight.recommender.wording import Wording
from hoplight.tables import ReadOptions, Source, as_id, read_items, read_pairs_to_predict, read_table
from hoplight.tables.schema import for_new_items
from hoplight.training.run import Run

MOST_RESULTS = 500_000_000
_CACHED_CONDITIONS = 64
_DEFAULT_OPTIONS: Any = {name: option.default for name, option in OPTION_FIELDS.items()}


@dataclass(frozen=True)
class Provenance:
    """The folder that a model was loaded from or saved to, and its store. `is_changed` since then."""

    folder: Path | None = None
    version: str | None = None
    store: str | None = field(default=None, repr=False)
    is_changed: bool = False


@dataclass(eq=False, repr=False)
class Recommender:
    """A fitted model: what `fit`, `update` and `load` return.

    Any number of threads may ask one at once, as long as none changes it. Change a `copy` of one that is in use.
    """

    pipeline: Pipeline
    metadata: ModelMetadata
    provenance: Provenance = field(default_factory=Provenance)
    wording: Wording = field(default_factory=Wording.read)
    live_likes: LiveLikes | None = None
    """Everyone's latest events, which a server keeps up to date."""
    _permitted: dict[tuple[str, ...], Ints] = field(default_factory=dict, init=False)
    _rulebook: Rulebook | None = None
    _shares_weights: bool = False

    @property
    def data(self) -> Dataset:
        """The catalogue and the events that the model holds."""
        return self.pipeline.revised or self.pipeline.data

    @property
    def settings(self) -> Settings:
        """The model's settings, with what `fit` chose on validation."""
        return self.pipeline.settings

    @property
    def task(self) -> TaskName:
        """The task that the model was fitted for."""
        return self.pipeline.task.name

    @property
    def validation(self) -> pl.DataFrame:
        """What `fit` measured on held-out data, for the model and the baselines."""
        return pl.DataFrame(self.metadata.validation)

    @property
    def importances(self) -> pl.DataFrame:
        """For each `task` of `auto` that has a ranker: each `feature`, and its `share` of what moves the scores."""
        rows = [(task, *pair) for task, shares in self.metadata.importances.items() for pair in shares.items()]
        return pl.DataFrame(rows, {"task": pl.String, "feature": pl.String, "share": pl.Float64}, orient="row")

    def recommend(
        self, queries: "Source | Sequence[Mapping[str, Any]] | None" = None, **request: Unpack[Request]
    ) -> pl.DataFrame:
        """The best items for one query, or for each of many.

        Returns a frame with `query`, `rank`, `item`, `title`, `score`, `source` and `skipped`.

        Args:
            queries: Many queries: a frame, a file or a list of dictionaries, with the fields from `user` to `exclude`.
        """
        if queries is None and not self.metadata.hidden and self.live_likes is None:
            listed = plain_list(self.pipeline, self.data, self._masked_users, request)
            if listed is not None:
                return listed
        query: dict[str, Any] = {}
        options: Any = {}
        for name, value in request.items():
            if name not in QUERY_FIELDS and name not in OPTION_FIELDS:
                raise unknown_name("query field or option", name, [*QUERY_FIELDS, *OPTION_FIELDS])
            if value is not None:
                (query if name in QUERY_FIELDS else options)[name] = value
        columns, size = query_columns(queries, query)
        return self.answer(columns, size, options).to_frame()

    recommend.__doc__ = (recommend.__doc__ or "").rstrip() + "".join(
        f"\n            {name}: {one.description}" for name, one in (QUERY_FIELDS | OPTION_FIELDS).items()
    )

    def answer(
        self,
        columns: Columns,
        size: int,
        options: ListOptions,
        live: Mapping[str, LiveHistory] | None = None,
        feedback: Feedback | None = None,
    ) -> Result:
        """`recommend`, for `size` queries that have been checked into `columns`, and with users' `live` events."""
        options = _DEFAULT_OPTIONS | options
        k: Any = options["k"]
        if isinstance(k, bool) or not isinstance(k, (int, np.integer)) or k < 1:
            raise HoplightError(f"k must be a whole number of 1 or more, not {k!r}.")
        k = int(k)
        if any(columns.get("context", ())) and not self.settings.takes_context:
            raise HoplightError(f"{self.settings.name} takes no context. Filter with `where`, or fit multisage.")
        data = self.data
        queries, skipped = encode(columns, size, data, options, self.live_users(live), self.pipeline.repeats_clicks)
        permitted = self.permitted(options["candidates"], options["where"] or ())
        if size * min(k, permitted.size) > MOST_RESULTS:
            raise HoplightError(
                f"That asks for more than {MOST_RESULTS:,} results. Lower k, or send fewer queries at once."
            )
        reranker = Reranker.of(self.rulebook, size, options, self._log_odds, feedback)
        lists = self.pipeline.lists(queries, permitted, k, reranker)
        reasons = self.pipeline.explain(queries, lists, self._reason_writer) if options["explain"] else None
        return Result(data.catalogue, lists, self.pipeline.sources, skipped, reasons, self.metadata.version, reranker)

    def _log_odds(self, ensemble: Ensemble, scores: Floats) -> Floats:
        return self.predictor.log_odds(ensemble, scores)

    @property
    def rulebook(self) -> Rulebook:
        """Reads rules against the model's data."""
        rulebook, pipeline = self._rulebook, self.pipeline
        if rulebook is None or rulebook.indexed is not pipeline.data or rulebook.appeal is not pipeline.appeal:
            rulebook = Rulebook(pipeline.data, pipeline.appeal)
        self._rulebook = rulebook = rulebook if rulebook.data is self.data else rulebook.following(self.data)
        return rulebook

    @property
    def predictor(self) -> Predictor:
        """Turns the model's scores into predictions."""
        return Predictor(self.pipeline, self.metadata)

    def predict(
        self, pairs: Source, options: ReadOptions | None = None, kind: PredictionKind | None = None
    ) -> pl.DataFrame:
        """A figure for each pair of a person and an item.

        Returns the rows of `pairs`, with a `prediction` and its `source`.

        Args:
            pairs: A frame or a file. Each row has an `item`, and a `user` or a `history`.
            options: How to read it.
            kind: One of `prediction_kinds`. By default the first.
        """
        task = self.predictor.task_behind(kind)
        given, clean, _ = read_pairs_to_predict(pairs, options or ReadOptions())
        encoded = encode_pairs(clean, self.data, task, self.live_users())
        predictions, fell_back = self.predictions(encoded)
        sources = source_column(self.pipeline.sources_for(task), fell_back)
        return given.with_columns(pl.Series("prediction", predictions), sources)

    @property
    def prediction_kinds(self) -> dict[PredictionKind, str]:
        """The kinds of figure that `predict` can give, the default first, and what each means."""
        return self.predictor.kinds

    def predictions(self, pairs: Pairs) -> tuple[Floats, Bools]:
        """`predict` for numbered `pairs`. Also says which of them the fallback answered."""
        return self.predictor.predictions(pairs, self.rulebook.log_appeal)

    def contexts(self, item: Id, most: int = 5, k: int = 5, explain: bool = False) -> pl.DataFrame:
        """An item's main contexts, and the related items under each.

        Args:
            item: The item.
            most: The number of contexts.
            k: The number of related items under each.
            explain: Say why.
        """
        if not self.settings.takes_context:
            raise HoplightError(f"{self.settings.name} takes no context. Fit multisage.")
        (code,) = self.data.catalogue.items.look_up([as_id(item)])
        nodes = self.pipeline.main_contexts(int(code))[:most] if code >= 0 else np.zeros(0, np.int64)
        names = self.data.catalogue.graph.nodes["id"].gather(nodes)
        lists = self.recommend([{"item": item, "context": name} for name in names], k=k, explain=explain)
        return lists.select(names.gather(lists["query"]).alias("context"), pl.exclude("query"))

    def add_items(self, items: Source, **tables: Source) -> None:
        """Makes items recommendable at once, from what they are.

        Args:
            items: An items table. A value given for a known item replaces its own. A new title, price, stock flag or
                other private value holds in filters, rules and results at once, and in scores from the next update.
            tables: Further rows of `graph`, `links`, `entities` and `mentions`.
        """
        for name in tables.keys() - set(GRAPH_TABLES):
            raise unknown_name("table", name, GRAPH_TABLES)
        rows, source, _ = read_items(items, for_new_items(self.metadata.schema))
        graph_tables = {name: read_table(name, table)[0] for name, table in tables.items()}
        encoder, is_revisable = self.metadata.text_encoder, revisable_columns(self.metadata.schema)
        self.take_catalogue(with_file_items(self.data.catalogue, rows, source, graph_tables, encoder, is_revisable))
        self.provenance = replace(self.provenance, is_changed=True)

    def take_catalogue(self, catalogue: Catalogue) -> None:
        """Moves on to a catalogue that extends the model's own. It is indexed again only if it has to be."""
        if catalogue is self.data.catalogue:
            return
        data = over_catalogue(self.data, catalogue)
        if catalogue.origin is self.data.catalogue.origin:
            self.pipeline = replace(self.pipeline, revised=data)
        elif self.pipeline.can_append(catalogue):
            self.pipeline = self.pipeline.with_items(data)
        else:
            self.reindex(data)
        self._forget()

    def reindex(self, data: Dataset) -> None:
        """Moves on to `data`, which extends the model's own, without training."""
        self._prepare_to_change()
        self.pipeline.reindex(_settled(data))

    def _prepare_to_change(self) -> None:
        self.pipeline = self.pipeline.to_change(self._shares_weights)
        self._shares_weights = False
        self._forget()

    def _forget(self) -> None:
        self.__dict__.pop("_reason_writer", None)
        self._permitted.clear()

    def learn(self, data: Dataset, fresh: Bools, run: Run, rankers: Sequence[Ranker | None] = ()) -> None:
        """Moves on to `data`, and trains on its `fresh` events. Each calibration moves along with its members' scores.

        Any `rankers` take the places of the ensembles' own, whose scale they must have.
        """
        self._prepare_to_change()
        data = _settled(data)
        pipeline = self.pipeline
        for ensemble, ranker in zip(pipeline.ensembles, rankers, strict=False):
            ensemble.ranker = ranker or ensemble.ranker
        calibrations = list(self.metadata.calibrations)
        calibrated = (pipeline.ensemble_for(CLICK), pipeline.fallback)
        for place, ensemble in enumerate([*pipeline.ensembles, *pipeline.fallbacks]):
            share = run.within(1 / max(1, len(pipeline.ensembles) - place))
            role = next((role for role, one in enumerate(calibrated) if one is ensemble), None)
            update = partial(ensemble.update, data, fresh, share)
            if role is None or not calibrations[role]:
                update()
            else:
                drift = drift_through(update, ensemble)
                calibrations[role] = asdict(Calibration(**calibrations[role]).following(drift))
        self.amend(calibrations=calibrations)

    def hide_items(self, items: Iterable[Id], hidden: bool = True) -> None:
        """Keeps items out of every list. Histories may still hold them.

        Args:
            items: Their ids.
            hidden: False lets them back in.
        """
        ids = {as_id(item) for item in ([items] if isinstance(items, str) else items)}
        before = set(self.metadata.hidden)
        self.amend(hidden=sorted(before | ids if hidden else before - ids))
        self.provenance = replace(self.provenance, is_changed=True)

    def amend(self, **metadata: Any) -> None:
        """Replaces fields of the model's `metadata`."""
        self.metadata = replace(self.metadata, **metadata)
        self.__dict__.pop("_masked_users", None)
        self._forget()

    def item_vectors(self) -> pl.DataFrame:
        """A frame with each `item` and its `vector`."""
        vectors = self.pipeline.item_vectors()
        if vectors is None:
            raise HoplightError(f"{self.settings.name} has no item vectors. Fit one of the papers' models.")
        return pl.DataFrame({"item": self.data.catalogue.items.ids, "vector": vectors})

    def copy(self, shares_weights: bool = False) -> Self:
        """A model that can be changed while this one goes on answering.

        Args:
            shares_weights: Puts off the copying until the copy needs it. This model must then stay as it is.
        """
        pipeline = self.pipeline if shares_weights else self.pipeline.copy()
        return replace(self, pipeline=pipeline, _shares_weights=shares_weights)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes a model folder. If items have been added, the catalogue is indexed again first.

        Args:
            folder: A new place, or an earlier model, which is replaced atomically. Changes to a model that was loaded
                from there are refused if someone else has replaced it since.
        """
        place, origin = Path(folder).resolve(), self.provenance
        replaces = origin.version if origin.is_changed and origin.folder == place else None
        if self.data.catalogue.indexed is not None:
            settled = self.copy(shares_weights=True)
            settled.reindex(self.data)
            self.pipeline = settled.pipeline
        version = write_model(Path(folder), self.pipeline, self.metadata, replaces)
        self.amend(version=version)
        self.provenance = Provenance(place, version, origin.store)

    def known_users(self) -> pl.Series:
        """The ids of those who have a history, and have not been deleted."""
        users = self.data.users.ids.filter(self.data.events.seen.lengths[: len(self.data.users)] > 0)
        return users.filter(~users.is_in(self.metadata.masked_users))

    def live_users(self, histories: Mapping[str, LiveHistory] | None = None) -> LiveUsers:
        """The users whose events the model holds and must not use, beside some users' live `histories`."""
        return LiveUsers(self._masked_users, histories or {}, self.live_likes)

    def permitted(self, candidates: "Source | Iterable[Id] | None" = None, where: str | Sequence[str] = ()) -> Ints:
        """The items that are not hidden, meet each condition in `where`, and are among any `candidates`: `1 × C`."""
        catalogue = self.data.catalogue
        conditions = (where,) if isinstance(where, str) else tuple(where)
        if (permitted := self._permitted.get(conditions)) is None:
            allowed = np.ones(len(catalogue) + 1, np.bool_)
            allowed[catalogue.items.look_up(self.metadata.hidden) if self.metadata.hidden else []] = False
            allowed = np.logical_and.reduce([allowed[:-1], *map(self.rulebook.meeting, conditions)])
            if len(self._permitted) >= _CACHED_CONDITIONS:
                self._permitted.clear()
            permitted = catalogue.everything if allowed.all() else np.flatnonzero(allowed)[None]
            self._permitted[conditions] = permitted
        if candidates is None:
            return permitted
        if isinstance(candidates, str) or not isinstance(candidates, Iterable) or hasattr(candidates, "columns"):
            named = catalogue.items.encode(read_table("candidates", candidates)[0]["item"])
        else:
            named = catalogue.items.look_up([as_id(one) for one in candidates])
        return permitted[:, np.isin(permitted[0], named)]

    @cached_property
    def _masked_users(self) -> frozenset[str]:
        return frozenset(self.metadata.masked_users)

    @cached_property
    def _reason_writer(self) -> ReasonWriter:
        return ReasonWriter(self.data, self.metadata.schema, self.wording)

    def __repr__(self) -> str:
        return f"<Recommender {self.settings.name} for {self.task}, of {len(self.data.catalogue):,} items>"


def _settled(data: Dataset) -> Dataset:
    """With every revision and added item in its index, as training needs it."""
    return data if data.catalogue.is_settled else over_catalogue(data, data.catalogue.settled())
