"""The questions that a model can be asked, and all that differs between them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from hoplight.data import held_out, splits
from hoplight.data.blocks import slices
from hoplight.data.dataset import Dataset
from hoplight.data.events import Events
from hoplight.data.held_out import HeldOut, Questions
from hoplight.data.splits import SplitRule
from hoplight.errors import unknown_name
from hoplight.query import TaskName

_ROWS_TO_LOOK_AT_FIRST = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class TaskSpec:
    """One kind of question.

    Attributes:
        name: As in `--task`.
        answers: What a model gives, and so which evaluator measures it.
        subject: What a query starts from.
        missing: What a data set lacks for learning and measuring the task, or None.
        split: How its data is held out.
        stand_ins: The tasks whose models may answer its queries, best first.
        questions: The lists that held-out rows ask for.
        k: The length of the lists that are measured.
        allows_repeats: Whether a list may by default hold what its query starts from.
        baselines: The quick models that a fit is shown beside. The first answers where a model knows nothing.
        validation_queries: About how many questions a model's choices are made on.
        ranker_queries: About how many a ranker learns from.
        suits: Whether it is a question worth fitting for unasked, on data that supports it.
    """

    name: TaskName
    answers: Literal["lists", "clicks", "ratings"]
    subject: Literal["user", "session", "basket", "item"]
    missing: Callable[[Dataset], str | None]
    split: SplitRule
    stand_ins: tuple[TaskName, ...]
    questions: Callable[[Dataset, HeldOut], Questions] = held_out.feed_questions
    k: int = 10
    allows_repeats: bool = False
    baselines: tuple[str, ...] = ("popular", "repeat", "itemknn", "content", "ease")
    validation_queries: int = 2000
    ranker_queries: int = 5000
    suits: Callable[[Dataset], bool] = lambda data: True

    @property
    def ranks_items(self) -> bool:
        return self.answers == "lists"

    @property
    def predicts_clicks(self) -> bool:
        return self.answers == "clicks"

    @property
    def predicts_ratings(self) -> bool:
        return self.answers == "ratings"

    @property
    def starts_from_user(self) -> bool:
        return self.subject == "user"

    @property
    def starts_from_item(self) -> bool:
        return self.subject == "item"

    @property
    def starts_from_session(self) -> bool:
        return self.subject == "session"

    @property
    def starts_from_basket(self) -> bool:
        return self.subject == "basket"

    def __repr__(self) -> str:
        return self.name


def _lacks_likes(data: Dataset) -> str | None:
    return None if data.events.liked.any() else "a row that shows interest (all are refusals, returns or low ratings)"


def _lacks_users(data: Dataset) -> str | None:
    return _lacks_likes(data) or (None if data.events.has("user") else "a `user` column")


def _lacks_refusals(data: Dataset) -> str | None:
    return _lacks_users(data) or (
        None if data.events.has_refusals else "a `label` column with refusals, or `impressions`"
    )


def _lacks_sessions(data: Dataset) -> str | None:
    events = data.events
    has_sessions = events.has("session") or (events.ordered and events.has("time"))
    return _lacks_likes(data) or (None if has_sessions else "a `session` or `time` column")


def _lacks_baskets(data: Dataset) -> str | None:
    events = data.events
    # The latest rows nearly always settle it, and finding all of a large log's baskets is slow.
    parts = (replace(events, rows=events.rows.tail(_ROWS_TO_LOOK_AT_FIRST)), events)
    has_baskets = events.policy.has_baskets or (
        events.has("session") and any(part.baskets.lengths.max(initial=0) > 1 for part in parts)
    )
    return _lacks_likes(data) or (None if has_baskets else "a `session` column that names each order")


def _lacks_ratings(data: Dataset) -> str | None:
    return None if data.events.has("rating") and data.events.has("user") else "a `rating` column, and users"


def _anyone_likes_several(events: Events) -> bool:
    """Without `histories`, for which `inspect` would have to load numba."""
    one_of_each = np.full(events.owner_count, -1, np.int32)
    for block in slices(len(events)):
        owners, items = (events.rows[name].to_numpy()[block][events.liked[block]] for name in ("owner", "item"))
        earlier = one_of_each[owners]
        one_of_each[owners] = items
        if (np.where(earlier < 0, one_of_each[owners], earlier) != items).any():
            return True
    return False


def _lacks_pairs(data: Dataset) -> str | None:
    has_pairs = len(data.pairs) > 0 or _anyone_likes_several(data.events)
    return _lacks_likes(data) or (None if has_pairs else "`pairs`, or items liked together")


CLICK = TaskSpec(
    name="click",
    answers="clicks",
    subject="user",
    missing=_lacks_refusals,
    split=splits.CLICK_SPLIT,
    stand_ins=("click", "feed", "next", "basket", "related", "rating"),
)
FEED = TaskSpec(
    name="feed",
    answers="lists",
    subject="user",
    missing=_lacks_users,
    split=splits.FEED_SPLIT,
    stand_ins=("feed", "click", "next", "basket", "related", "rating"),
    ranker_queries=12_000,
)
NEXT = TaskSpec(
    name="next",
    answers="lists",
    subject="session",
    missing=_lacks_sessions,
    split=splits.NEXT_SPLIT,
    stand_ins=("next", "basket", "feed", "click", "related", "rating"),
    questions=held_out.next_click_questions,
    k=20,
    allows_repeats=True,
    baselines=("popular", "spop", "rules", "ease"),
    validation_queries=6000,
    ranker_queries=50_000,
    suits=lambda data: not data.events.policy.is_orders,
)
BASKET = TaskSpec(
    name="basket",
    answers="lists",
    subject="basket",
    missing=_lacks_baskets,
    split=splits.BASKET_SPLIT,
    stand_ins=("basket", "next", "feed", "click", "related", "rating"),
    questions=held_out.basket_questions,
    baselines=("popular", "copurchase", "ease"),
    ranker_queries=6000,
    suits=lambda data: data.events.policy.has_baskets,
)
RATING = TaskSpec(
    name="rating",
    answers="ratings",
    subject="user",
    missing=_lacks_ratings,
    split=splits.RATING_SPLIT,
    stand_ins=("rating",),
    baselines=("bias",),
    ranker_queries=20_000,
)
RELATED = TaskSpec(
    name="related",
    answers="lists",
    subject="item",
    missing=_lacks_pairs,
    split=splits.RELATED_SPLIT,
    stand_ins=("related", "next", "basket", "feed", "click", "rating"),
    questions=held_out.related_item_questions,
    ranker_queries=10_000,
)
TASKS = (CLICK, FEED, NEXT, BASKET, RATING, RELATED)
"""Data that supports several points most clearly to the first."""


def task_named(name: str) -> TaskSpec:
    for task in TASKS:
        if task.name == name:
            return task
    raise unknown_name("task", name, [task.name for task in TASKS])


def supported_tasks(data: Dataset) -> list[TaskSpec]:
    return [task for task in TASKS if task.missing(data) is None]
