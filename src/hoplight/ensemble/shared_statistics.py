"""The features' passes over a long log, each of which one process of a job makes for all of them."""

from collections.abc import Sequence

import numpy as np
from safetensors.numpy import load, save

from hoplight.data.arrays import Arrays, Ints
from hoplight.data.queries import QueryBatch
from hoplight.ensemble.ensemble import Ensemble
from hoplight.ensemble.inputs import member_inputs, ranker_inputs
from hoplight.scratch import is_long
from hoplight.training.sharing import is_shared, shared_out


def compute_in_turns(ensemble: Ensemble, names: Sequence[str], query: QueryBatch, candidates: Ints) -> None:
    """Leaves every process with the statistics that these inputs need for such a query."""
    statistics = ensemble.statistics
    if statistics is None or not is_shared() or not is_long(len(ensemble.data.events)):
        return

    def added_by(name: str) -> Arrays:
        known = statistics.state().keys()
        ranker_inputs([name], {}, statistics, query, candidates, {})
        return {key: np.asarray(array, order="C") for key, array in statistics.state().items() if key not in known}

    of_members = {name for label in ensemble.members for name in member_inputs(label)}
    for arrays in shared_out([name for name in names if name not in of_members], added_by, save, load):
        statistics.adopt(arrays)
