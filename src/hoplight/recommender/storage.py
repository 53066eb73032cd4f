"""What a model folder holds: tables as Arrow, weights and indexes as safetensors, and the rest as JSON.

Loading maps the files and computes nothing from the log, which only an update reads through.
"""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from hoplight.data.arrays import Arrays
from hoplight.data.catalogue import GRAPH_TABLES, Catalogue
from hoplight.data.dataset import Dataset
from hoplight.data.derived import Derived, holders_in, over_catalogue
from hoplight.data.event_rows import GROUPS
from hoplight.data.events import Events
from hoplight.data.graph import KnowledgeGraph
from hoplight.data.id_index import index_to_store, stored_vocabulary
from hoplight.data.people import People
from hoplight.data.policy import Policy
from hoplight.data.profiling import with_timing
from hoplight.data.vocabulary import Vocabulary
from hoplight.ensemble.ensemble import Ensemble
from hoplight.ensemble.settings import Auto
from hoplight.ensemble.storage import restored, stored, under
from hoplight.errors import HoplightError
from hoplight.features.item_content import ItemContent
from hoplight.models.base.settings import Settings
from hoplight.query import PredictionKind
from hoplight.recommender.appeal import Appeal
from hoplight.recommender.folder import read_folder, read_manifest, write_folder
from hoplight.recommender.mapped import Content, arrays_in, table_in, write_arrays, write_table
from hoplight.recommender.migration import metadata_from_format_1, pipeline_from_format_1, tables_from_format_1
from hoplight.recommender.pipeline import Pipeline
from hoplight.recommender.prefetch import prefetch

_FALLBACKS = ("fallback", "rating fallback")
_APPEAL = "appeal"
_CONTENT = ("words", "vocabulary", "nodes", "vectors", "centres")
_WEIGHTS = "weights.safetensors"
_INDEXES = "indexes.safetensors"
_READ_BY_LISTS = (_WEIGHTS, "users.arrow", "items.arrow", "nodes.arrow", _INDEXES, "events.arrow")


@dataclass(frozen=True)
class FitRecord:
    """What it takes to repeat a fit, and to tell when that is due.

    Attributes:
        settings: The options as they were given, before validation filled in the others.
        events: How many the fit had.
        seconds: How long one process would take over it, if that is known.
        later_events: How many updates have learned since.
    """

    settings: dict[str, Any]
    events: int
    seed: int = 0
    time_budget: float | None = None
    seconds: float | None = None
    later_events: int = 0

    @classmethod
    def of(cls, settings: Settings, events: int, **facts: Any) -> Self:
        return cls(settings.model_dump(mode="json", exclude_unset=True), max(1, events), **facts)


@dataclass(frozen=True)
class ModelMetadata:
    """What is known about a fitted model, beside its weights. `calibrations` are the model's and the fallback's."""

    calibrations: list[dict[str, float]] = field(default_factory=lambda: [{}, {}])
    calibrated_as: PredictionKind = "score"
    validation: list[dict[str, Any]] = field(default_factory=list)
    curve: list[dict[str, Any]] = field(default_factory=list)
    importances: dict[str, dict[str, float]] = field(default_factory=dict)
    """For each task that has a ranker, each input's share of what moves its scores."""
    text_encoder: str | None = None
    schema: dict[str, Any] = field(default_factory=dict)
    """How the training tables were read, so that later files are read alike."""
    hidden: list[str] = field(default_factory=list)
    deleted_users: list[str] = field(default_factory=list)
    """Every user who was ever deleted. What files say of them does not count."""
    deleted_sessions: list[str] = field(default_factory=list)
    """The digests of their sessions."""
    masked_users: list[str] = field(default_factory=list)
    """Those of them whose events are still in the model, and unused until an update drops them."""
    event_offsets: dict[str, int] = field(default_factory=dict)
    """For each store, the position up to which the model has learned its events."""
    change_offsets: dict[str, int] = field(default_factory=dict)
    """The same for changes to the catalogue, and deletions."""
    last_fit: FitRecord | None = None
    version: str | None = None


def write_model(folder: Path, pipeline: Pipeline, metadata: ModelMetadata, replaces: str | None = None) -> str:
    """Gives the version under which it saved. With `replaces`, the folder must still hold that version."""
    catalogue = pipeline.data.catalogue
    ensembles: dict[str, Ensemble] = {ensemble.task.name: ensemble for ensemble in pipeline.ensembles}
    ensembles |= dict(zip(_FALLBACKS, pipeline.fallbacks, strict=False))
    described_ensembles, weights = stored(ensembles)
    if pipeline.appeal is not None:
        weights |= {f"{_APPEAL}/{name}": array for name, array in asdict(pipeline.appeal).items()}
    for name, array in weights.items():
        if not np.isfinite(array).all():
            raise HoplightError(
                f"The model's {name} are not all finite, so it was not saved. Set a lower `learning_rate`."
            )
    derived, content = Derived(), ItemContent.of(catalogue)
    in_use = tuple(name for name in _CONTENT if name in vars(content))
    derived.note([*holders_in(pipeline.data), ("content", content, in_use)])
    ids = {"ids/items": index_to_store(catalogue.items), "ids/users": index_to_store(pipeline.data.users)}
    indexes = derived.arrays | {name: index for name, index in ids.items() if index is not None}
    description = {
        "task": pipeline.task.name,
        "model": {"name": pipeline.settings.name, "settings": pipeline.settings.model_dump(mode="json")},
        "ensembles": described_ensembles,
        "data": described_data(pipeline.data),
        "derived": derived.description,
        "metadata": {name: value for name, value in asdict(metadata).items() if name != "version"},
    }

    def fill(place: Path) -> None:
        for name, table in (tables_of(pipeline.data) | _tables_of_revisions(pipeline) | derived.tables).items():
            write_table(table, place / f"{name}.arrow")
        write_arrays(weights, place / _WEIGHTS)
        write_arrays(indexes, place / _INDEXES)

    return write_folder(folder, description, fill, replaces)


def described_data(data: Dataset) -> dict[str, Any]:
    """What `dataset_from` needs beside the tables."""
    catalogue, events = data.catalogue, data.events
    return {
        "founders": catalogue.founders,
        "revisions": catalogue.revisions,
        "owners": events.owner_count,
        "ordered": events.ordered,
        "scale": events.scale,
        "policy": asdict(events.policy),
    }


def tables_of(data: Dataset) -> dict[str, pl.DataFrame]:
    catalogue = data.catalogue
    return {
        "items": catalogue.table,
        "item_times": catalogue.times,
        "nodes": catalogue.graph.nodes,
        "relations": catalogue.graph.relations.ids.to_frame("relation"),
        "triples": catalogue.graph.triples,
        "users": data.users.ids.to_frame("user"),
        "events": data.events.rows,
        "pairs": data.pairs,
        "user_facts": data.people.facts,
        "traits": data.people.traits,
        **{f"{name}_ids": ids.to_frame(name) for name, ids in data.events.group_ids.items()},
        **catalogue.sources,
    }


def _tables_of_revisions(pipeline: Pipeline) -> dict[str, pl.DataFrame]:
    if pipeline.revised is None:
        return {}
    latest = pipeline.revised.catalogue
    return {"revised_items": latest.table.select("item", *latest.revisions), "revised_times": latest.times}


def read_model(folder: Path, device: str) -> tuple[Pipeline, ModelMetadata]:
    description, files = read_folder(folder)
    prefetch([folder / description["version"] / name for name in _READ_BY_LISTS if name in files])
    return model_in(description, files, device)


def model_in(description: dict[str, Any], files: dict[str, Content], device: str) -> tuple[Pipeline, ModelMetadata]:
    """From a folder's manifest and the content of its files."""
    arrays = {name: arrays_in(content) for name, content in files.items() if name.endswith(".safetensors")}
    tables = {Path(name).stem: _table(name, content) for name, content in files.items() if name not in arrays}
    weights: Arrays
    if description["format"] == 1:
        description["data"]["policy"] = asdict(Policy(takes_back=False))
        tables_from_format_1(tables)
        described_ensembles, weights = pipeline_from_format_1(description, arrays, len(tables["items"]))
    else:
        described_ensembles, weights = description["ensembles"], arrays[_WEIGHTS]
    indexes = arrays.get(_INDEXES, {})
    data = dataset_from(tables, under("ids", indexes), description["data"])
    if indexes:
        derived = Derived(description["derived"], indexes, tables)
        derived.restore(holders_in(data))
        derived.restore([("content", ItemContent.of(data.catalogue), _CONTENT)])
    if description["format"] == 1:
        data.events = with_timing(data.events)
    ensembles = restored(described_ensembles, weights, data, device)
    fallbacks = tuple(ensembles.pop(role) for role in _FALLBACKS if role in ensembles)
    auto = Auto(**description["model"]["settings"]) if description["model"]["name"] == Auto.name else None
    appeal = Appeal(**counts) if (counts := under(_APPEAL, weights)) else None
    revised = None
    if "revised_items" in tables:
        latest = data.catalogue.revised(tables["revised_items"].drop("item"), tables["revised_times"])
        revised = over_catalogue(data, latest)
    pipeline = Pipeline(tuple(ensembles.values()), fallbacks, auto, appeal=appeal, revised=revised)
    return pipeline, _metadata(description)


def _table(name: str, content: Content) -> pl.DataFrame:
    """Format 1 has Parquet."""
    return pl.read_parquet(bytes(content)).rechunk() if name.endswith(".parquet") else table_in(content)


def dataset_from(tables: dict[str, pl.DataFrame], id_indexes: Arrays, about: dict[str, Any]) -> Dataset:
    users = stored_vocabulary(tables["users"]["user"], id_indexes.get("users"))
    items = stored_vocabulary(tables["items"]["item"], id_indexes.get("items"))
    graph = KnowledgeGraph(tables["nodes"], Vocabulary(tables["relations"]["relation"]), tables["triples"])
    sources = {name: tables[name] for name in GRAPH_TABLES if name in tables}
    revisions = about.get("revisions", {})
    catalogue = Catalogue(tables["items"], sources, about["founders"], tables["item_times"], graph, revisions)
    catalogue.knowing(items=items)
    scale = about["scale"] and tuple(about["scale"])
    group_ids = {name: tables[f"{name}_ids"][name] for name in GROUPS}
    sizes = len(catalogue), len(users), about["owners"]
    events = Events(tables["events"], *sizes, about["ordered"], scale, group_ids, Policy.restored(about["policy"]))
    return Dataset.from_parts(catalogue, users, events, tables["pairs"], People(tables["user_facts"], tables["traits"]))


def read_metadata(folder: Path) -> ModelMetadata:
    return _metadata(read_manifest(folder))


def member_names(folder: Path) -> set[str]:
    """Of the models that the manifest lists. It reads no table, so a process may fork afterwards."""
    ensembles = read_manifest(folder).get("ensembles", {})
    return {member["name"] for ensemble in ensembles.values() for member in ensemble["members"].values()}


def _metadata(description: dict[str, Any]) -> ModelMetadata:
    fields = metadata_from_format_1(description["facts"]) if description["format"] == 1 else description["metadata"]
    last_fit = fields.get("last_fit") and FitRecord(**fields["last_fit"])
    return ModelMetadata(**fields | {"last_fit": last_fit}, version=description["version"])
