"""GF-CF against its equations on dense matrices."""

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array, random_array

import hoplight
from hoplight.data.queries import QueryBatch
from hoplight.data.ragged import Ragged
from hoplight.data.tasks import FEED
from hoplight.models.registry import create
from hoplight.nn.gram import GramMatrix
from hoplight.training.run import Run


def fitted(validate=None, **options):
    """With 20 items, the randomised SVD spans them all and is exact."""
    rng = np.random.default_rng(0)
    log = pl.DataFrame({"user": rng.integers(40, size=300), "item": rng.integers(20, size=300), "time": range(300)})
    model = create(hoplight.GFCF(**options), hoplight.Dataset(log), FEED)
    model.fit(Run(rng, validate=validate and (lambda: validate(model))))
    return model


def literal_scores(model):
    settings, histories = model.settings, model.data.events.histories
    likes = np.zeros((len(histories), len(model.data.catalogue)))
    weights = likes.copy()
    for user in range(len(histories)):
        likes[user, histories[user]] = 1
        weights[user, histories[user][::-1]] = settings.decay ** np.arange(len(histories[user]))
    degrees = likes.sum(0)
    normalised = np.diag(likes.sum(1) ** -0.5) @ likes @ np.diag(degrees**-0.5)
    axes = np.linalg.svd(normalised)[2][: settings.rank].T
    low_pass = np.diag(degrees**-0.5) @ axes @ axes.T @ np.diag(degrees**0.5)
    similarity = normalised.T @ normalised + settings.low_pass * low_pass
    similarity *= (degrees[None, :] / degrees[:, None]) ** settings.degree_power
    return weights / weights.sum(1, keepdims=True) @ similarity


@pytest.mark.parametrize(("low_pass", "degree_power", "decay"), [(0.3, 0.0, 1.0), (1.0, 0.4, 0.8), (0.0, -0.2, 1.0)])
def test_scores_follow_the_equations(low_pass, degree_power, decay):
    model = fitted(rank=5, low_pass=low_pass, degree_power=degree_power, decay=decay)
    queries, expected = QueryBatch.of(FEED, model.data.events.histories), literal_scores(model)
    assert model.score(queries, model.data.catalogue.everything) == pytest.approx(expected, abs=1e-5)
    each = np.random.default_rng(0).integers(20, size=(len(queries), 3))
    assert model.score(queries, each) == pytest.approx(np.take_along_axis(expected, each, 1), abs=1e-5)
    assert model.score(queries, each[:1]) == pytest.approx(expected[:, each[0]], abs=1e-5)


def test_validation_chooses_the_open_settings_and_unused_axes_are_dropped():
    model = fitted(lambda model: -model.settings.low_pass - abs(model.settings.degree_power - 0.2), decay=1.0)
    assert (model.settings.low_pass, model.settings.degree_power) == (0.0, 0.2)
    assert model.state()["axes"].size == 0


@pytest.mark.parametrize(
    ("queries", "sources", "candidates"),
    [(70, 0.2, (1, 300)), (70, 0.2, (70, 2)), (1, 0.01, (1, 300)), (3, 0.01, (3, 200))],
    ids=["in tiles", "from candidates", "from sources", "from sources, for each query"],
)
def test_every_route_through_a_gram_matrix_agrees(queries, sources, candidates):
    rng = np.random.default_rng(0)
    matrix = csr_array(random_array((100, 300), density=0.03, dtype=np.float32, rng=rng))
    weights = csr_array(random_array((queries, 300), density=sources, dtype=np.float32, rng=rng))
    candidates = rng.integers(300, size=candidates)
    expected = np.take_along_axis((weights @ matrix.T @ matrix).toarray(), candidates, 1)
    assert GramMatrix.of(matrix).sums_at(weights, candidates) == pytest.approx(expected, abs=1e-4)


def test_reasons_are_the_terms_of_the_score():
    model = fitted(rank=5, low_pass=0.3, degree_power=0.2, decay=0.8)
    query, item = QueryBatch.of(FEED, Ragged(np.array([0, 2]), np.array([3, 7]))), np.array([11])
    (reasons,) = model.explain(query, item)
    assert sum(reason.weight for reason in reasons) == pytest.approx(model.score(query, item[None])[0, 0], abs=1e-6)
