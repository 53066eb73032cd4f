"""The default recipe: its whole score against the equations, and what it does with unordered likes and new items."""

import functools

import numpy as np
import polars as pl
import pytest
import torch

import hoplight
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.data.tasks import FEED
from hoplight.models.ripplenet.reasons import co_like_shares, logit_shares
from tests import planted

HISTORY = np.array([3, 20, 5, 15, 40])
CANDIDATES = np.array([0, 7, 31, 47, 60])


def member(**options):
    return planted.fit("ripplenet", planted.tables(users=40), epochs=1, co_likes=2.0, **options).pipeline.best_member


def literal_flow(histories, source, item):
    likers = [[history for history in histories if one in history] for one in (source, item)]
    shared = sum(1 / len(history) for history in likers[0] if item in history)
    return shared / np.sqrt(max(1, len(likers[0])) * max(1, len(likers[1])))


@torch.no_grad()
def literal_score(model, history, item):
    network = model.network
    items = model.cached(model.items)
    events = model.data.events
    recency = [network.recency[age].exp() for age in reversed(range(len(history)))]
    view = 0 if events.like_counts[item] else 1
    weights = [recency, [torch.ones(())] * len(history)][view]
    total = sum(weight * items.vectors[source] for weight, source in zip(weights, history, strict=True))
    mixed = total + total @ network.mixers[view]
    hop_zero = network.log_scales[view].exp() * mixed / (mixed.norm() if model.settings.cosine else sum(weights).sqrt())

    sets = model.encoder.ripples(Ragged.from_rectangle(history[None]))
    query = items.vectors[item]
    responses = 0
    for heads, relations, tails in zip(sets.heads[0], sets.relations[0], sets.tails[0], strict=True):
        triples = zip(heads, relations, strict=True)
        logits = torch.stack([query @ network.relations[kind] @ network.entities[head] for head, kind in triples])
        query = logits.softmax(0) @ network.entities[tails]
        responses = responses + query

    histories = [set(events.histories[owner]) for owner in range(events.owner_count)]
    flows = [weight * literal_flow(histories, source, item) for weight, source in zip(recency, history, strict=True)]
    co_likes = model.settings.co_likes * torch.log1p(1000 * sum(flows) / sum(recency))
    return (hop_zero + network.hop_gain * responses) @ items.vectors[item] + items.biases[item] + co_likes


@pytest.mark.parametrize("options", [{}, {"cosine": True, "compose_items": False}])
def test_scores_match_the_equations_and_reasons_share_them_out(options):
    model = member(**options)
    history = Ragged.from_rectangle(HISTORY[None])
    assert (model.data.events.like_counts[CANDIDATES] == 0).sum() == 2
    scores = model.score(QueryBatch.of(FEED, history), CANDIDATES[None])[0]
    np.testing.assert_allclose(scores, [literal_score(model, HISTORY, item) for item in CANDIDATES], atol=1e-4)

    items = model.cached(model.items)
    sets = model.encoder.ripples(history)
    with torch.no_grad():
        shares, _ = logit_shares(model.network, model.encoder, items, history, sets, model.memories(sets), CANDIDATES)
        shares += co_like_shares(model.network, model.encoder, history, CANDIDATES, 2.0)
    np.testing.assert_allclose(shares.sum(0) + items.biases[CANDIDATES].numpy(), scores, atol=1e-4)


@functools.cache
def on_small_circles():
    """Unordered likes in more circles of items than the vectors can tell apart."""
    rng = np.random.default_rng(0)
    likes = [(user, 6 * (user % 150) + place) for user in range(900) for place in rng.choice(6, 4, replace=False)]
    log = pl.DataFrame(likes, schema=["user", "item"], orient="row")
    return planted.fit("ripplenet", {"interactions": log}, dim=2, epochs=1)


def test_the_ripple_along_likes_finds_what_the_vectors_cannot_hold():
    model = on_small_circles()
    lists = model.recommend([{"history": [6 * circle, 6 * circle + 1]} for circle in range(150)], k=3)
    assert model.settings.co_likes > 0
    assert (lists["item"].cast(int) // 6 == lists["query"]).mean() > 0.9


def test_with_no_order_the_whole_of_a_long_history_counts_evenly():
    history = list(range(0, 900, 3))
    forwards, backwards = (on_small_circles().recommend(history=items, k=50) for items in (history, history[::-1]))
    planted.assert_same_lists(forwards, backwards)


@pytest.mark.parametrize("name", ["ripplenet", "dkn"])
def test_a_new_item_with_the_edges_of_popular_ones_comes_first(name, tmp_path):
    """Films with more awards are liked more. Each award goes to one film, so only their number can tell."""
    rng = np.random.default_rng(0)
    awards = np.arange(120) % 3 * 3
    graph = [(film, "won", f"award{film}-{at}") for film in range(120) for at in range(awards[film])]
    shares = (1.0 + awards[:90]) ** 2 / ((1.0 + awards[:90]) ** 2).sum()
    likes = [(user, film) for user in range(150) for film in rng.choice(90, 8, replace=False, p=shares)]
    given = {
        "interactions": pl.DataFrame(likes, schema=["user", "item"], orient="row"),
        "items": pl.DataFrame({"item": range(120), "title": "film", "genre": rng.choice(["a", "b"], 120)}),
        "graph": pl.DataFrame(graph, schema=["head", "relation", "tail"], orient="row"),
    }
    planted.fit(name, given, epochs=1).save(tmp_path)
    model = hoplight.load(tmp_path)
    # A new relation and new nodes move the others' numbers.
    model.add_items(pl.DataFrame({"item": ["added"], "title": "film", "colour": "red"}))
    lists = model.recommend([{"user": user} for user in range(30)], candidates=list(range(90, 120)), k=5)
    assert (awards[lists["item"].cast(int)] == 6).mean() > 0.8


def test_the_binary_loss_starts_again_on_a_larger_graph():
    model = planted.fit("ripplenet", planted.tables(users=30), epochs=1, loss="bce")
    news = hoplight.Dataset(
        pl.DataFrame({"user": "u1", "item": ["fresh"], "time": 1.8e9}),
        items=pl.DataFrame({"item": ["fresh"], "genre": "g9", "colour": "red"}),
    )
    assert hoplight.update(model, news, quiet=True).recommend(user="u2", k=200)["score"].is_finite().all()
