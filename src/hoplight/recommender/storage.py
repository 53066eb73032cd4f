"""What a model folder holds: the numbered data as Parquet, the weights as safetensors, and the rest as JSON."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from safetensors import numpy as safetensors

from hoplight.data.catalogue import GRAPH_TABLES, Catalogue
from hoplight.data.dataset import Dataset
from hoplight.data.events import GROUPS, Events
from hoplight.data.graph import KnowledgeGraph
from hoplight.data.vocabulary import Vocabulary
from hoplight.errors import HoplightError
from hoplight.models.registry import create, settings_for
from hoplight.recommender.folder import read_folder, read_manifest, write_folder
from hoplight.recommender.migration import metadata_from_format_1, tables_from_format_1
from hoplight.recommender.ranking import Ranker

_ROLES = ("model", "fallback")


@dataclass(frozen=True)
class ModelMetadata:
    """What is known about a fitted model, beside its weights. `calibrations` are the model's and the fallback's."""

    calibrations: list[dict[str, float]] = field(default_factory=lambda: [{}, {}])
    validation: list[dict[str, Any]] = field(default_factory=list)
    curve: list[dict[str, Any]] = field(default_factory=list)
    text_encoder: str | None = None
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
    version: str | None = None


def write_model(folder: Path, ranker: Ranker, metadata: ModelMetadata, replaces: str | None = None) -> str:
    """Gives the version under which it saved. With `replaces`, the folder must still hold that version."""
    data, models = ranker.model.data, {role: getattr(ranker, role) for role in _ROLES}
    catalogue, events = data.catalogue, data.events
    tables = {
        "items": catalogue.table,
        "nodes": catalogue.graph.nodes,
        "relations": catalogue.graph.relations.ids.to_frame("relation"),
        "triples": catalogue.graph.triples,
        "users": data.users.ids.to_frame("user"),
        "events": events.rows,
        "pairs": data.pairs,
        "item_times": catalogue.times,
        **{f"{name}_ids": ids.to_frame(name) for name, ids in events.group_ids.items()},
        **catalogue.sources,
    }
    # The safetensors writer takes an array's memory as it lies, whatever its strides.
    states = {
        role: {key: np.ascontiguousarray(array).reshape(array.shape) for key, array in model.state().items()}
        for role, model in models.items()
    }
    for key, array in (pair for state in states.values() for pair in state.items()):
        if not np.isfinite(array).all():
            raise HoplightError(
                f"The model's {key} are not all finite, so it was not saved. Set a lower `learning_rate`."
            )
    description = {
        "task": ranker.model.task,
        **{
            role: {"name": model.settings.name, "settings": model.settings.model_dump(mode="json")}
            for role, model in models.items()
        },
        "data": {
            "founders": catalogue.founders,
            "owners": events.owner_count,
            "ordered": events.ordered,
            "scale": events.scale,
        },
        "metadata": {name: value for name, value in asdict(metadata).items() if name != "version"},
    }

    def fill(place: Path) -> None:
        for name, table in tables.items():
            table.write_parquet(place / f"{name}.parquet")
        for role, state in states.items():
            # `save_file` would ignore the umask.
            (place / f"{role}.safetensors").write_bytes(safetensors.save(state))

    return write_folder(folder, description, fill, replaces)


def read_model(folder: Path, device: str) -> tuple[Ranker, ModelMetadata]:
    description, files = read_folder(folder)
    tables = {Path(name).stem: pl.read_parquet(content) for name, content in files.items() if name.endswith(".parquet")}
    if description["format"] == 1:
        tables_from_format_1(tables)
    about, users = description["data"], Vocabulary(tables["users"]["user"])
    graph = KnowledgeGraph(tables["nodes"], Vocabulary(tables["relations"]["relation"]), tables["triples"])
    sources = {name: tables[name] for name in GRAPH_TABLES if name in tables}
    catalogue = Catalogue(tables["items"], sources, about["founders"], graph, tables["item_times"])
    scale = about["scale"] and tuple(about["scale"])
    group_ids = {name: tables[f"{name}_ids"][name] for name in GROUPS}
    events = Events(tables["events"], len(catalogue), len(users), about["owners"], about["ordered"], scale, group_ids)
    data = Dataset.from_parts(catalogue, users, events, tables["pairs"])
    models = []
    for role in _ROLES:
        settings = settings_for(description[role]["name"], description[role]["settings"])
        models.append(create(settings, data, description["task"], device))
        models[-1].restore(safetensors.load(files.pop(f"{role}.safetensors")))
    return Ranker(models[0], models[1]), _metadata(description)


def read_metadata(folder: Path) -> ModelMetadata:
    return _metadata(read_manifest(folder))


def _metadata(description: dict[str, Any]) -> ModelMetadata:
    fields = metadata_from_format_1(description["facts"]) if description["format"] == 1 else description["metadata"]
    return ModelMetadata(**fields, version=description["version"])
