"""Features of whoever asks, and the ways to weigh the items of their history."""

from typing import Literal, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from hoplight.data.arrays import Floats
from hoplight.data.dataset import Dataset
from hoplight.data.tasks import TaskSpec
from hoplight.features.base import Condition, FeatureBatch, Statistics, always, feature
from hoplight.features.popularity import log_likes
from hoplight.nn.matrices import averages, decayed_averages

Window: TypeAlias = Literal["history", "recent items", "latest item"]

_RECENT_ITEMS = 30
_SESSION_DECAY = 0.7
_HISTORY_DECAY = 0.85


def has_order(data: Dataset, task: TaskSpec) -> bool:
    """Whether the order of a query's items means anything."""
    return task.starts_from_session or (task.starts_from_user and data.events.ordered)


def has_sequences(data: Dataset, task: TaskSpec) -> bool:
    """The same, for one item after another. An order's lines come in no sequence."""
    return has_order(data, task) and (task.starts_from_session or not data.events.policy.is_orders)


def has_dates(data: Dataset, task: TaskSpec) -> bool:
    """Whether it is a list for someone at some moment, from a log that tells what was going on then."""
    return (
        task.ranks_items and (task.starts_from_user or task.starts_from_basket) and data.events.policy.timing.is_shared
    )


WINDOWS: dict[Window, Condition] = {"history": always, "recent items": has_order, "latest item": has_sequences}


def history_weights(batch: FeatureBatch, window: Window) -> csr_array:
    """`B × items`, with rows that sum to 1."""
    histories, size = batch.histories, len(batch.data.catalogue)
    if window == "history":
        return averages(histories, size)
    if window == "latest item":
        return averages(histories.latest(1), size)
    decay = _SESSION_DECAY if batch.statistics.task.starts_from_session else _HISTORY_DECAY
    return decayed_averages(histories.latest(_RECENT_ITEMS), size, decay)


def refusals_of_users(statistics: Statistics) -> Floats:
    events = statistics.data.events
    owners = events.rows["owner"].to_numpy()
    counts = np.bincount(owners[~events.liked], minlength=events.owner_count)[: events.user_count]
    return np.asarray(np.log1p(np.append(counts, 0)), np.float32)


@feature("length of history")
def history_length(batch: FeatureBatch) -> Floats:
    return np.asarray(np.log1p(batch.queries.items.lengths)[:, None])


@feature("user's refusals")
def user_refusals(batch: FeatureBatch) -> Floats:
    return np.asarray(batch.statistics.get(refusals_of_users)[batch.queries.users, None])


@feature("popularity of history", lambda data, task: not has_sequences(data, task))
def history_popularity(batch: FeatureBatch) -> Floats:
    return np.asarray(batch.shared(history_weights, "history") @ batch.statistics.get(log_likes))[:, None]


@feature("popularity of latest item", has_sequences)
def latest_popularity(batch: FeatureBatch) -> Floats:
    return np.asarray(batch.shared(history_weights, "latest item") @ batch.statistics.get(log_likes))[:, None]


@feature("share of distinct clicks", lambda data, task: task.starts_from_session)
def distinct_share(batch: FeatureBatch) -> Floats:
    sessions = batch.histories
    return np.asarray(sessions.distinct().lengths / np.maximum(sessions.lengths, 1))[:, None]


FEATURES = [history_length, user_refusals, history_popularity, latest_popularity, distinct_share]
