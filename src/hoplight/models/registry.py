"""Every model, by name."""

import pkgutil
from typing import TYPE_CHECKING, Any

from hoplight.errors import unknown_name
from hoplight.models.auto import Auto
from hoplight.models.baselines.config import EASE, Bias, Content, Factorisation, ItemKNN, Popular, Rules, SessionPopular
from hoplight.models.dkn.config import DKN
from hoplight.models.glocalk.config import GLocalK
from hoplight.models.multisage.config import MultiSage
from hoplight.models.ripplenet.config import RippleNet
from hoplight.models.settings import Settings
from hoplight.models.srgnn.config import SRGNN

if TYPE_CHECKING:
    from hoplight.data.dataset import Dataset
    from hoplight.data.tasks import Task
    from hoplight.models.contract import Model

# `fit` defaults to the first.
MODELS: dict[str, type[Settings]] = {
    model.name: model
    for model in (
        Auto,
        RippleNet,
        SRGNN,
        DKN,
        MultiSage,
        GLocalK,
        EASE,
        ItemKNN,
        Content,
        Rules,
        SessionPopular,
        Factorisation,
        Bias,
        Popular,
    )
}


def settings_for(name: str, options: dict[str, Any] | None = None) -> Settings:
    if name.lower() not in MODELS:
        raise unknown_name("model", name, MODELS)
    return MODELS[name.lower()](**options or {})


def create(settings: Settings, data: "Dataset", task: "Task", device: str = "cpu") -> "Model[Any]":
    model: Model[Any] = pkgutil.resolve_name(settings.implementation)(settings, data, task, device)
    return model
