"""Recommendations that say why, from your own tables.

Names load on first use, so that `hoplight --help` and `inspect` start without PyTorch.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hoplight.data.dataset import Dataset as Dataset
    from hoplight.data.queries import QueryBatch as QueryBatch
    from hoplight.ensemble.settings import Auto as Auto
    from hoplight.errors import HoplightError as HoplightError
    from hoplight.features.base import FeatureBatch as FeatureBatch
    from hoplight.features.base import feature as feature
    from hoplight.models.base.model import Model as Model
    from hoplight.models.base.settings import Settings as Settings
    from hoplight.models.baselines.config import EASE as EASE
    from hoplight.models.baselines.config import GFCF as GFCF
    from hoplight.models.baselines.config import Bias as Bias
    from hoplight.models.baselines.config import Content as Content
    from hoplight.models.baselines.config import CoPurchase as CoPurchase
    from hoplight.models.baselines.config import Factorisation as Factorisation
    from hoplight.models.baselines.config import ItemKNN as ItemKNN
    from hoplight.models.baselines.config import Popular as Popular
    from hoplight.models.baselines.config import Repeat as Repeat
    from hoplight.models.baselines.config import Rules as Rules
    from hoplight.models.baselines.config import SessionPopular as SessionPopular
    from hoplight.models.dkn.config import DKN as DKN
    from hoplight.models.glocalk.config import GLocalK as GLocalK
    from hoplight.models.multisage.config import MultiSage as MultiSage
    from hoplight.models.ripplenet.config import RippleNet as RippleNet
    from hoplight.models.sasrec.config import SASRec as SASRec
    from hoplight.models.srgnn.config import SRGNN as SRGNN
    from hoplight.recommender.recommender import Recommender as Recommender
    from hoplight.workflows.audience import audience as audience
    from hoplight.workflows.evaluate import evaluate as evaluate
    from hoplight.workflows.export import export as export
    from hoplight.workflows.fit import fit as fit
    from hoplight.workflows.inspect import inspect as inspect
    from hoplight.workflows.load import load as load
    from hoplight.workflows.tune import tune as tune
    from hoplight.workflows.update import update as update

_HOMES = {
    "data.dataset": ("Dataset",),
    "data.queries": ("QueryBatch",),
    "features.base": ("FeatureBatch", "feature"),
    "models.base.model": ("Model",),
    "models.base.settings": ("Settings",),
    "errors": ("HoplightError",),
    "models.baselines.config": (
        "EASE",
        "GFCF",
        "Bias",
        "Content",
        "Factorisation",
        "ItemKNN",
        "Popular",
        "Repeat",
        "CoPurchase",
        "Rules",
        "SessionPopular",
    ),
    "ensemble.settings": ("Auto",),
    "models.dkn.config": ("DKN",),
    "models.glocalk.config": ("GLocalK",),
    "models.multisage.config": ("MultiSage",),
    "models.sasrec.config": ("SASRec",),
    "models.srgnn.config": ("SRGNN",),
    "models.ripplenet.config": ("RippleNet",),
    "recommender.recommender": ("Recommender",),
    "workflows.load": ("load",),
    "workflows.audience": ("audience",),
    "workflows.evaluate": ("evaluate",),
    "workflows.export": ("export",),
    "workflows.fit": ("fit",),
    "workflows.inspect": ("inspect",),
    "workflows.tune": ("tune",),
    "workflows.update": ("update",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"hoplight.{module}"), name)
    raise AttributeError(f"module 'hoplight' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(name for names in _HOMES.values() for name in names)
