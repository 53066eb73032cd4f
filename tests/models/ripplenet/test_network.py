"""The fast network against the paper's equations, written out one triple at a time."""

import numpy as np
import pytest
import torch

import hoplight
from hoplight.data.ragged import Ragged
from hoplight.models.ripplenet.network import RippleNetwork
from hoplight.models.ripplenet.ripples import draw_ripples
from hoplight.nn.layers import Candidates, pick
from tests import planted

USERS, HOPS, MEMORIES, NODES, RELATIONS = 3, 3, 4, 11, 5


def literal_logit(network, heads, relations, tails, item):
    settings, entities = network.settings, network.entities
    query, responses = entities[item], []
    for hop in range(HOPS):
        triples = zip(heads[hop], relations[hop], strict=True)
        shares = torch.stack(
            [query @ network.relations[relation] @ entities[head] for head, relation in triples]
        ).softmax(0)
        responses.append(sum(share * entities[tail] for share, tail in zip(shares, tails[hop], strict=True)))
        query = query + responses[-1] if settings.update.startswith("plus") else responses[-1]
        query = query @ network.transform if settings.update.endswith("transform") else query
    user = sum(responses) if settings.all_hops else responses[-1]
    return user @ (entities[item] if settings.update == "paper" else query)


def literal_penalty(network, heads, relations, tails):
    settings, entities, total = network.settings, network.entities, 0
    for user, hop, memory in np.ndindex(heads.shape):
        head, matrix, tail = (
            entities[heads[user, hop, memory]],
            network.relations[relations[user, hop, memory]],
            entities[tails[user, hop, memory]],
        )
        true, false = head @ matrix @ tail, entities[heads[user - 1, hop, memory]] @ matrix @ tail
        error = -true.sigmoid() if settings.graph_loss == "code" else (1 - true) ** 2 + false**2
        total = (
            total
            + settings.graph_weight * error / (USERS * MEMORIES)
            + settings.l2 * (head @ head + tail @ tail + matrix.square().sum())
        )
    return total


@pytest.mark.parametrize("update", ["paper", "replace", "plus", "replace_transform", "plus_transform"])
@pytest.mark.parametrize(("all_hops", "graph_loss"), [(True, "code"), (False, "paper")])
def test_values_and_gradients_match_the_equations(update, all_hops, graph_loss):
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    settings = hoplight.RippleNet(
        preset="paper", dim=5, update=update, all_hops=all_hops, graph_loss=graph_loss, l2=0.01, graph_weight=0.3
    )
    network = RippleNetwork(settings, NODES, RELATIONS, ordered=False).double()
    heads, relations, tails = (rng.integers(size, size=(USERS, HOPS, MEMORIES)) for size in (NODES, RELATIONS, NODES))
    own, shared = rng.integers(NODES, size=(USERS, 2)), rng.integers(NODES, size=3)
    memories = network.memories(
        pick(network.entities, heads), relations, pick(network.entities, tails), np.ones(USERS, bool)
    )
    fast = network(memories, Candidates(pick(network.entities, own), pick(network.entities, shared)))
    slow = torch.stack(
        [
            torch.stack([literal_logit(network, heads[u], relations[u], tails[u], item) for item in [*own[u], *shared]])
            for u in range(USERS)
        ]
    )
    torch.testing.assert_close(fast, slow)
    losses = (
        fast.sin().sum() + network.graph_loss(memories, relations, torch.ones(USERS).double()),
        slow.sin().sum() + literal_penalty(network, heads, relations, tails),
    )
    torch.testing.assert_close(*losses)
    weights = [network.entities, network.relations, network.transform]
    torch.testing.assert_close(*(torch.autograd.grad(loss, weights, materialize_grads=True) for loss in losses))


@pytest.mark.parametrize("sampling", ["walk", "pool"])
@pytest.mark.parametrize("inverses", [True, False])
def test_each_hop_goes_on_from_the_one_before(sampling, inverses):
    edges = hoplight.Dataset(**planted.tables(users=12)).catalogue.graph.edges
    edges = edges if inverses else edges.filter(edges.relations % 2 == 0)
    triples, histories = (
        set(zip(edges.heads, edges.relations, edges.tails, strict=True)),
        Ragged(np.array([0, 1, 1, 9]), np.arange(9)),
    )
    sets = draw_ripples(edges, histories, 4, 8, sampling, np.arange(3))
    assert sets.reached.tolist() == [True, False, True]
    for row in (0, 2):
        assert (
            set(zip(sets.heads[row].ravel(), sets.relations[row].ravel(), sets.tails[row].ravel(), strict=True))
            <= triples
        )
        for hop, memory in np.ndindex(4, 8):
            trail = sets.trail(row, hop, memory)
            assert trail[0] in histories[row]
            assert len(edges.steps(trail)) == hop + 1 or not inverses


def test_a_pool_is_drawn_uniformly_and_without_replacement():
    edges = hoplight.Dataset(**planted.tables(users=12)).catalogue.graph.edges
    sets = draw_ripples(edges, Ragged(np.arange(2001) * 4, np.tile(np.arange(4), 2000)), 1, 6, "pool", np.arange(2000))
    keys = sets.heads[:, 0] * 1000 + sets.tails[:, 0]
    assert all(len(set(row)) == 6 for row in keys)
    np.testing.assert_allclose(np.unique(keys, return_counts=True)[1], [1000] * 12, rtol=0.08)


def test_the_paper_preset_learns_from_the_graph():
    model = planted.fit("ripplenet", preset="paper", epochs=6)
    lists = model.recommend([{"user": f"u{user}"} for user in range(30)], k=3)
    assert np.mean([planted.topic_of(item) == query % 6 for query, item in lists.select("query", "item").rows()]) > 0.7


def test_a_relation_filter_limits_the_reasons():
    lists = planted.fit("ripplenet", relations="maker", epochs=1).recommend(user="u0", explain=True)
    assert {step["relation"] for paths in lists["paths"] for path in paths for step in path["steps"]} == {"maker"}
    with pytest.raises(hoplight.HoplightError, match=r"no relation 'makr'\. Did you mean 'maker'"):
        planted.fit("ripplenet", relations="makr")


def test_reasons_prefer_a_maker_to_a_genre_and_weigh_what_matters():
    model = planted.fit("ripplenet")
    history = ["i0", "i20", "i40"]
    first = model.recommend(history=history, candidates=["i3"], explain=True)["paths"][0][0]
    assert [step["node"] for step in first["steps"]] == ["m0-0", "i3"]
    without = [
        model.recommend(history=[item for item in history if item != gone], candidates=["i3"])["score"][0]
        for gone in history
    ]
    assert history[np.argmin(without)] == first["item"] == "i0"
