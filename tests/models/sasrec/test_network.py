"""The batched network against its equations, one item at a time."""

import math

import numpy as np
import pytest
import torch

import hoplight
from hoplight.data.ragged import Ragged
from hoplight.models.sasrec.network import DEPTH_BANDS, GAP_BANDS, AttentionEquations
from hoplight.models.sasrec.training import AttentionNetwork
from hoplight.models.sasrec.windows import Timeline, Windows
from hoplight.nn.layers import pick

SEQUENCES = [[0, 1, 2, 1, 3, 5, 4], [4], [5, 5, 0], [3, 2, 1, 0]]
SECONDS = [[0, 5, 5, 90, 4000, 10**8, 10**8 + 1], [7], [math.nan] * 3, [10, 700, math.nan, 900]]


def ragged(lists):
    return Ragged.from_lengths(np.array([len(each) for each in lists]), np.concatenate(lists))


def normalised(vector):
    return (vector - vector.mean()) / (vector.var(correction=0) + 1e-5).sqrt()


def literal_attention(block, states, seconds, at):
    heads, dim = len(block.by_distance), len(states[0])
    width = dim // heads
    projected = [block.project(normalised(state)).view(3, heads, width) for state in states]
    outputs = []
    for head in range(heads):
        logits = []
        for earlier in range(at + 1):
            logit = projected[at][0, head] @ projected[earlier][1, head] / math.sqrt(width)
            logit = logit + block.by_distance[head, at - earlier]
            if not math.isnan(gap := seconds[at] - seconds[earlier]):
                logit = logit + block.by_time[head, 0, 0] * math.log1p(gap / 60)
            logits.append(logit)
        weights = torch.stack(logits).softmax(0)
        outputs.append(sum(weight * projected[earlier][2, head] for earlier, weight in enumerate(weights)))
    return block.merge(torch.cat(outputs))


def literal_states(network, sequence, seconds):
    """The state after each item of the sequence's latest window."""
    skipped = max(0, len(sequence) - network.settings.window)
    sequence, seconds = sequence[skipped:], seconds[skipped:]
    states = []
    for at, item in enumerate(sequence):
        state = math.sqrt(network.settings.dim) * network.items[item]
        state = state + network.depths[min(int(math.log2(skipped + at + 1)), DEPTH_BANDS - 1)]
        if at and not math.isnan(gap := seconds[at] - seconds[at - 1]):
            state = state + network.gaps[min(int(math.log(1 + gap, 3)), GAP_BANDS - 1)]
        states.append(state)
    for block in network.blocks:
        states = [state + literal_attention(block, states, seconds, at) for at, state in enumerate(states)]
        states = [state + block.narrow(block.widen(normalised(state)).relu()) for state in states]
    return states


@pytest.mark.parametrize("is_timed", [True, False])
@pytest.mark.parametrize(("layers", "heads"), [(1, 1), (2, 2)])
def test_values_and_gradients_match_the_equations(layers, heads, is_timed):
    torch.manual_seed(0)
    settings = hoplight.SASRec(dim=4, window=5, layers=layers, heads=heads, dropout=0)
    network = AttentionNetwork(settings, 6, 0).double()
    for weights in network.parameters():
        torch.nn.init.normal_(weights, std=0.5)
    sequences = ragged(SEQUENCES)
    seconds = SECONDS if is_timed else [[math.nan] * len(each) for each in SEQUENCES]
    windows = Windows.latest(sequences, settings.window)
    timeline = Timeline.of(windows, np.concatenate(seconds) if is_timed else None)
    inputs = pick(network.items, sequences.values[windows.places])
    fast = network.equations().states(inputs, timeline)[windows.is_filled]
    slow = torch.stack(
        [state for pair in zip(SEQUENCES, seconds, strict=True) for state in literal_states(network, *pair)]
    )
    torch.testing.assert_close(fast, slow, rtol=1e-5, atol=1e-5)
    lasts = network.equations().states(inputs, timeline, windows.lengths - 1)[:, 0]
    torch.testing.assert_close(lasts, slow[windows.lengths.cumsum() - 1], rtol=1e-5, atol=1e-5)
    arrays = {name: weights.float().numpy() for name, weights in network.state_dict().items()}
    served = AttentionEquations(settings, arrays).states(inputs.detach().float().numpy(), timeline, windows.lengths - 1)
    assert served.dtype == np.float32
    np.testing.assert_allclose(served[:, 0], lasts.detach(), atol=1e-4)
    weights = list(network.parameters())
    gradients = (torch.autograd.grad(each.sin().sum(), weights, materialize_grads=True) for each in (fast, slow))
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_an_epochs_windows_hold_every_input_once_and_know_what_was_seen(seed):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(0, 20, size=30)
    sequences = Ragged.from_lengths(lengths, rng.integers(40, size=lengths.sum()))
    windows = Windows.covering(sequences, 6, rng)
    groups = windows.groups(16)
    assert all(windows.take(group).places.size <= 16 for group in groups)
    windows = windows.take(np.concatenate(groups))
    places = windows.places[windows.is_filled]
    assert sorted(places) == np.flatnonzero(sequences.ages > 0).tolist()

    wanted = np.arange(0, 40, 3)
    firsts = sequences.offsets[sequences.rows]
    assert (windows.starts - windows.earlier == firsts[windows.starts]).all()
    expected = {
        (cell, column)
        for cell, place in enumerate(places)
        for column, item in enumerate(wanted)
        if item in sequences.values[firsts[place] : place + 1]
    }
    assert set(zip(*windows.seen_among(sequences.values, wanted), strict=True)) == expected

    flags = rng.random(len(sequences.values)) < 0.1
    assert (windows.has_target(flags) == flags[windows.places + 1].any(1)).all()
