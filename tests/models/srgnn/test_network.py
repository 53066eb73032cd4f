"""The packed network against dense matrices, one session at a time."""

from itertools import pairwise

import numpy as np
import polars as pl
import pytest
import torch
from scipy.sparse import csr_array

import hoplight
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.data.tasks import NEXT
from hoplight.models.srgnn.examples import Runs
from hoplight.models.srgnn.graphs import matrix_count, session_graphs, transition_counts
from hoplight.models.srgnn.network import SessionEquations
from hoplight.models.srgnn.training import SessionNetwork, loss_of
from hoplight.nn.layers import pick
from tests import planted

SESSIONS = [[0, 1, 2, 1, 3], [4], [5, 5, 0], [0, 1, 0, 1, 0, 2]]


def ragged(lists):
    return Ragged.from_lengths(np.array([len(each) for each in lists]), np.concatenate(lists))


def matrices(session, edges, transitions=None):
    connections, count = session_graphs(ragged([session]), edges, transitions).connections, matrix_count(edges)
    whole = csr_array(tuple(connections), (len(set(session)), len(set(session)) * count)).toarray()
    return [whole[:, at::count] for at in range(count)]


def test_the_papers_worked_example():
    inward, outward = matrices([1, 2, 3, 2, 4], "binary")
    assert outward.tolist() == [[0, 1, 0, 0], [0, 0, 0.5, 0.5], [0, 1, 0, 0], [0, 0, 0, 0]]
    assert inward.tolist() == [[0, 0, 0, 0], [0.5, 0, 0.5, 0], [0, 1, 0, 0], [0, 1, 0, 0]]


def test_each_weighting_of_edges():
    session = [0, 1, 0, 1, 0, 2]
    assert matrices(session, "binary")[1][0] == pytest.approx([0, 1 / 2, 1 / 2])
    assert matrices(session, "counted")[1][0] == pytest.approx([0, 2 / 3, 1 / 3])
    assert matrices([0, 1, 2], "full")[3] == pytest.approx(np.array([[0, 0.5, 0.5], [0, 0, 1], [0, 0, 0]]))
    everywhere = transition_counts(ragged([[0, 1], [0, 2], [0, 2], [0, 2], [3, 1]]), 4)
    inward, outward = matrices([0, 1], "global", everywhere)
    assert (outward[0, 1], inward[1, 0]) == (1 / 4, 1 / 2)


def literal_session(network, session):
    settings, dim, nodes = network.settings, network.settings.dim, list(dict.fromkeys(session))
    counts = torch.zeros(len(nodes), len(nodes), dtype=torch.double)
    for source, target in pairwise(session):
        counts[nodes.index(source), nodes.index(target)] += 1
    counts = counts if settings.edges == "counted" else counts.clamp(max=1)
    inward, outward = (each / each.sum(1, keepdim=True).clamp(min=1) for each in (counts.T, counts))
    states = network.items[nodes]
    for _ in range(settings.steps):
        sent = states @ network.send.weight.T + network.send.bias
        messages = torch.cat([inward @ sent[:, :dim], outward @ sent[:, dim:]], 1) + network.message_bias
        gates = network.from_messages, network.from_states
        states = torch.gru_cell(messages, states, *(gate.weight for gate in gates), *(gate.bias for gate in gates))
    clicks = [states[nodes.index(item)] for item in session]
    overall = sum(
        network.attend((network.attend_last(clicks[-1]) + network.attend_click(click)).sigmoid()) * click
        for click in clicks
    )
    hybrid = network.combine(torch.cat([overall, clicks[-1]]))
    return {"local": clicks[-1], "average": sum(clicks) / len(clicks), "attention": overall, "hybrid": hybrid}[
        settings.readout
    ]


@pytest.mark.parametrize("readout", ["local", "average", "attention", "hybrid"])
@pytest.mark.parametrize(("edges", "steps"), [("binary", 1), ("counted", 3)])
def test_values_and_gradients_match_the_equations(readout, edges, steps):
    torch.manual_seed(0)
    network = SessionNetwork(
        hoplight.SRGNN(preset="paper", dim=4, readout=readout, edges=edges, steps=steps), 6
    ).double()
    graphs = session_graphs(ragged(SESSIONS), edges)
    fast = network.equations().states(pick(network.items, graphs.items), graphs).sessions
    slow = torch.stack([literal_session(network, session) for session in SESSIONS])
    torch.testing.assert_close(fast, slow)
    arrays = {name: weights.float().numpy() for name, weights in network.state_dict().items()}
    # Many rows, a few, and one graph each take their own way.
    for rows in ([*range(4)] * 3, [0, 1], [3]):
        graphs = session_graphs(ragged([SESSIONS[row] for row in rows]), edges)
        served = SessionEquations(network.settings, arrays).states(arrays["items"][graphs.items], graphs).sessions
        assert served.dtype == np.float32
        np.testing.assert_allclose(served, slow[rows].detach(), atol=1e-5)
    weights = list(network.parameters())
    torch.testing.assert_close(
        *(torch.autograd.grad(each.sin().sum(), weights, materialize_grads=True) for each in (fast, slow)),
        rtol=1e-5,
        atol=1e-6,
    )


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_the_loss_is_the_cross_entropy_of_the_served_scores(preset):
    model = planted.fit("srgnn", planted.tables(users=30), preset=preset, low_precision=False).pipeline.best_member
    model.forget()
    model.is_trained[:] = True
    sessions, targets = ragged(SESSIONS), np.array([1, 9, 0, 7])
    scores = model.score(QueryBatch.of(NEXT, sessions), model.data.catalogue.everything)
    expected = torch.nn.functional.cross_entropy(torch.tensor(scores), torch.tensor(targets))
    assert loss_of(model, model._graphs(sessions), targets, None, np.random.default_rng(0)).item() == pytest.approx(
        expected.item(), rel=1e-4
    )


def random_sessions(rng):
    return ragged([rng.integers(6, size=length) for length in rng.integers(1, 14, size=12)])


@pytest.mark.parametrize("edges", ["binary", "counted", "global", "full"])
@pytest.mark.parametrize("steps", [0, 1])
def test_prefixes_that_share_a_graph_are_read_as_each_is_alone(edges, steps):
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    network = SessionNetwork(hoplight.SRGNN(dim=4, edges=edges, steps=steps), 6).double().eval()
    for weights in network.parameters():
        torch.nn.init.normal_(weights)
    sessions = random_sessions(rng)
    counts = rng.integers(1, sessions.lengths + 1)
    transitions = transition_counts(sessions, 6) if edges == "global" else None
    prefixes = [sessions[row][: len(sessions[row]) - cut] for row, n in enumerate(counts) for cut in range(n)[::-1]]
    shared = session_graphs(sessions, edges, transitions, counts)
    alone = session_graphs(ragged(prefixes), edges, transitions)
    assert len(shared.inputs) < len(alone.inputs) or edges == "full"
    assert shared.by_node(shared.items).values.tolist() == alone.items.tolist()
    with_shared_inputs = alone.with_shared_inputs(matrix_count(edges))
    assert len(with_shared_inputs.items) == 6
    together, *others = (
        network.equations().states(pick(network.items, graphs.items), graphs)
        for graphs in (shared, alone, with_shared_inputs)
    )
    for apart in others:
        torch.testing.assert_close((together.sessions, together.bonuses), (apart.sessions, apart.bonuses))


@pytest.mark.parametrize(("longest", "window"), [(1, 5), (3, 19), (10, 4), (4, 1)])
def test_runs_hold_every_later_click_once(longest, window):
    rng = np.random.default_rng(longest)
    sessions = random_sessions(rng)
    places = np.arange(len(sessions.values))
    fresh = rng.random(len(places)) < 0.3
    runs = Runs.covering(sessions, longest, window, fresh)
    assert runs.targets(places).tolist() == np.setdiff1d(places, sessions.offsets).tolist()
    assert (fresh[runs.targets(places)] == fresh[runs.lasts].repeat(runs.sizes)).all()
    assert (runs.sizes <= np.minimum(runs.depths, longest)).all()
    starts = sessions.offsets[sessions.rows[runs.lasts]]
    assert (runs.lasts - runs.depths == np.maximum(starts, runs.lasts - window)).all()


def chains(sessions=400):
    """Each click is followed by the next item, or with a time column, by a long pause."""
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        [
            (number % 20, number, (start + at) % 60, number * 10_000 + at * 30)
            for number, start in enumerate(rng.integers(60, size=sessions))
            for at in range(4)
        ],
        schema=["user", "session", "item", "time"],
        orient="row",
    )


@pytest.mark.parametrize(
    ("name", "dropped", "options"),
    [
        ("srgnn", "session", {"negatives": 20}),
        ("srgnn", "time", {"edges": "global"}),
        ("srgnn", "user", {"edges": "full"}),
        ("rules", "session", {}),
    ],
)
def test_learns_the_order_of_clicks(name, dropped, options):
    model = planted.fit(
        name, {"interactions": chains().drop(dropped)}, **options, **{"epochs": 2} if name == "srgnn" else {}
    )
    lists = model.recommend([{"session": [start, start + 1]} for start in range(50)], k=1, explain=True)
    assert (lists["item"].cast(int) == lists["query"] + 2).mean() > 0.85
    assert np.mean([paths[0]["item"] == str(query + 1) for query, paths in lists.select("query", "paths").rows()]) > 0.6


def test_a_long_session_is_read_from_its_latest_clicks():
    model, latest = planted.fit("srgnn", window=3), ["i1", "i2", "i3"]
    planted.assert_same_lists(model.recommend(session=["i40", "i60", *latest]), model.recommend(session=latest))


def test_session_popularity_puts_the_sessions_own_items_first():
    lists = planted.fit("spop", decay=1.0).recommend(session=["i1", "i2", "i1"], k=3)
    assert lists["item"].to_list()[:2] == ["i1", "i2"]


def test_a_large_catalogue_gives_a_batch_the_lists_of_single_queries():
    rng = np.random.default_rng(0)
    log = pl.DataFrame({"session": np.arange(34_000) // 4, "item": rng.permutation(34_000) % 17_000})
    model = hoplight.fit(hoplight.Dataset(log), hoplight.SRGNN(), time_budget=0.001, quiet=True)
    queries = [{"session": rng.integers(17_000, size=3), "exclude": rng.integers(17_000, size=50)} for _ in range(471)]
    together = model.recommend(queries, k=20)
    for number in range(0, 471, 47):
        planted.assert_same_lists(model.recommend(**queries[number], k=20), together.filter(query=number))


@pytest.mark.parametrize(
    ("count", "length", "quick", "thorough"), [(100, 5, 1, 1), (125_000, 5, 2, 1), (100, 10, 4, 4)]
)
def test_the_run_length_follows_the_sessions(count, length, quick, thorough):
    sessions = Ragged.from_rectangle(np.zeros((count, length), np.int64))
    assert [hoplight.SRGNN().run_length_for(sessions, spares) for spares in (True, False)] == [quick, thorough]
