"""An ensemble as a description for the manifest, and as arrays."""

from typing import Any

import numpy as np

from hoplight.data.arrays import Arrays
from hoplight.data.dataset import Dataset
from hoplight.data.tasks import task_named
from hoplight.ensemble.ensemble import Ensemble
from hoplight.ensemble.inference import TrainedRanker
from hoplight.ensemble.inputs import member_inputs
from hoplight.features.base import Statistics
from hoplight.features.registry import feature_named
from hoplight.models.registry import create, model_settings


def described(ensemble: Ensemble) -> dict[str, Any]:
    members = {
        label: {"name": member.settings.name, "settings": member.settings.model_dump(mode="json")}
        for label, member in ensemble.members.items()
    }
    return {
        "task": ensemble.task.name,
        "members": members,
        "pool": ensemble.pool,
        "blend": None if ensemble.blend is None else ensemble.blend.tolist(),
        "ranker inputs": None if ensemble.ranker is None else ensemble.ranker.input_names,
    }


def state_of(ensemble: Ensemble) -> Arrays:
    parts = {f"members/{label}": member.state() for label, member in ensemble.members.items()}
    if ensemble.ranker is not None and ensemble.statistics is not None:
        parts |= {"ranker": ensemble.ranker.state(), "statistics": ensemble.statistics.state()}
    return {f"{part}/{name}": array for part, arrays in parts.items() for name, array in arrays.items()}


def restored(description: dict[str, Any], state: Arrays, data: Dataset, device: str) -> Ensemble:
    task = task_named(description["task"])
    members = {}
    for label, member in description["members"].items():
        members[label] = create(model_settings(member["name"], member["settings"]), data, task, device)
        members[label].restore(under(f"members/{label}", state))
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
