import numpy as np
import pytest
import torch

from hoplight.ensemble.ranker import MLPRanker
from hoplight.recommender.requests import encode
from tests import planted


def literal_scores(inputs, weights):
    with np.errstate(invalid="ignore"):
        z = weights["gain"] * (np.arcsinh((inputs - weights["centre"]) / weights["spread"]) - weights["mean"])
    hidden = z = np.nan_to_num(z).clip(-8, 8)
    for layer in ("deep.0", "deep.2"):
        hidden = np.maximum(hidden @ weights[f"{layer}.weight"].T + weights[f"{layer}.bias"], 0)
    return z @ weights["direct.weight"][0] + weights["direct.bias"] + hidden @ weights["deep.4.weight"][0]


def test_training_and_serving_score_by_the_equations():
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
        in_training = ranker(torch.from_numpy(ranker.as_arrays().standardised(inputs.reshape(-1, 9)))).numpy()
    expected = literal_scores(inputs, ranker.state())
    assert in_training == pytest.approx(expected.ravel(), abs=1e-4)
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
