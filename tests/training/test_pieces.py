import numpy as np
import pytest
import torch
from scipy.sparse import random_array

import hoplight
from hoplight.data.ragged import Ragged
from hoplight.nn import products
from hoplight.nn.layers import dropout, look_up, unit
from hoplight.nn.products import linear
from hoplight.nn.sparse import dots, mix, pooled
from hoplight.training.loop import Stage, train
from hoplight.training.losses import log_partition
from hoplight.training.optimisers import Adam
from hoplight.training.run import Run
from hoplight.training.samplers import Negatives
from tests import planted


def assert_same_function(fast, slow, inputs, tolerance=1e-4):
    torch.testing.assert_close(fast, slow, rtol=tolerance, atol=tolerance)
    torch.testing.assert_close(
        *(torch.autograd.grad(each.sin().sum(), inputs) for each in (fast, slow)),
        rtol=10 * tolerance,
        atol=10 * tolerance,
    )


def weights(*shapes):
    torch.manual_seed(0)
    return [(torch.randn(shape) / 4).requires_grad_() for shape in shapes]


@pytest.mark.parametrize("shape", [(3, 5, 4), (300, 64, 200), (300, 200, 64), (1100, 40, 50)])
@pytest.mark.parametrize("is_onednn", [False, products.has_onednn()])
def test_every_route_of_a_matrix_product_agrees(shape, is_onednn, monkeypatch):
    monkeypatch.setattr(products, "_prefers_onednn", lambda: is_onednn)
    inputs, matrix, bias = parts = weights(shape[:2], (shape[2], shape[1]), shape[2:])
    assert_same_function(linear(inputs, matrix, bias), inputs @ matrix.T + bias, parts)


def test_sparse_sums_have_the_gradients_of_dense_ones():
    table, shares = parts = weights((9, 4), (5,))
    matrix = random_array((6, 9), density=0.3, format="csr", dtype=np.float32, rng=0)
    assert_same_function(mix(matrix, table), torch.tensor(matrix.toarray()) @ table, [table])
    groups, terms = Ragged(np.array([0, 2, 2, 5]), np.array([1, 8, 3, 3, 0])), table[[1, 8, 3, 3, 0]] * shares[:, None]
    assert_same_function(
        pooled(table, groups, shares), torch.stack([terms[:2].sum(0), torch.zeros(4), terms[2:].sum(0)]), parts
    )
    (vectors,) = weights((3, 4))
    assert_same_function(
        dots(groups, vectors, table), (vectors @ table.T)[groups.rows, groups.values], [vectors, table]
    )


@pytest.mark.parametrize(("low_precision", "tolerance"), [(False, 1e-4), (True, 2e-2)])
def test_the_fused_partition_is_a_masked_logsumexp(low_precision, tolerance):
    queries, items, offsets = parts = weights((5, 8), (30, 8), (30,))
    excluded, mask = (np.array([0, 0, 4]), np.array([3, 7, 3])), torch.zeros(5, 30)
    mask[excluded] = -torch.inf
    assert_same_function(
        log_partition(*parts, excluded, low_precision),
        (queries @ items.T + offsets + mask).logsumexp(1),
        parts,
        tolerance,
    )


def test_a_drawn_gradient_of_the_partition_averages_to_the_whole_one():
    queries, items, offsets = parts = weights((3, 8), (1100, 8), (1100,))
    excluded, rng = (np.array([0, 1, 2]), np.array([1099, 7, 7])), np.random.default_rng(0)

    def gradients(rng):
        totals = log_partition(queries * 16, items, offsets, excluded, False, rng)
        return torch.autograd.grad(totals @ torch.tensor([1.0, -2.0, 3.0]), parts)

    for whole, *drawn in zip(gradients(None), *(gradients(rng) for _ in range(400)), strict=True):
        assert (drawn[0] - whole).norm() > 0.03 * whole.norm()
        assert (torch.stack(drawn).mean(0) - whole).norm() < 0.03 * whole.norm()


def test_a_sample_of_negatives_estimates_the_whole_sum():
    rng = np.random.default_rng(0)
    counts, values = rng.integers(0, 50, 3000), rng.random(3000)
    negatives = Negatives(counts, 0.5)
    samples = [negatives.draw_distinct(200, rng) for _ in range(50)]
    assert all(len(set(items)) == 200 and counts[items].all() for items, _ in samples)
    assert np.mean([np.exp(logs) @ values[items] for items, logs in samples]) == pytest.approx(
        values[counts > 0].sum(), rel=0.03
    )


def test_adam_moves_the_touched_rows_as_pytorchs_does_and_no_others():
    (ours,), (theirs,), (start,) = (weights((6, 3)) for _ in range(3))
    optimiser, reference, rows = Adam([ours], 0.1), torch.optim.Adam([theirs], 0.1), np.array([4, 1, 4])
    for _ in range(5):
        optimiser.step(lambda: look_up(ours, rows).square().sum(), 1.0)
        reference.zero_grad()
        theirs[rows].square().sum().backward()
        reference.step()
    torch.testing.assert_close(ours, theirs)
    assert (ours != start).any(1).tolist() == [False, True, False, False, True, False]


@pytest.mark.parametrize("shape", [(5,), (4, 3), (2, 3, 4)])
def test_unit_has_the_values_and_gradients_of_a_division_by_the_length(shape):
    torch.manual_seed(0)
    vectors = torch.randn(shape, dtype=torch.double, requires_grad=True)
    torch.testing.assert_close(unit(vectors), vectors / vectors.norm(dim=-1, keepdim=True))
    torch.testing.assert_close(unit(vectors.detach()), unit(vectors))
    assert torch.autograd.gradcheck(unit, vectors)
    assert not unit(vectors * 0).any()


def test_dropout_blanks_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    values = dropout(torch.ones(1001, 77), 0.3, training=True)
    assert ((values == 0).float().mean().item(), values.mean().item()) == pytest.approx((0.3, 1.0), abs=0.01)


def test_a_spent_time_budget_still_gives_a_model():
    model = hoplight.fit(
        hoplight.Dataset(**planted.tables()),
        hoplight.RippleNet(epochs=10**6, patience=10**6),
        time_budget="0.001s",
        quiet=True,
    )
    assert [point["epoch"] for point in model.metadata.curve] == [1, 1]
    assert len(model.recommend(user="u1")) == 10


def test_fitting_leaves_the_callers_random_state_alone():
    before = torch.get_rng_state()
    planted.fit("srgnn", planted.tables(users=20))
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize(("tolerance", "kept"), [(0.0, 2), (0.1, 3)])
def test_a_stage_keeps_its_latest_weights_that_validate_within_its_tolerance_of_the_best(tolerance, kept):
    network, scores = torch.nn.Linear(1, 1), iter([0.5, 1.0, 0.95, 0.88])
    optimiser = Adam(network.parameters(), 0.1)
    stage = Stage("", lambda rng: [0], lambda _: network.bias.sum(), optimiser, 4, patience=4, tolerance=tolerance)
    first = network.bias.item()
    assert train(network, stage, Run(np.random.default_rng(0), validate=lambda: next(scores))) == kept
    assert network.bias.item() == pytest.approx(first - 0.1 * kept, abs=1e-4)


@pytest.mark.parametrize("shape", [(), (3,), (3, 0), (0, 2), (3, 2), (3, 2, 2)])
def test_adam_that_carries_on_moves_a_row_by_its_gradient_beside_the_earlier_ones(shape):
    (table,) = weights(shape)
    earlier = Adam([table], 0.1)
    earlier.step(lambda: table.sum(), 1.0)
    sizes = earlier.gradient_sizes()
    assert sizes[table].shape == shape[:1]
    assert sizes[table].isfinite().all()
    before, later = table.detach().clone(), Adam([table], 0.1)
    later.carry_on(sizes)
    later.step(lambda: table.sum() / 100, 1.0)
    # A tenth of the gradient has entered the momentum. A fresh Adam would move each weight by 0.1.
    torch.testing.assert_close(before - table.detach(), torch.full(shape, 1e-4), rtol=0.01, atol=0)
