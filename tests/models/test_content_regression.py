import numpy as np
import polars as pl

import hoplight
from hoplight.features.item_content import ItemContent
from hoplight.features.regression import ContentRegression, content_origins, graph_inputs
from tests import planted


def inputs_of(catalogue):
    return graph_inputs(catalogue.graph.edges, ItemContent(catalogue).nodes, len(catalogue.graph.relations))


def test_it_solves_the_ridge_equations():
    inputs = inputs_of(hoplight.Dataset(**planted.tables(users=6)).catalogue)
    known = np.arange(0, 96, 2)
    targets = np.random.default_rng(0).normal(5, size=(len(known), 2))
    nodes = inputs["nodes"].toarray()
    dense = np.hstack(
        [np.ones((96, 1)), nodes / np.sqrt(nodes[known].sum(1).mean()), 0.22 * inputs["relations"].toarray()]
    )
    moments = dense[known].T @ dense[known] + 1.5 * np.eye(dense.shape[1])
    exact = dense @ np.linalg.solve(moments, dense[known].T @ (targets - targets.mean(0))) + targets.mean(0)
    predicted = ContentRegression.fitted(inputs, known, targets).predict(inputs, np.arange(96))
    np.testing.assert_allclose(predicted, exact, atol=1e-3)


def test_predictions_outlast_a_larger_catalogue():
    model = planted.fit("popular", planted.tables(users=6))
    earlier = model.data.catalogue
    items = np.arange(96)
    regression = ContentRegression.fitted(inputs_of(earlier), items, np.random.default_rng(0).normal(size=(96, 2)))
    model.add_items(pl.DataFrame({"item": ["a", "b"], "colour": "red", "genre": "a-first"}))
    later = model.data.catalogue
    moved = ContentRegression.restored(regression.state()).moved(content_origins(later, earlier))
    assert len(later.graph.relations) > len(earlier.graph.relations)
    np.testing.assert_allclose(
        moved.predict(inputs_of(later), items), regression.predict(inputs_of(earlier), items), atol=1e-5
    )
