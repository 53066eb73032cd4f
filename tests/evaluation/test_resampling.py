from itertools import combinations

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from hoplight.evaluation.resampling import Estimate, Resampler, gain_over

TRIALS = 300
# What 300 trials at a true rate of 5% stay under, 99 times in 100.
MOST_ERRORS = stats.binom.ppf(0.99, TRIALS, 0.05)


def mean(values, seed=0):
    return Resampler(len(values), seed).mean(np.asarray(values, float), np.arange(len(values)))


def sparse_scores(rng, size):
    """Like NDCG: 0 for most users, and skewed for the rest. The mean is 0.3 * 0.4."""
    return (rng.random(size) < 0.3) * rng.beta(2, 3, size)


@pytest.mark.parametrize("count", [400, 20_000])
def test_the_interval_of_a_large_mean_is_students(count):
    values = np.random.default_rng(0).random(count)
    value, low, high = mean(values).interval()
    assert value == pytest.approx(values.mean())
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert (low, high) == pytest.approx(expected, abs=0.25 * stats.sem(values))


@pytest.mark.parametrize(("users", "models"), [(6, 2), (8, 2), (10, 3), (30, 4), (100, 2), (600, 2)])
def test_equal_models_beat_each_other_in_at_most_one_report_in_twenty(users, models):
    rng, resampler, units = np.random.default_rng(users), Resampler(users, 0), np.arange(users)
    errors = 0
    for _ in range(TRIALS):
        pairs = list(combinations([resampler.mean(sparse_scores(rng, users), units) for _ in range(models)], 2))
        errors += any((one - other).interval(len(pairs)).sign for one, other in pairs)
    assert errors <= MOST_ERRORS


@pytest.mark.parametrize("users", [6, 10, 30, 100])
def test_a_models_own_interval_holds_the_truth(users):
    rng, resampler, units = np.random.default_rng(users), Resampler(users, 0), np.arange(users)
    intervals = [resampler.mean(sparse_scores(rng, users), units).interval() for _ in range(TRIALS)]
    assert sum(not low <= 0.12 <= high for _, low, high in intervals) <= MOST_ERRORS


@pytest.mark.parametrize("users", [6, 10, 40])
def test_equal_click_models_seldom_beat_each_other(users):
    rng, resampler, units = np.random.default_rng(users), Resampler(users, 0), np.arange(users).repeat(4)
    errors = 0
    for _ in range(TRIALS):
        labels = rng.random(len(units)) < 0.4
        one, other = (resampler.pooled_auc(rng.random(len(units)), labels, units) for _ in range(2))
        errors += (one - other).interval().sign != 0
    assert errors <= MOST_ERRORS


def test_a_win_is_the_sign_tests():
    """Winning with 5 users of 5 happens by luck once in 16, either way. With 6 it is once in 32."""
    signs = [(mean([1] * wins + [0] * 20) - mean([0] * (wins + 20))).interval().sign for wins in (5, 6)]
    assert signs == [0, 1]


def test_a_real_difference_is_found_among_very_many_models():
    values = np.random.default_rng(0).random(300)
    difference = mean(values) - mean(values**2)
    lows = [difference.interval(comparisons).low for comparisons in (1, 10, 1000)]
    assert 0 < lows[2] < lows[1] < lows[0]


def test_differences_are_paired():
    values = np.random.default_rng(0).random(100)
    assert (mean(values + 0.01) - mean(values)).interval() == pytest.approx([0.01] * 3)


def test_more_rows_of_the_same_users_add_no_certainty_to_a_difference():
    values, resampler, units = np.random.default_rng(0).random(50), Resampler(50, 0), np.arange(50)
    repeated = resampler.mean(values.repeat(30), units.repeat(30))
    assert repeated.halves == pytest.approx(resampler.mean(values, units).halves)


def test_pooled_auc_matches_sorting_every_resample():
    rng = np.random.default_rng(0)
    labels = rng.random(600) < 0.3
    scores = np.round(labels + rng.normal(size=600), 1)
    auc = Resampler(600, 0).pooled_auc(scores, labels, np.arange(600))
    resampled = [roc_auc_score(labels[rows], scores[rows]) for rows in rng.integers(600, size=(300, 600))]
    assert auc.value == pytest.approx(roc_auc_score(labels, scores))
    assert auc.halves.std() == pytest.approx(np.std(resampled), rel=0.1)


def test_controls_that_disagree_widen_the_interval_of_a_gain():
    real = Estimate.of(0.5, np.linspace(0.499, 0.501, 1000))
    steady, scattered = (
        [Estimate.of(value, np.full(1000, value)) for value in values] for values in ([0.4] * 3, [0.3, 0.4, 0.5])
    )
    assert gain_over(real, steady).interval() == pytest.approx([0.1, 0.099, 0.101], abs=1e-4)
    reach = 4.303 * 0.1 * (4 / 3) ** 0.5
    assert gain_over(real, scattered).interval() == pytest.approx([0.1, 0.1 - reach, 0.1 + reach], abs=1e-3)


def test_too_few_cases_have_no_interval():
    assert mean([1, 3, np.nan]).interval() == (2, None, None)
    assert Resampler(10, 0).pooled_auc(np.arange(10.0), np.ones(10, bool), np.arange(10)).interval() == (None,) * 3
