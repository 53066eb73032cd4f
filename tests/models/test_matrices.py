import numpy as np
import pytest
from scipy.sparse import csr_array

from hoplight.data.ragged import Ragged
from hoplight.nn.matrices import averages, decayed_averages, dense_profile_dots, dense_sums_at, sums_at

ITEMS = 120


def random_groups(rng, count):
    lengths = rng.integers(9, size=count)
    return Ragged.from_lengths(lengths, rng.integers(ITEMS, size=lengths.sum()))


@pytest.mark.parametrize("count", [1, 5, 100])
@pytest.mark.parametrize("decay", [0.0, 0.7, 1.0])
def test_decayed_averages_weigh_by_a_power_of_age(count, decay):
    groups = random_groups(np.random.default_rng(count), count)
    expected = averages(groups, ITEMS, decay**groups.ages)
    assert decayed_averages(groups, ITEMS, decay).toarray() == pytest.approx(expected.toarray())


@pytest.mark.parametrize("shape", [(1, 2), (7, 2), (1, 50), (7, 50)])
def test_dense_products_at_few_or_many_candidates(shape):
    rng = np.random.default_rng(0)
    weights = averages(random_groups(rng, 7), ITEMS)
    candidates = rng.integers(ITEMS, size=shape)
    table = rng.normal(size=(100, 100)).astype(np.float32)
    places = np.maximum(rng.permutation(ITEMS) - 20, -1)
    places[candidates[0, 0]] = -1
    by_item = np.pad(table, (0, 1))[places][:, places]
    sums = np.take_along_axis(weights @ by_item, candidates, axis=1)
    assert dense_sums_at(weights, table, places, candidates) == pytest.approx(sums, abs=1e-5)
    dots = np.take_along_axis(weights @ by_item @ by_item.T, candidates, axis=1)
    assert dense_profile_dots(weights, np.ascontiguousarray(by_item), candidates) == pytest.approx(dots, abs=1e-3)


@pytest.mark.parametrize("shape", [(1, 2), (40, 2), (1, 50), (40, 50)])
def test_sparse_products_at_few_or_many_candidates(shape):
    rng = np.random.default_rng(0)
    weights = averages(random_groups(rng, 40), ITEMS)
    candidates = rng.integers(ITEMS, size=shape)
    table = (rng.normal(size=(ITEMS, ITEMS)) * (rng.random((ITEMS, ITEMS)) < 0.5)).astype(np.float32)
    sums = np.take_along_axis(weights @ table, candidates, axis=1)
    for _ in range(2):  # The first call must leave its working memory clear.
        assert sums_at(weights, csr_array(table), candidates) == pytest.approx(sums, abs=1e-5)
