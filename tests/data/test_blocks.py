import tracemalloc
from dataclasses import astuple

import numpy as np
import polars as pl
import pytest

from hoplight import Dataset
from hoplight.data.policy import DAY, LONGEST_SILENCE
from hoplight.data.ragged import Ragged
from hoplight.data.tasks import FEED, NEXT
from hoplight.features.base import Statistics
from hoplight.features.cooccurrence import basket_matrix, like_matrix
from hoplight.features.trends import time_since_purchase
from hoplight.models.base.ratings import rating_matrix
from hoplight.models.baselines.popular import decayed_likers
from hoplight.models.sasrec.windows import Windows
from hoplight.models.srgnn.examples import Runs
from hoplight.nn.neighbours import nearest_columns, sequence_rules
from hoplight.training.samplers import leaning_to_latest


def set_block_size(monkeypatch, size):
    for module in ("blocks", "ragged"):
        monkeypatch.setattr(f"hoplight.data.{module}.BLOCK_SIZE", size)


def shop_log(seed, size):
    """With views, returns, visitors who are logged out, and a user whose rows fill several blocks."""
    rng = np.random.default_rng(seed)
    users = 1 + (size // 10 * rng.random(size) ** 2).astype(int)
    log = pl.DataFrame(
        {
            "user": users,
            "session": users * 10 + rng.integers(3, size=size),
            "item": 1 + rng.integers(30, size=size),
            "time": 1_700_000_000 + 3600 * rng.integers(2000, size=size),
            "event": rng.choice(["view", "add_to_cart", "purchase", "return"], size, p=[0.5, 0.15, 0.3, 0.05]),
            "weight": 1 + rng.integers(3, size=size),
        }
    )
    return log.with_columns(
        pl.when(pl.col("user") % 7 > 0).then("user"), pl.when(pl.col("user") % 7 != 3).then("session")
    )


def derived_from(data):
    events = data.events
    names = ("kinds", "quantities", "unmatched_returns", "occasions", "elapsed", "conversion_rates", "strengths")
    arrays = {name: getattr(events, name) for name in (*names, "strongest_interest", "file_time_step")}
    return arrays | {
        **{name: getattr(events, name).padded() for name in ("likes", "histories", "seen", "barred", "baskets")},
        "sessions": events.session_rows().padded(),
        "basket_matrix": basket_matrix(events).toarray(),
        "last_sessions": NEXT.split.for_validation(data, 0, 30).held_out,
        "runs": np.stack(astuple(Runs.covering(events.likes, 3, 8, events.converted[events.likes.values]))),
        "windows": np.stack(astuple(Windows.covering(events.likes, 4, np.random.default_rng(0)))),
        "epoch": leaning_to_latest(events.ages_of(events.likes.values), 2.0, np.random.default_rng(0)),
        "counts": events.decayed_counts(events.liked, np.exp),
        "since": time_since_purchase(Statistics(data, FEED)),
        "likers": decayed_likers(events, 0.1),
        "neighbours": nearest_columns(like_matrix(events), 5, 3.0).toarray(),
        "rules": sequence_rules(events.histories, events.item_count, 3, 5).toarray(),
    }


@pytest.mark.parametrize("seed", range(3))
def test_the_size_of_blocks_changes_nothing(seed, monkeypatch):
    whole = Dataset(shop_log(seed, 600))
    expected, fingerprint = derived_from(whole), whole.fingerprint()
    set_block_size(monkeypatch, 23 + seed)
    in_blocks = Dataset(shop_log(seed, 600))
    assert len(list(in_blocks.events.by_owner.blocks())) > 10
    assert in_blocks.fingerprint() == fingerprint
    for name, values in derived_from(in_blocks).items():
        np.testing.assert_allclose(values, expected[name], rtol=1e-12, err_msg=name)


def test_pauses_cut_sessions_whatever_the_size_of_blocks(monkeypatch):
    set_block_size(monkeypatch, 2)
    minutes = np.array([0, 1, 2, 30, 31, 33, 61, 100])
    log = pl.DataFrame({"user": [1, 2, 3, 1, 2, 3, 1, 1], "item": range(1, 9), "time": 1_700_000_000 + 60 * minutes})
    assert Dataset(log).events.session_numbers().tolist() == [0, 1, 2, 0, 1, 5, 6, 7]


def test_the_rating_matrix_has_each_users_latest_rating_whatever_the_size_of_blocks(monkeypatch):
    set_block_size(monkeypatch, 23)
    log = shop_log(0, 600).drop("event", "weight").with_columns(rating=(pl.row_index() % 6).replace(0, None))
    events = Dataset(log).events
    expected = np.zeros((events.user_count, events.item_count))
    for user, item, rating in (
        events.rows.select("user", "item", "rating").drop_nulls().filter(pl.col("user") >= 0).rows()
    ):
        expected[user, item] = rating
    np.testing.assert_array_equal(rating_matrix(events).toarray(), expected)


@pytest.mark.parametrize("lengths", [[], [0, 0], [9], [0, 4, 0, 0, 4, 0], [1, 13, 0, 2, 2, 3]])
def test_blocks_hold_each_row_once_and_whole(lengths, monkeypatch):
    set_block_size(monkeypatch, 4)
    blocks = list(Ragged.from_lengths(np.array(lengths, int), np.arange(sum(lengths))).blocks())
    assert np.concatenate([block.lengths for block in blocks]).tolist() == lengths
    assert np.concatenate([block.values for block in blocks]).tolist() == list(range(sum(lengths)))


@pytest.mark.parametrize("block_size", [99, 100, 101, 1000])
def test_a_long_silence_is_cut_short_wherever_a_block_ends(block_size, monkeypatch):
    set_block_size(monkeypatch, block_size)
    days = np.append(np.arange(100), 1000 + np.arange(100))
    log = pl.DataFrame({"user": 1 + days % 7, "item": 1 + days % 11, "time": 1_700_000_000 + 86_400 * days})
    events = Dataset(log).events
    steps = -np.diff(events.elapsed)
    assert steps[99] == pytest.approx(LONGEST_SILENCE)
    np.testing.assert_allclose(np.delete(steps, 99), DAY / events.policy.horizon)


def test_a_few_owners_histories_need_no_index_of_all():
    events = Dataset(shop_log(0, 600)).events
    owners = np.array([3, -1, 0, events.owner_count - 1, 3])
    found = events.histories_of(owners)
    assert "likes" not in vars(events)
    np.testing.assert_array_equal(found.padded(), events.histories.take(owners).padded())


def test_what_precedes_a_cut_shares_the_memory_of_the_log():
    data = Dataset(shop_log(0, 600).drop("session"))
    train = FEED.split.at_horizon(data, 100, np.random.default_rng(0)).train
    assert 0 < len(train.events) < len(data.events)
    assert np.shares_memory(train.events.times, data.events.times)


@pytest.mark.parametrize(
    ("name", "most_bytes"),
    [
        *((name, 20) for name in ("kinds", "occasions", "histories", "conversion_rates", "strengths")),
        *((name, 6) for name in ("elapsed", "is_new", "file_time_step")),
    ],
)
def test_deriving_takes_little_more_than_it_keeps(name, most_bytes, monkeypatch):
    events = Dataset(shop_log(0, 40_000)).events
    events = events.filter(np.arange(len(events)))
    set_block_size(monkeypatch, 2000)
    tracemalloc.start()
    getattr(events, name)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (peak - kept) / len(events) < most_bytes
