"""From an item to the people who are most likely to take it up."""

import numpy as np
import polars as pl

from hoplight.console import Reporter
from hoplight.data.queries import Pairs
from hoplight.data.tasks import CLICK, RATING
from hoplight.errors import HoplightError
from hoplight.query import Id
from hoplight.recommender.recommender import Recommender
from hoplight.recommender.requests import encode
from hoplight.tables import as_id
from hoplight.training.sharing import done_by_first, is_first
from hoplight.workflows.sharing import answered_in_parts

_SCHEMA = pl.Schema({"rank": pl.Int64(), "user": pl.String(), "score": pl.Float64()})


def audience(
    model: Recommender, item: Id, k: int = 100, *, include_seen: bool | None = None, quiet: bool = False
) -> pl.DataFrame:
    """The users most likely to convert on an item, best first: a frame with `rank`, `user` and `score`.

    It holds nobody whose feed would leave the item out. An unknown or hidden item has no audience.

    Args:
        model: A fitted model.
        item: The item.
        k: The number of users.
        include_seen: As for `recommend`.
        quiet: Say nothing.
    """
    if isinstance(k, bool) or not isinstance(k, int | np.integer) or k < 1:
        raise HoplightError(f"k must be a whole number of 1 or more, not {k!r}.")
    users = done_by_first(lambda: _known_users(model))
    reporter = Reporter(quiet or not is_first())
    (code,) = model.data.catalogue.items.look_up([as_id(item)])
    if code not in model.permitted()[0]:
        reporter.say(f"The item {as_id(item)!r} is {'unknown' if code < 0 else 'hidden'}, so it has no audience.")
        return pl.DataFrame(schema=_SCHEMA)
    options = {"item": code, "include_seen": include_seen}
    answers = answered_in_parts(model, users, options, lambda part: _scored(model, part["user"], code, include_seen))
    if users is None:
        list(answers)  # This process answers its share, and the first one has the result.
        return pl.DataFrame(schema=_SCHEMA)
    parts = []
    with reporter.progress("users", len(users)) as advance:
        for rows, scored in answers:
            parts.append(scored)
            advance(len(rows))
    best = pl.concat(parts).sort("score", descending=True, maintain_order=True).head(min(k, len(users)))
    return best.with_row_index("rank", offset=1).cast(_SCHEMA)


def _known_users(model: Recommender) -> pl.DataFrame:
    if not len(users := model.known_users()):
        raise HoplightError("The model knows no users. Fit it on a log with a user column.")
    return users.to_frame("user")


def _scored(model: Recommender, users: pl.Series, item: int, include_seen: bool | None) -> pl.DataFrame:
    queries, _ = encode(
        {"user": users.to_list()}, len(users), model.data, {"include_seen": include_seen}, model.live_users()
    )
    rows = np.flatnonzero(~queries.excluded.contains(np.array([item]))[:, 0])
    pairs = Pairs(
        queries.as_task(RATING if model.pipeline.task.predicts_ratings else CLICK), rows, np.full(len(rows), item)
    )
    return pl.DataFrame({"user": users.gather(rows), "score": model.predictions(pairs)[0]})
