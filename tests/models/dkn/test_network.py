"""The network against the paper's equations, one title and one click at a time."""

import numpy as np
import pytest
import torch

import hoplight
from hoplight.data.ragged import Ragged
from hoplight.data.tasks import FEED
from hoplight.models.dkn import reading
from hoplight.models.dkn.embedding import Translation, embed
from hoplight.models.dkn.reading import encode, logits_of
from hoplight.models.registry import create
from hoplight.training.run import Run
from tests import planted


def literal_title(network, titles, contexts, item):
    settings, rows = network.settings, []

    def mapped(vector):
        changed = vector if settings.mapping == "none" else network.mapping(vector)
        return (changed.tanh() if settings.mapping == "tanh" else changed) * bool(vector.any())

    for word, entity in zip(titles.words[item], titles.entities[item], strict=True):
        channels = [network.words[word] * (word > 0)]
        channels += (
            [mapped(network.entities[titles.linked[entity]] * (entity > 0))]
            * (settings.knowledge in ("entity", "both"))
            if settings.knowledge != "none"
            else []
        )
        channels += [mapped(contexts[entity])] if settings.knowledge in ("context", "both") else []
        rows.append(torch.cat(channels))
    return torch.cat(
        [
            torch.stack([layer(torch.cat(rows[at : at + window])).relu() for at in range(len(rows) - window + 1)])
            .max(0)
            .values
            for window, layer in zip(settings.windows, network.convolutions, strict=True)
        ]
    )


def literal_logit(network, clicks, candidate):
    def two_layers(first, second, output, left, right):
        return output((torch.cat([first.weight, second.weight], 1) @ torch.cat([left, right]) + first.bias).relu())[0]

    logits = {
        "network": [
            two_layers(network.attend_click, network.attend_candidate, network.attend, click, candidate)
            for click in clicks
        ],
        "dot": [click @ candidate for click in clicks],
        "mean": [torch.zeros(()).double()] * len(clicks),
    }[network.settings.attention]
    user = sum(share * click for share, click in zip(torch.stack(logits).softmax(0), clicks, strict=True))
    if network.settings.scoring == "dot":
        return user @ candidate + network.judge.bias[0]
    return two_layers(network.judge_user, network.judge_candidate, network.judge, user, candidate)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"knowledge": "none", "attention": "mean"},
        {"knowledge": "entity", "mapping": "linear", "attention": "dot", "scoring": "dot"},
        {"knowledge": "context", "mapping": "none"},
        {"title_length": 20},
    ],
)
def test_values_and_gradients_match_the_equations(options, monkeypatch):
    monkeypatch.setattr(reading, "_CELLS_PER_CALL", 1)
    torch.manual_seed(0)
    settings = hoplight.DKN(preset="paper", dim=3, entity_dim=3, filters=2, hidden=4, **{"title_length": 5} | options)
    given = planted.tables(users=6)
    given["graph"] = given["graph"][3:]
    model = create(settings, hoplight.Dataset(**given), FEED)
    model.network = network = model.build().double().eval()
    for weights in (network.words, network.entities):
        weights.data.normal_()
    contexts, histories, candidates = (
        model._contexts(),
        Ragged(np.array([0, 3, 4]), np.array([0, 30, 50, 70])),
        np.array([[1, 20], [60, 2]]),
    )
    fast = logits_of(network, encode(network, model.titles, contexts, np.arange(96)), histories, candidates)
    title = lambda item: literal_title(network, model.titles, contexts, item)  # noqa: E731
    slow = torch.stack(
        [
            torch.stack(
                [literal_logit(network, [*map(title, histories[row])], title(item)) for item in candidates[row]]
            )
            for row in (0, 1)
        ]
    )
    torch.testing.assert_close(fast, slow)
    gradients = (
        torch.autograd.grad(each.sin().sum(), list(network.parameters()), materialize_grads=True)
        for each in (fast, slow)
    )
    torch.testing.assert_close(*([part.to_dense() for part in each] for each in gradients))


@pytest.mark.parametrize("method", ["transe", "transh", "transr", "transd"])
def test_each_graph_embedding_follows_its_equation_and_predicts_links(method):
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    heads = np.tile(np.arange(60), 2)
    relations = np.repeat([0, 1], 60)
    tails = 60 + 6 * relations + heads % 6
    network, taught = Translation(method, 72, 2, 12), rng.permutation(120)
    taught = taught[(taught < 60) | (taught >= 72)]
    embed(network, (heads[taught], relations[taught], tails[taught]), 1, Run(rng))

    def projected(node, relation):
        vector, direction = network.vectors(np.array([node]))[0], network.directions[relation]
        if method == "transh":
            return vector - (direction @ vector) * direction / (direction @ direction)
        if method == "transd":
            return vector + (network.entity_directions[node] @ vector) * direction
        return network.matrices[relation] @ vector if method == "transr" else vector

    literal = (projected(5, 1) + network.relations[1] - projected(70, 1)).abs().sum()
    torch.testing.assert_close(network.distances(np.array([5]), np.array([1]), np.array([70]))[0], literal)
    guesses = [
        network.distances(np.full(6, head), np.ones(6, int), 66 + np.arange(6)).argmin().item() for head in range(12)
    ]
    assert np.mean(np.array(guesses) == np.arange(12) % 6) > 0.7
