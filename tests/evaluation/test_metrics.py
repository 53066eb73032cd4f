from itertools import permutations

import numpy as np
import pytest
from sklearn import metrics as sklearn

from hoplight.data.metrics import group_aucs, list_metrics, log_losses, ranking_metrics


def test_one_relevant_item_ranked_first():
    values = ranking_metrics(np.arange(10)[None] == 0, np.array([1]), 10)
    assert {name: each[0] for name, each in values.items()} == {
        "ndcg@10": 1, "recall@10": 1, "precision@10": 0.1, "hit@10": 1, "mrr@10": 1,
    }  # fmt: skip


@pytest.mark.parametrize("k", [1, 5, 40])
def test_ranking_metrics_agree_with_scikit_learn(k):
    rng = np.random.default_rng(0)
    scores, truth = rng.random((200, 40)), rng.random((200, 40)) < 0.15
    truth[:, 0] = True
    order = np.argsort(-scores, axis=1)
    values = ranking_metrics(np.take_along_axis(truth, order[:, :k], axis=1), truth.sum(axis=1), k)
    listed = order.argsort(axis=1) < k
    assert values[f"ndcg@{k}"].mean() == pytest.approx(sklearn.ndcg_score(truth, scores, k=k))
    assert values[f"recall@{k}"].mean() == pytest.approx(sklearn.recall_score(truth, listed, average="samples"))
    assert values[f"precision@{k}"].mean() == pytest.approx(sklearn.precision_score(truth, listed, average="samples"))


def test_hit_rate_and_mrr_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    scores, wanted = rng.random((300, 20)), rng.integers(20, size=300)
    hits, ones = np.argsort(-scores, axis=1) == wanted[:, None], np.ones(300, int)
    top_five = sklearn.top_k_accuracy_score(wanted, scores, k=5)
    assert ranking_metrics(hits[:, :5], ones, 5)["hit@5"].mean() == pytest.approx(top_five)
    # With one relevant item, average precision is the reciprocal rank.
    reciprocal = sklearn.label_ranking_average_precision_score(np.eye(20)[wanted], scores)
    assert ranking_metrics(hits, ones, 20)["mrr@20"].mean() == pytest.approx(reciprocal)


def test_auc_and_log_loss_agree_with_scikit_learn_despite_ties():
    rng = np.random.default_rng(0)
    scores, labels, groups = rng.integers(1, 9, 600) / 10, rng.random(600) < 0.4, rng.integers(10, size=600)
    expected = [sklearn.roc_auc_score(labels[groups == one], scores[groups == one]) for one in range(10)]
    assert group_aucs(scores, labels, groups) == pytest.approx(expected)
    assert log_losses(scores, labels).mean() == pytest.approx(sklearn.log_loss(labels, scores))


def test_novelty_and_personalisation():
    lists, shares = np.array([[0, 1], [0, 2], [0, 1]]), np.array([1 / 2, 1 / 4, 1 / 8])
    overlap = np.mean([len(set(one) & set(other)) / 2 for one, other in permutations(lists.tolist(), 2)])
    assert list_metrics(lists, shares) == pytest.approx({"novelty": 10 / 6, "personalisation": 1 - overlap})
    assert list_metrics(np.array([[0, 1], [1, 0]]), shares)["personalisation"] == 0
    assert list_metrics(np.full((2, 2), -1), shares) == {}
