"""What a model folder holds: the numbered data as Parquet, the weights as safetensors, and the rest as JSON."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from safetensors import numpy as safetensors

from hoplight.data.catalogue import GRAPH_TABLES, Catalogue
from hoplight.data.dataset import Dataset
from hoplight.data.events import Events
from hoplight.data.graph import KnowledgeGraph
from hoplight.data.vocabulary import Vocabulary
from hoplight.errors import HoplightError
from hoplight.models.registry import create, settings_for
from hoplight.recommender.folder import read_folder, write_folder
from hoplight.recommender.ranking import Ranker

_ROLES = ("model", "fallback")


@dataclass(frozen=True)
class Facts:
    """What is known about a fitted model, beside its weights. `calibrations` are the model's and the fallback's."""

    calibrations: list[dict[str, float]] = field(default_factory=lambda: [{}, {}])
    validation: list[dict[str, Any]] = field(default_factory=list)
    curve: list[dict[str, Any]] = field(default_factory=list)
    text_encoder: str | None = None
    hidden: list[str] = field(default_factory=list)
    marks: dict[str, Any] = field(default_factory=dict)
    """How far into each event store the model has learned."""
    version: str | None = None


def write_model(folder: Path, ranker: Ranker, facts: Facts) -> str:
    """Gives the version under which it saved."""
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
        "facts": {name: value for name, value in asdict(facts).items() if name != "version"},
    }

    def fill(place: Path) -> None:
        for name, table in tables.items():
            table.write_parquet(place / f"{name}.parquet")
        for role, state in states.items():
            safetensors.save_file(state, place / f"{role}.safetensors")

    return write_folder(folder, description, fill)


def read_model(folder: Path, device: str) -> tuple[Ranker, Facts]:
    description, files = read_folder(folder)
    tables = {Path(name).stem: pl.read_parquet(content) for name, content in files.items() if name.endswith(".parquet")}
    about, users = description["data"], Vocabulary(tables["users"]["user"])
    graph = KnowledgeGraph(tables["nodes"], Vocabulary(tables["relations"]["relation"]), tables["triples"])
    sources = {name: tables[name] for name in GRAPH_TABLES if name in tables}
    catalogue = Catalogue(tables["items"], sources, about["founders"], graph)
    scale = about["scale"] and tuple(about["scale"])
    events = Events(tables["events"], len(catalogue), len(users), about["owners"], about["ordered"], scale)
    data = Dataset.from_parts(catalogue, users, events, tables["pairs"])
    models = []
    for role in _ROLES:
        settings = settings_for(description[role]["name"], description[role]["settings"])
        models.append(create(settings, data, description["task"], device))
        models[-1].restore(safetensors.load(files.pop(f"{role}.safetensors")))
    return Ranker(models[0], models[1]), Facts(**description["facts"], version=description["version"])
