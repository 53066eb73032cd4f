from collections import Counter

import numpy as np
import pytest

from hoplight.experiments.assignment import Assignment
from hoplight.experiments.results import standing
from hoplight.experiments.sequential import Sample, interval, is_split_wrong, winner
from hoplight.experiments.tallies import Design, sums_of

LOOKS = 50


def sample(requests, outcomes):
    terms = requests > 0, requests, requests**2, outcomes, outcomes**2, outcomes * requests
    return Sample(*(float(term.sum()) for term in terms))


def arrivals(rng, users, rate, spread=None, spend=False):
    """A sample at each look. With a `spread`, users differ in their rates and in how often they ask."""
    requests = np.ones(users) if spread is None else rng.geometric(0.2, users).astype(float)
    rates = rate if spread is None else rng.beta(spread * rate, spread * (1 - rate), users)
    outcomes = rng.binomial(requests.astype(int), rates, users) * (rng.lognormal(3, 1.2, users) if spend else 1.0)
    terms = np.stack([np.ones(users), requests, requests**2, outcomes, outcomes**2, outcomes * requests])
    sums = np.add.reduceat(terms, np.arange(LOOKS) * users // LOOKS, axis=1).cumsum(axis=1)
    return [Sample(*row) for row in sums.T.tolist()]


def regulars(rng, users, rate):
    """The same users come back before each look."""
    requests = rng.poisson(1, (LOOKS, users))
    clicks = rng.binomial(requests, rng.beta(20 * rate, 20 * (1 - rate), users))
    return [sample(*look) for look in zip(requests.cumsum(axis=0), clicks.cumsum(axis=0), strict=True)]


def winners_ever(*variants):
    return {winner(dict(enumerate(look))) for look in zip(*variants, strict=True)} - {None}


A_A_TRIALS = {
    "one request each": (1000, lambda rng: [arrivals(rng, 5000, 0.1) for _ in range(2)]),
    "users who differ": (200, lambda rng: [arrivals(rng, 2000, 0.1, spread=2) for _ in range(2)]),
    "a small share and rare clicks": (200, lambda rng: [arrivals(rng, users, 0.01) for users in (500, 9500)]),
    "revenue": (200, lambda rng: [arrivals(rng, users, 0.02, spend=True) for users in (1000, 9000)]),
    "three variants": (200, lambda rng: [arrivals(rng, 3000, 0.1) for _ in range(3)]),
    "regulars": (100, lambda rng: [regulars(rng, 200, 0.1) for _ in range(2)]),
}


@pytest.mark.parametrize("name", A_A_TRIALS)
def test_equal_variants_seldom_have_a_winner_however_often_one_looks(name):
    trials, draw = A_A_TRIALS[name]
    rng = np.random.default_rng(0)
    assert sum(bool(winners_ever(*draw(rng))) for _ in range(trials)) <= 0.05 * trials


def test_a_lift_from_10_to_13_percent_is_found_with_10_000_users():
    rng = np.random.default_rng(1)
    found = Counter(
        winner({"old": arrivals(rng, 5000, 0.1)[-1], "new": arrivals(rng, 5000, 0.13)[-1]}) for _ in range(500)
    )
    assert found["new"] >= 400
    assert not found["old"]


@pytest.mark.parametrize(("rate", "spread"), [(0.1, 2), (0.002, None)])
def test_an_interval_holds_the_true_rate_at_every_look(rate, spread):
    rng = np.random.default_rng(2)
    trials = [[interval(look) for look in arrivals(rng, 3000, rate, spread)] for _ in range(200)]
    assert sum(any(not low <= rate <= high for low, high in looks) for looks in trials) <= 10


def test_one_user_who_clicks_a_thousand_times_wins_nothing():
    crowd = [(1, user % 10 == 0, 0, 0) for user in range(2000)]
    sums = {"a": sums_of(crowd).tolist(), "b": sums_of([*crowd, (1000, 1000, 0, 0)]).tolist()}
    results = standing(Design("", "home", {"a": 0.5, "b": 0.5}, "clicks"), sums)
    assert [one["rate"] for one in results["variants"]] == [0.1, 0.4]
    assert results["winner"] is None


def test_a_wrong_split_is_noticed_and_names_no_winner():
    rng = np.random.default_rng(3)
    counts = rng.multinomial(200, [0.9, 0.1], (300, LOOKS)).cumsum(axis=1).tolist()
    assert sum(any(is_split_wrong(look, [0.9, 0.1]) for look in looks) for looks in counts) <= 1
    sums = {"a": sums_of([(1, 0, 0, 0)] * 5300).tolist(), "b": sums_of([(1, 1, 0, 0), (1, 0, 0, 0)] * 2350).tolist()}
    results = standing(Design("", "home", {"a": 0.5, "b": 0.5}, "clicks"), sums)
    assert (results["split_mismatch"], results["winner"]) == (True, None)


def test_assignment_keeps_to_the_shares_and_is_independent_between_placements():
    users = [f"user:{number}" for number in range(10_000)]

    def split(placement, **shares):
        return np.array(list(map(Assignment(placement, shares).variant_of, users)))

    home, cart = split("home", a=0.9, b=0.1, c=0), split("cart", a=0.5, b=0.5)
    assert set(home) == {"a", "b"}
    assert (home == "b").mean() == pytest.approx(0.1, abs=0.01)
    assert (cart[home == "b"] == "b").mean() == pytest.approx(0.5, abs=0.05)
    assert set(split("home", c=0, b=0.5, a=0.5)[home == "b"]) == {"b"}
