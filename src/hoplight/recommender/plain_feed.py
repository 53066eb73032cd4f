"""The commonest request, past the steps that would do nothing for it. They take a quick model most of its time."""

from collections.abc import Collection, Mapping
from typing import Any

import polars as pl

from hoplight.data.dataset import Dataset
from hoplight.query import OPTION_FIELDS
from hoplight.recommender.pipeline import Pipeline
from hoplight.recommender.result import MOST_CACHED_RANKS, frame_of_one_list
from hoplight.tables import as_id

_FIELDS = frozenset({"user", "k"})
_DEFAULT_K = OPTION_FIELDS["k"].default


def plain_feed(
    pipeline: Pipeline, data: Dataset, deleted: Collection[str], request: Mapping[str, Any]
) -> pl.DataFrame | None:
    """A known user's full feed from a lone model that hides nothing. None for any other request, valid or not."""
    user, k = request.get("user"), request.get("k", _DEFAULT_K)
    if pipeline.auto or pipeline.appeal or user is None or not _FIELDS.issuperset(request):
        return None
    if type(k) is not int or not 1 <= k <= MOST_CACHED_RANKS or (user := as_id(user)) in deleted:
        return None
    if (code := data.users.code_of(user)) < 0:
        return None
    best = pipeline.best_member.best_at_once(data.events.histories[code], data.events.barred[code], k)
    if best is None or best[0].item(-1) < 0:
        return None
    return frame_of_one_list(data.catalogue, *best, pipeline.sources[0])
