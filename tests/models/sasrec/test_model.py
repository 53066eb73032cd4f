"""What SASRec learns from order, times and attributes, and what its loss and reasons mean."""

import numpy as np
import polars as pl
import pytest
import torch

import hoplight
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.data.tasks import FEED, NEXT
from hoplight.models.sasrec.training import loss_of
from hoplight.models.sasrec.windows import Windows
from tests import planted

START = 1_700_000_000


def log_of(rows):
    return pl.DataFrame(rows, schema=["user", "item", "time"], orient="row")


@pytest.fixture(scope="module")
def model():
    return planted.fit("sasrec", planted.tables(users=60), low_precision=False)


@pytest.mark.parametrize("task", [FEED, NEXT])
def test_the_loss_is_the_cross_entropy_of_the_served_scores(task):
    given = planted.tables(users=30)
    member = planted.fit("sasrec", given, task=task.name, epochs=1, low_precision=False).pipeline.best_member
    sequences = Ragged.from_lengths(np.array([4, 2]), np.flatnonzero(member.is_trained)[[3, 1, 4, 9, 2, 6]])
    losses = []
    for sequence in (sequences[0], sequences[1]):
        for at in range(1, len(sequence)):
            query = QueryBatch.of(task, Ragged(np.array([0, at]), sequence[:at]))
            scores = torch.tensor(member.score(query, member.data.catalogue.everything)[0])
            if task is FEED:
                scores[sequence[:at]] = -torch.inf
            losses.append(-scores.log_softmax(0)[sequence[at]].item())
    rng = np.random.default_rng(0)
    loss = loss_of(member, member._attributes, sequences.values, None, None, rng, Windows.covering(sequences, 64, rng))
    assert loss.item() == pytest.approx(np.mean(losses), rel=1e-4)


def test_looks_past_the_latest_item():
    """A session's first click decides its last, whatever comes between."""
    rng = np.random.default_rng(0)
    sessions = [[f"key{key}", *rng.choice(30, 3, replace=False).astype(str), f"door{key}"] for key in [*range(4)] * 100]
    log = pl.DataFrame({"session": np.arange(400).repeat(5), "item": np.concatenate(sessions)})
    model = planted.fit("sasrec", {"interactions": log}, dropout=0.0, negatives=16)
    queries = [{"session": [f"key{number % 4}", number, number + 1, number + 2]} for number in range(24)]
    lists = model.recommend(queries, k=1, explain=True)
    assert lists["item"].to_list() == [f"door{number % 4}" for number in range(24)]
    assert np.mean([paths[0]["item"].startswith("key") for paths in lists["paths"]]) > 0.6


@pytest.mark.parametrize("time_gaps", [True, False])
def test_a_pause_tells_what_comes_next_only_with_time_gaps(time_gaps):
    rows = []
    for user in range(400):
        pause, last = (10, "quick") if user % 2 else (10**6, "slow")
        end = START + 1000 * user
        rows += [(user, "a", end - pause), (user, "b", end)]
        if user >= 2:
            rows.append((user, last, end + 60))
    model = planted.fit("sasrec", {"interactions": log_of(rows)}, task="feed", dropout=0.0, time_gaps=time_gaps)
    best = model.recommend([{"user": 0}, {"user": 1}], k=1)["item"].to_list()
    assert best == ["slow", "quick"] if time_gaps else best[0] == best[1]


def test_new_items_go_last_and_in_the_order_of_their_attributes(model):
    model = model.copy()
    added = [f"a{topic}" for topic in range(planted.TOPICS)]
    model.add_items(pl.DataFrame({"item": added, "genre": [f"g{topic}" for topic in range(planted.TOPICS)]}))
    users = [{"user": f"u{user}"} for user in range(planted.TOPICS)]
    assert model.recommend(users, k=1, candidates=added)["item"].to_list() == added
    assert not set(model.recommend(users, k=50)["item"]) & set(added)


def test_adding_an_item_with_new_attributes_leaves_the_other_scores(model):
    grown = model.copy()
    grown.add_items(pl.DataFrame({"item": ["x", "y"], "genre": ["another", "another"]}))
    planted.assert_same_lists(grown.recommend(user="u1"), model.recommend(user="u1"))


def test_an_attribute_that_a_new_item_shares_adds_no_noise_to_its_first_holder():
    given = planted.tables(users=30)
    given["items"] = given["items"].select("item", colour=pl.when(pl.col("item") == "i1").then(pl.lit("red")))
    model = planted.fit("sasrec", {name: given[name] for name in ("interactions", "items")}, epochs=1)
    before = model.recommend(user="u1", k=20, include_seen=True, candidates=["i1", "i2"])
    model.add_items(pl.DataFrame({"item": ["x"], "colour": ["red"]}))
    planted.assert_same_lists(model.recommend(user="u1", k=20, include_seen=True, candidates=["i1", "i2"]), before)


def test_a_reasons_weight_is_the_fall_in_the_score_when_its_item_is_blank(model):
    member = model.copy().pipeline.best_member
    history = member.data.events.histories.take(np.array([0]))
    query = QueryBatch.of(FEED, history)
    item = np.setdiff1d(member.data.events.histories[planted.TOPICS], history.values)[:1]
    (reasons,) = member.explain(query, item)
    whole = member.score(query, item[None]).item()
    assert reasons
    for reason in reasons:
        member.forget()
        member.table.vectors[reason.source] = 0
        assert reason.weight == pytest.approx(whole - member.score(query, item[None]).item(), abs=1e-4)


def test_heads_must_divide_the_width():
    with pytest.raises(hoplight.HoplightError, match="`heads` must divide `dim`"):
        hoplight.SASRec(dim=10, heads=4)
