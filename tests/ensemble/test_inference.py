import numpy as np
import pytest
import torch

from hoplight.ensemble.ranker import MLPRanker
from hoplight.recommender.requests import encode
from tests import planted


def test_the_arrays_score_as_the_network_that_was_trained():
    rng = np.random.default_rng(0)
    inputs = (rng.standard_cauchy((3, 700, 9)) * 10.0 ** rng.integers(-3, 4, 9)).astype(np.float32)
    inputs[rng.random(inputs.shape) < 0.1] = np.nan
    inputs[..., 4] = 1
    ranker = MLPRanker(list("abcdefghi"))
    ranker.measure(inputs[0])
    inputs[1, 0, :2] = np.inf, -1e30
    with torch.no_grad():
        for weights in ranker.parameters():
            weights.copy_(torch.from_numpy(rng.normal(0, 0.3, weights.shape)))
        expected = ranker(ranker.standardised(torch.from_numpy(inputs))).numpy()
    assert ranker.score(inputs) == pytest.approx(expected, abs=1e-4)


def test_scores_kept_from_retrieval_give_the_same_lists():
    model = planted.fit("auto", pool=10)
    ensemble = model.pipeline.ensembles[0]
    for users in (["u1"], ["u2", "u3", "u4"]):
        queries, _ = encode({"user": users}, len(users), model.data, {})
        for permitted in (model.permitted(), model.permitted(where="genre!=g0")):
            keeping = ensemble.for_one_batch()
            kept, afresh = (
                one.rank(queries, one.retrieve(queries, permitted, 3, False), 3) for one in (keeping, ensemble)
            )
            assert any(scan.covers(queries) for scan in keeping.scans.values())
            assert kept[0].tolist() == afresh[0].tolist()
            assert kept[1] == pytest.approx(afresh[1], abs=1e-5)
