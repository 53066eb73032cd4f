"""Fitting a model's probabilities on held-out data, or finding that it can only give scores."""

from dataclasses import asdict, dataclass, replace

import numpy as np

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.events import Events
from hoplight.data.histories import completed
from hoplight.data.policy import Timing
from hoplight.data.queries import Pairs, QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.data.tasks import CLICK, FEED
from hoplight.ensemble.drift import shifts_to
from hoplight.ensemble.scoring import score_pairs
from hoplight.evaluation.evaluators import ClickEvaluator, ListEvaluator
from hoplight.features.own_items import activities
from hoplight.query import PredictionKind
from hoplight.recommender.calibration import Calibration
from hoplight.recommender.recommender import Recommender

_USERS_OF_EACH_SORT = 400
_USERS_FOR_LEVEL = 500
_LEAST_CONVERSIONS = 100
_LONGEST_GAP = 0.5
"""In horizons."""
_LISTED = 20
_OWN = 30
_DRAWN = 30


@dataclass(frozen=True)
class Sample:
    """Pairs with known outcomes. Each stands for `counts` pairs."""

    kind: PredictionKind
    pairs: Pairs
    labels: Bools
    counts: Floats


def calibrate(model: Recommender, sample: Sample) -> None:
    pairs, labels, counts = sample.pairs, sample.labels, sample.counts
    scores, fell_back = model.pipeline.score_pairs(pairs)
    no_activity = np.zeros(len(labels))
    activity = activities(model.data.events, pairs.queries)[pairs.rows] if sample.kind == "probability" else no_activity
    answered = ~fell_back
    of_model = Calibration.fitted(scores[answered], labels[answered], counts[answered], activity[answered])
    of_fallback = Calibration.fitted(score_pairs(model.pipeline.fallback.score, pairs), labels, counts, no_activity)
    model.amend(calibrations=[asdict(of_model), asdict(of_fallback)], calibrated_as=sample.kind)


def clicks(evaluator: ClickEvaluator) -> Sample:
    return Sample("click", evaluator.pairs, evaluator.truth.astype(np.bool_), np.ones(len(evaluator.truth)))


def against_chance(evaluator: ListEvaluator, rng: np.random.Generator) -> Sample:
    """Each held-out like stands against one item drawn at random. That puts scores on one scale, and no more."""
    liked = evaluator.relevant
    items = np.append(liked.values, rng.integers(len(evaluator.train.catalogue), size=len(liked.values)))
    pairs = Pairs(evaluator.queries.as_task(CLICK), np.tile(liked.rows, 2), items)
    return Sample("score", pairs, np.arange(len(items)) < len(liked.values), np.ones(len(items)))


def conversions(model: Recommender, data: Dataset, held_out: Bools, rng: np.random.Generator) -> Sample:
    """Stands for every pair of a known user and an item, whether or not the user came back."""
    train, events = model.data, data.events
    targets = events.filter(held_out & events.is_target & (events.rows["user"].to_numpy() >= 0))
    later = Ragged.from_rows(targets.ints("user"), targets.ints("item"), events.user_count)
    is_known = train.events.user_row_counts[:-1] > 0
    sorts = [is_known & (later.lengths > 0)]
    if events.policy.timing is not Timing.ORDER:
        sorts.append(is_known & (later.lengths == 0))
    drawn_users = [rng.permutation(np.flatnonzero(sort))[:_USERS_OF_EACH_SORT] for sort in sorts]
    users = np.concatenate(drawn_users)
    user_counts = np.concatenate(
        [np.full(len(some), sort.sum() / max(1, len(some))) for sort, some in zip(sorts, drawn_users, strict=True)]
    )
    return _pairs_of(model, users, user_counts, later.take(users), rng)


def keep_level(model: Recommender, rng: np.random.Generator) -> None:
    """Shifts probabilities so that they expect as many conversions of a known user as the latest horizon had.

    That is the level that a refit would find, and it follows the seasons.
    """
    events = model.data.events
    if model.metadata.calibrated_as != "probability" or not events.policy.timing.is_shared:
        return
    latest = events.filter(events.is_in_last_horizon & events.with_id("user"))
    latest_counts = np.bincount(latest.ints("user"), minlength=events.user_count)
    is_known, was_known = (events.user_row_counts[:-1] > count for count in (0, latest_counts))
    converted = latest.rows.filter(latest.is_target & was_known[latest.ints("user")]).n_unique(["user", "item"])
    if converted < _LEAST_CONVERSIONS or _longest_gap_in_last_horizon(events) > _LONGEST_GAP:
        return
    listable_share = 1.0 if events.policy.allows_repeats else 1 - events.policy.repeat_share
    # A few busy users make much of the sum, so they are drawn more often.
    chances = (is_known / is_known.sum() + latest_counts / latest_counts.sum()) / 2
    users = rng.choice(len(chances), _USERS_FOR_LEVEL, p=chances)
    sample = _pairs_of(model, users, 1 / (len(users) * chances[users]), Ragged.empty(len(users)), rng)
    if len(sample.counts):
        _shift_to(converted * listable_share * is_known.sum() / was_known.sum(), model, sample)


def _longest_gap_in_last_horizon(events: Events) -> float:
    """In horizons. One between a fit's log and a server's first events must not pass for a time with no sales."""
    horizon = events.policy.horizon
    times = np.sort(events.times[events.is_in_last_horizon])
    return float(np.diff(times, prepend=events.end - horizon).max() / horizon)


def _shift_to(total: float, model: Recommender, sample: Sample) -> None:
    """Makes the probabilities of all that the sample stands for add up to `total`, and the fallback's too."""
    pairs = sample.pairs

    def shift_of(log_odds: Floats) -> float:
        return float(shifts_to(np.array([total]), log_odds, np.zeros(len(log_odds), np.int64), sample.counts)[0])

    of_model, of_fallback = (Calibration(**values) for values in model.metadata.calibrations)
    fallback_scores = score_pairs(model.pipeline.fallback.score, pairs)
    of_fallback = of_fallback.shifted(shift_of(of_fallback.log_odds(fallback_scores)))
    scores, fell_back = model.pipeline.score_pairs(pairs)
    log_odds = of_model.log_odds(scores, activities(model.data.events, pairs.queries)[pairs.rows])
    of_model = of_model.shifted(shift_of(np.where(fell_back, of_fallback.log_odds(scores), log_odds)))
    model.amend(calibrations=[asdict(of_model), asdict(of_fallback)])


def _pairs_of(
    model: Recommender, users: Ints, user_counts: Floats, converted: Ragged, rng: np.random.Generator
) -> Sample:
    """Stands for every pair that the users' feeds may list.

    The conversions, the head of each feed and the user's own items are there in full, and the rest is drawn at random.
    """
    train = model.data
    feeds = replace(QueryBatch.of(FEED, Ragged.empty(len(users)), users), traits=train.owner_traits.take(users))
    feeds = completed(feeds, train.events, None)
    heads = Ragged.from_rectangle(model.pipeline.lists(feeds, model.permitted(), _LISTED).items)
    certain = converted.followed_by(heads.filter(heads.values >= 0)).followed_by(feeds.items.latest(_OWN)).distinct()
    drawn = Ragged.from_rectangle(rng.integers(len(train.catalogue), size=(len(users), _DRAWN)))
    drawn = drawn.filter(~drawn.among(certain))
    pair_rows: Ints = np.append(certain.rows, drawn.rows)
    pairs = Pairs(feeds.as_task(CLICK), pair_rows, np.append(certain.values, drawn.values))
    labels = np.append(certain.among(converted), np.zeros(len(drawn.values), np.bool_))
    item_counts = np.append(np.ones(len(certain.values)), np.full(len(drawn.values), len(train.catalogue) / _DRAWN))
    is_listable = ~np.append(certain.among(feeds.excluded), drawn.among(feeds.excluded))
    counts = item_counts * user_counts[pair_rows]
    return Sample("probability", pairs.filter(is_listable), labels[is_listable], counts[is_listable])
