"""Every model by name: Hoplight's own, and those that other packages register."""

import pkgutil
from copy import copy as shallow_copy
from functools import cache
from importlib.metadata import entry_points
from typing import Any

from hoplight.data.dataset import Dataset
from hoplight.data.tasks import TaskSpec
from hoplight.errors import HoplightError, unknown_name
from hoplight.models.base.model import Model
from hoplight.models.base.settings import Settings
from hoplight.models.baselines import config as baselines
from hoplight.models.dkn.config import DKN
from hoplight.models.glocalk.config import GLocalK
from hoplight.models.multisage.config import MultiSage
from hoplight.models.ripplenet.config import RippleNet
from hoplight.models.sasrec.config import SASRec
from hoplight.models.srgnn.config import SRGNN

ENTRY_POINTS = "hoplight.models"
# A model's code is imported when it is first needed, so that settings and `inspect` do without PyTorch.
_IMPLEMENTATIONS: dict[type[Settings], str] = {
    RippleNet: "ripplenet.model:RippleNetModel",
    SRGNN: "srgnn.model:SRGNNModel",
    SASRec: "sasrec.model:SASRecModel",
    DKN: "dkn.model:DKNModel",
    MultiSage: "multisage.model:MultiSageModel",
    GLocalK: "glocalk.model:GLocalKModel",
    baselines.EASE: "baselines.ease:EASEModel",
    baselines.GFCF: "baselines.gfcf:GFCFModel",
    baselines.ItemKNN: "baselines.itemknn:ItemKNNModel",
    baselines.Repeat: "baselines.repeat:RepeatModel",
    baselines.CoPurchase: "baselines.copurchase:CoPurchaseModel",
    baselines.Content: "baselines.content:ContentModel",
    baselines.Rules: "baselines.sessions:RulesModel",
    baselines.SessionPopular: "baselines.sessions:SessionPopularModel",
    baselines.Factorisation: "baselines.factorisation:FactorisationModel",
    baselines.Bias: "baselines.bias:BiasModel",
    baselines.Popular: "baselines.popular:PopularModel",
}
BUILT_IN = {settings.name: settings for settings in _IMPLEMENTATIONS}


@cache
def _plugins() -> dict[str, type[Model[Any]]]:
    """Looked for only when a name is not Hoplight's own, or when all are listed."""
    models = [entry.load() for entry in entry_points(group=ENTRY_POINTS)]
    names = [model.settings_type.name for model in models]
    for name in names:
        if name in BUILT_IN or names.count(name) > 1:
            raise HoplightError(f"Two installed models are called {name!r}. Rename or uninstall one of them.")
    return dict(zip(names, models, strict=True))


def registered_models() -> dict[str, type[Settings]]:
    return BUILT_IN | {name: model.settings_type for name, model in _plugins().items()}


def model_settings(name: str, options: dict[str, Any] | None = None) -> Settings:
    settings = BUILT_IN.get(name.lower()) or registered_models().get(name.lower())
    if settings is None:
        raise unknown_name("model", name, registered_models())
    return settings(**options or {})


def model_class(settings: Settings) -> type[Model[Any]]:
    if settings.name in BUILT_IN:
        model: type[Model[Any]] = pkgutil.resolve_name(f"hoplight.models.{_IMPLEMENTATIONS[BUILT_IN[settings.name]]}")
        return model
    if settings.name not in _plugins():
        raise HoplightError(
            f"No installed package registers the model {settings.name!r}. Add it to the entry points {ENTRY_POINTS}."
        )
    return _plugins()[settings.name]


def create(settings: Settings, data: Dataset, task: TaskSpec, device: str = "cpu") -> Model[Any]:
    return model_class(settings)(settings, data, task, device)


def copy_of(model: Model[Any]) -> Model[Any]:
    if model.settings.is_baseline and model.settings.name in BUILT_IN:
        # These replace their arrays, and never write into them.
        return shallow_copy(model)
    copy = create(model.settings, model.data, model.task, model.device)
    copy.restore({name: array.copy() for name, array in model.state().items()})
    return copy


def grown(model: Model[Any], data: Dataset) -> Model[Any]:
    """One that scores the items that `data` appends too. `model` stays as it is."""
    if (successor := model.with_items(data)) is None:
        successor = copy_of(model)
        successor.reindex(data)
    return successor
