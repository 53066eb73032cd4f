import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from hoplight.evaluation.bootstrap import Bootstrap, gain_over, interval


@pytest.mark.parametrize("count", [400, 20_000])
def test_the_interval_of_a_mean_is_students(count):
    values = np.random.default_rng(0).normal(size=count)
    value, low, high = interval(Bootstrap(count, 0).mean(values, np.arange(count)))
    assert value == pytest.approx(values.mean())
    assert (low, high) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval(), abs=0.25 / count**0.5)


def test_differences_are_paired():
    values, bootstrap, units = np.random.default_rng(0).normal(size=100), Bootstrap(100, 0), np.arange(100)
    assert interval(bootstrap.mean(values + 0.01, units) - bootstrap.mean(values, units)) == pytest.approx([0.01] * 3)


def test_more_rows_of_the_same_users_add_no_certainty():
    values, bootstrap, units = np.random.default_rng(0).normal(size=50), Bootstrap(50, 0), np.arange(50)
    assert bootstrap.mean(values.repeat(30), units.repeat(30)) == pytest.approx(bootstrap.mean(values, units))


def test_pooled_auc_matches_sorting_every_resample():
    rng = np.random.default_rng(0)
    labels = rng.random(600) < 0.3
    scores = np.round(labels + rng.normal(size=600), 1)
    draws = Bootstrap(600, 0).pooled_auc(scores, labels, np.arange(600))
    resampled = [roc_auc_score(labels[rows], scores[rows]) for rows in rng.integers(600, size=(300, 600))]
    assert draws[0] == pytest.approx(roc_auc_score(labels, scores))
    assert draws[1:].std() == pytest.approx(np.std(resampled), rel=0.1)


def test_controls_that_disagree_widen_the_interval_of_a_gain():
    real = np.append(0.5, np.linspace(0.499, 0.501, 1000))
    steady, scattered = ([np.full(1001, value) for value in values] for values in ([0.4] * 3, [0.3, 0.4, 0.5]))
    assert interval(gain_over(real, steady)) == pytest.approx([0.1, 0.099, 0.101], abs=1e-4)
    reach = 4.303 * 0.1 * (4 / 3) ** 0.5
    assert interval(gain_over(real, scattered)) == pytest.approx([0.1, 0.1 - reach, 0.1 + reach], abs=1e-3)


def test_too_few_cases_have_no_interval():
    bootstrap = Bootstrap(10, 0)
    assert interval(bootstrap.mean(np.array([1.0, 3.0, np.nan]), np.arange(3))) == (2, None, None)
    assert interval(bootstrap.pooled_auc(np.arange(10.0), np.ones(10, bool), np.arange(10))) == (None, None, None)
