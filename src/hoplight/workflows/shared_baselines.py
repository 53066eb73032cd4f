"""The baselines among `auto`'s members, each of which one process of a job fits for all of them."""

import json
from collections.abc import Callable, Mapping

import numpy as np
from safetensors.numpy import load, save

from hoplight.data.dataset import Dataset
from hoplight.ensemble.ensemble import Ensemble
from hoplight.ensemble.storage import restored, stored
from hoplight.models.base.settings import Settings
from hoplight.models.baselines.base import Baseline
from hoplight.models.registry import BUILT_IN, model_class
from hoplight.recommender.pipeline import Pipeline
from hoplight.recommender.recommender import Recommender
from hoplight.recommender.storage import ModelMetadata
from hoplight.tables.limits import MEMORY_VARIABLE
from hoplight.training.sharing import check_same, is_shared, shared_out

_FACTS = "facts"
_ROLE = "member"


def baselines_in_turns(
    choices: Mapping[str, Settings],
    data: Dataset,
    fallbacks: tuple[Ensemble, ...],
    fit: Callable[[Settings], Recommender],
) -> dict[str, Recommender]:
    """Those of `choices` that could be shared out, by their labels. With one process there are none."""
    if not is_shared():
        return {}
    check_same(f"memory for models ({MEMORY_VARIABLE})", lambda: ", ".join(choices))
    shared = {label: choice for label, choice in choices.items() if _draws_no_random_numbers(choice)}
    models = shared_out(list(shared.values()), fit, _encoded, lambda message: _decoded(message, data, fallbacks))
    return dict(zip(shared, models, strict=True))


def _draws_no_random_numbers(settings: Settings) -> bool:
    """A model that does must be fitted by every process, or they would go on to draw different ones."""
    return settings.name in BUILT_IN and issubclass(model_class(settings), Baseline)


def _encoded(model: Recommender) -> bytes:
    (ensemble,) = model.pipeline.ensembles
    metadata = {"calibrations": model.metadata.calibrations, "calibrated_as": model.metadata.calibrated_as}
    description, state = stored({_ROLE: ensemble})
    facts = json.dumps({"ensemble": description, "metadata": metadata}).encode()
    arrays = {name: np.asarray(array, order="C") for name, array in state.items()}
    return save(arrays | {_FACTS: np.frombuffer(facts, np.uint8)})


def _decoded(message: bytes, data: Dataset, fallbacks: tuple[Ensemble, ...]) -> Recommender:
    arrays = load(message)
    facts = json.loads(arrays.pop(_FACTS).tobytes())
    ensemble = restored(facts["ensemble"], arrays, data, "cpu")[_ROLE]
    return Recommender(Pipeline((ensemble,), fallbacks), ModelMetadata(**facts["metadata"]))
