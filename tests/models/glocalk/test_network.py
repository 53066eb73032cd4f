"""The blocked network against the authors' equations on the whole matrix."""

import numpy as np
import polars as pl
import pytest
import torch
from scipy.sparse import csr_array

import hoplight
from hoplight.models.base.ratings import rating_matrix
from hoplight.models.glocalk.sides import Side
from tests import planted


def literal_loss(network, ratings, settings):
    layers = [network.encoder, *network.hidden, network.decoder]
    kernels = [
        (1 - (layer.row_positions[:, None] - layer.column_positions).square().sum(2)).clamp(min=0) for layer in layers
    ]

    def reconstruct(matrix):
        for layer, kernel in zip(layers[:-1], kernels, strict=False):
            matrix = (matrix @ (layer.weights[:, 0] * kernel) + layer.bias).sigmoid()
        return matrix @ (layers[-1].weights[:, 0] * kernels[-1]).T + layers[-1].bias

    predictions, inputs, size = reconstruct(ratings), ratings, settings.kernel_size
    if network.convolves:
        shares = (
            predictions.mean(1)
            if settings.aggregation == "weighted"
            else torch.full((len(ratings),), 1 / len(ratings)).double()
        )
        for layer in range(settings.kernel_layers):
            kernel = (settings.kernel_scale * shares @ network.row_kernels[:, layer]).view(1, 1, size, size)
            inputs = torch.nn.functional.conv2d(inputs[None], kernel, padding=size // 2)[0].relu()
        predictions = reconstruct(inputs)
    penalties = sum(
        settings.l2 * layer.weights.square().sum() + settings.sparsity * kernel.square().sum()
        for layer, kernel in zip(layers, kernels, strict=True)
    )
    return (((ratings > 0) * (ratings - predictions)).square().sum() + penalties) / 2


@pytest.mark.parametrize(
    "options",
    [
        None,
        {},
        {"kernel_size": 5, "kernel_scale": 0.5},
        {"kernel_layers": 3},
        {"aggregation": "plain", "kernel_layers": 2},
    ],
)
def test_values_and_gradients_match_the_equations(options):
    torch.manual_seed(1)
    rng = np.random.default_rng(0)
    ratings = rng.integers(1, 6, (9, 7)) * (rng.random((9, 7)) < 0.5)
    settings = hoplight.GLocalK(preset="paper", dim=4, l2=0.3, sparsity=0.2, **options or {})
    side = Side(settings, csr_array(ratings.astype(np.float32)))
    network = side.network.double()
    for name, weights in network.named_parameters():
        weights.data = torch.randn_like(weights) * 0.3 + 0.2 * ("row_kernels" in name or "bias" in name)
    network.convolves.fill_(options is not None)
    fast, slow = side.loss(rng, np.arange(9)), literal_loss(network, torch.tensor(ratings).double(), settings)
    torch.testing.assert_close(fast, slow)
    gradients = [torch.autograd.grad(loss, list(network.parameters()), materialize_grads=True) for loss in (fast, slow)]
    torch.testing.assert_close(*gradients)
    assert bool(gradients[0][0].any()) == (options is not None)


def literal_convolution(rated, residuals, codes, locality):
    """For one user's `residuals`, by item. `rated` is the whole matrix, of 0 and 1."""
    codes = codes - codes.mean(0)
    codes /= np.linalg.norm(codes, axis=1, keepdims=True)
    items, convolved = range(rated.shape[1]), []
    for item in items:
        cosines = {
            other: shared / np.sqrt(rated[:, item].sum() * rated[:, other].sum())
            for other in items
            if other != item and (shared := rated[:, item] @ rated[:, other])
        }
        taps = {
            other: cosines[other] ** 3 * np.exp(-locality * np.square(codes[item] - codes[other]).sum())
            for other in cosines
        }
        shares = {other: tap / sum(taps.values()) for other, tap in taps.items() if other in residuals}
        convolved.append(
            sum(share * residuals[other] for other, share in shares.items()) / (sum(shares.values()) + 0.2)
        )
    return np.array(convolved)


@pytest.mark.parametrize("locality", [0.0, 3.0])
def test_the_kernel_over_residuals_matches_its_equations(locality):
    """Stored ratings and those of a request go through it alike, and 0 is a rating."""
    given = planted.tables(users=40)
    given["interactions"] = given["interactions"].with_columns(pl.col("rating") - 1)
    model = planted.fit("glocalk", given, twin=False, residual_weight=0.5, locality=locality)
    without = model.copy()
    member = without.pipeline.best_member
    member.settings = member.settings.model_copy(update={"residual_weight": 0.0})
    ids = model.data.catalogue.items.ids.to_list()
    matrix = rating_matrix(model.data.events)
    rated = csr_array((np.ones(matrix.nnz), matrix.indices, matrix.indptr), matrix.shape).toarray()
    stored = dict(given["interactions"].filter(user="u3").select("item", "rating").rows())
    brought = {"i1": 4, "i40": 0, next(iter(stored)): 2}
    request = {"history": list(brought), "ratings": list(brought.values())}
    for query, ratings in [({"user": "u3"}, stored), (request, brought), ({"user": "u3"} | request, stored | brought)]:
        full, reconstruction = (
            dict(each.recommend(**query, k=len(ids), include_seen=True).select("item", "score").rows())
            for each in (model, without)
        )
        residuals = {ids.index(item): rating - reconstruction[item] for item, rating in ratings.items()}
        expected = 0.5 * literal_convolution(rated, residuals, member.item_vectors().astype(float), locality)
        assert np.abs(expected).max() > 0.01
        np.testing.assert_allclose([full[item] - reconstruction[item] for item in ids], expected, atol=1e-4)


def test_validation_takes_the_kernel_where_a_taste_is_too_narrow_for_the_network():
    """Each of 60 series has 4 parts, which a user rates alike. Codes of 8 numbers cannot hold that."""
    rng = np.random.default_rng(0)
    rows = [
        (user, 4 * series + part, rating)
        for user in range(150)
        for series, rating in zip(rng.choice(60, 6, replace=False), rng.integers(1, 6, 6), strict=True)
        for part in range(4)
    ]
    given = {"interactions": pl.DataFrame(rows, schema=["user", "item", "rating"], orient="row")}
    chosen, without = (
        planted.fit("glocalk", given, dim=8, epochs=2, twin=False, residual_weight=weight) for weight in (None, 0.0)
    )
    assert chosen.validation["rmse"][0] < 0.6 * without.validation["rmse"][0]


@pytest.mark.parametrize("options", [{"preset": "paper", "l2": 1.0, "dim": 24, "epochs": 10, "learning_rate": 1.0}, {}])
def test_both_stages_run_and_the_worse_one_is_not_kept(options):
    model = planted.fit("glocalk", fine_tuning_epochs=2, **options)
    curve = pl.DataFrame(model.metadata.curve).drop_nulls("validation")
    assert "GLocal-K, global kernel" in curve["stage"]
    assert model.validation["rmse"][0] <= curve["validation"].min() + 1e-4 < 1.3


def test_the_spelling_of_ids_changes_nothing():
    log = planted.tables(users=40)["interactions"]
    respelled = log.with_columns(pl.col("user", "item").str.reverse())
    first, second = (
        planted.fit("glocalk", {"interactions": each}, fine_tuning_epochs=1).predict(each)["prediction"]
        for each in (log, respelled)
    )
    np.testing.assert_allclose(first, second, atol=1e-3)


@pytest.mark.parametrize("name", ["glocalk", "factorisation"])
def test_a_new_user_is_predicted_from_the_ratings_that_they_bring(name):
    history = ["i1", "i3", "i5", "i17", "i19", "i21"]
    pairs = pl.DataFrame(
        {
            "history": [history] * 4,
            "ratings": [[5, 5, 5, 1, 1, 1]] * 2 + [[1, 1, 1, 5, 5, 5]] * 2,
            "item": ["i7", "i23"] * 2,
        }
    )
    rows = planted.fit(name).predict(pairs)
    assert set(rows["source"]) == {name}
    first, second, third, fourth = rows["prediction"]
    assert first > second + 1
    assert fourth > third + 1


def test_an_update_learns_new_ratings_and_cuts_no_connection():
    log = planted.tables(users=40)["interactions"]
    model = planted.fit("glocalk", {"interactions": log})
    pairs = log.select("user").unique(maintain_order=True).with_columns(item=pl.lit("i1"))
    updated = hoplight.update(model, hoplight.Dataset(pairs.with_columns(rating=1)), force=True, quiet=True)
    assert updated.predict(pairs)["prediction"].mean() < model.predict(pairs)["prediction"].mean() - 0.5
    before, after = (
        [
            layer.kernel().flatten().sort().values
            for side in one.pipeline.best_member.sides
            for layer in side.network.layers
        ]
        for one in (model, updated)
    )
    torch.testing.assert_close(before, after)
