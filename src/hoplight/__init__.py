"""Recommendations that say why, from your own tables.

Names load on first use, so that `hoplight --help` and `inspect` start without PyTorch.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hoplight.data.dataset import Dataset as Dataset
    from hoplight.errors import HoplightError as HoplightError
    from hoplight.models.baselines.config import EASE as EASE
    from hoplight.models.baselines.config import Bias as Bias
    from hoplight.models.baselines.config import Content as Content
    from hoplight.models.baselines.config import ItemKNN as ItemKNN
    from hoplight.models.baselines.config import Popular as Popular
    from hoplight.models.ripplenet.config import RippleNet as RippleNet
    from hoplight.recommender.recommender import Recommender as Recommender
    from hoplight.recommender.recommender import load as load
    from hoplight.workflows.evaluate import evaluate as evaluate
    from hoplight.workflows.fit import fit as fit
    from hoplight.workflows.inspect import inspect as inspect
    from hoplight.workflows.update import update as update

_HOMES = {
    "data.dataset": ("Dataset",),
    "errors": ("HoplightError",),
    "models.baselines.config": ("EASE", "Bias", "Content", "ItemKNN", "Popular"),
    "models.ripplenet.config": ("RippleNet",),
    "recommender.recommender": ("Recommender", "load"),
    "workflows.evaluate": ("evaluate",),
    "workflows.fit": ("fit",),
    "workflows.inspect": ("inspect",),
    "workflows.update": ("update",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"hoplight.{module}"), name)
    raise AttributeError(f"module 'hoplight' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(name for names in _HOMES.values() for name in names)
