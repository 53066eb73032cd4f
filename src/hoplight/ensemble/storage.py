"""Ensembles as descriptions for the manifest, and as arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hoplight.data.arrays import Arrays
from hoplight.data.dataset import Dataset
from hoplight.data.tasks import task_named
from hoplight.ensemble.ensemble import Ensemble
from hoplight.ensemble.inference import TrainedRanker
from hoplight.ensemble.inputs import Members, member_inputs, ranks_new_items_by_content
from hoplight.features.base import Statistics
from hoplight.features.new_items import cold_start_score, distinctive_likeness, prepare_for_new_items
from hoplight.features.registry import feature_named
from hoplight.models.base.model import Model
from hoplight.models.registry import create, model_settings


def stored(ensembles: Mapping[str, Ensemble]) -> tuple[dict[str, Any], Arrays]:
    """Each role's description, and all the arrays. A member that several ensembles share is stored once."""
    places: dict[Model[Any], str] = {}
    parts: dict[str, Arrays] = {}
    for role, ensemble in ensembles.items():
        for label, member in ensemble.members.items():
            places.setdefault(member, _own_place(role, label))
        if ensemble.ranker is not None and ensemble.statistics is not None:
            _prepare_for_new_items(ensemble.statistics, ensemble.ranker.input_names)
            parts |= {f"{role}/ranker": ensemble.ranker.state(), f"{role}/statistics": ensemble.statistics.state()}
    parts |= {place: member.state() for member, place in places.items()}
    state = {f"{part}/{name}": array for part, arrays in parts.items() for name, array in arrays.items()}
    return {role: _described(ensemble, places) for role, ensemble in ensembles.items()}, state


def _prepare_for_new_items(statistics: Statistics, inputs: list[str]) -> None:
    if ranks_new_items_by_content(statistics) or cold_start_score.name in inputs or distinctive_likeness.name in inputs:
        prepare_for_new_items(statistics, distinctive_likeness.name in inputs)


def _own_place(role: str, label: str) -> str:
    return f"{role}/members/{label}"


def _described(ensemble: Ensemble, places: Mapping[Model[Any], str]) -> dict[str, Any]:
    members = {
        label: {
            "name": member.settings.name,
            "settings": member.settings.model_dump(mode="json"),
            "task": member.task.name,
            "arrays": places[member],
        }
        for label, member in ensemble.members.items()
    }
    return {
        "task": ensemble.task.name,
        "members": members,
        "pool": ensemble.pool,
        "blend": None if ensemble.blend is None else ensemble.blend.tolist(),
        "ranker inputs": None if ensemble.ranker is None else ensemble.ranker.input_names,
    }


def restored(descriptions: dict[str, Any], state: Arrays, data: Dataset, device: str) -> dict[str, Ensemble]:
    """The inverse of `stored`. In format 1, a member is its own ensemble's alone, and has its task."""
    models: dict[str, Model[Any]] = {}
    ensembles = {}
    for role, description in descriptions.items():
        members = {}
        for label, about in description["members"].items():
            place = about.get("arrays", _own_place(role, label))
            if place not in models:
                task = task_named(about.get("task", description["task"]))
                models[place] = create(model_settings(about["name"], about["settings"]), data, task, device)
                models[place].restore(under(place, state))
            members[label] = models[place]
        ensembles[role] = _ensemble_of(members, description, under(role, state), data)
    return ensembles


def _ensemble_of(members: Members, description: dict[str, Any], state: Arrays, data: Dataset) -> Ensemble:
    task = task_named(description["task"])
    blend = None if description["blend"] is None else np.array(description["blend"])
    ensemble = Ensemble(task, members, blend=blend, pool=description["pool"])
    if names := description["ranker inputs"]:
        for name in set(names).difference(*map(member_inputs, members)):
            feature_named(name)
        ensemble.ranker = TrainedRanker(names, under("ranker", state)).without_unused_inputs()
        ensemble.statistics = Statistics.restored(data, task, under("statistics", state))
    return ensemble


def under(prefix: str, state: Arrays) -> Arrays:
    return {name.removeprefix(f"{prefix}/"): array for name, array in state.items() if name.startswith(f"{prefix}/")}
