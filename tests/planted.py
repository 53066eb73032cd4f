"""Every model at a size at which it can be fitted many times, on the planted world."""

from unittest import mock

import hoplight
from hoplight.ensemble.settings import all_models, settings_for
from hoplight.testing.planted import PER_TOPIC, TOPICS, WORDS, assert_same_lists, item_id, tables, topic_of

__all__ = [
    "MODELS",
    "PER_TOPIC",
    "TOPICS",
    "WORDS",
    "assert_same_lists",
    "brief_ranker",
    "fit",
    "item_id",
    "quick",
    "tables",
    "topic_of",
]

MODELS = all_models()
QUICK = {
    "ripplenet": {"dim": 16, "epochs": 4, "negatives": 32, "learning_rate": 0.03, "batch_size": 128},
    "srgnn": {"dim": 32, "epochs": 3, "learning_rate": 0.01, "dropout": 0.5},
    "sasrec": {"dim": 16, "epochs": 3, "layers": 1, "learning_rate": 0.02},
    "dkn": {"dim": 16, "filters": 4, "entity_dim": 8, "epochs": 1, "embedding_epochs": 1, "learning_rate": 0.02},
    "multisage": {"dim": 16, "epochs": 1, "walks": 20},
    "glocalk": {"dim": 32, "epochs": 6, "learning_rate": 0.02, "layers": 1, "dropout": 0.4, "l2": 3},
    "factorisation": {"dim": 6, "sweeps": 30, "draws": 8},
    "auto": {"members": ("itemknn", "content", "bias"), "only": "feed", "ranker": "always"},
}
# The ranker has no settings, and takes thousands of steps however small the data.
BRIEF_RANKER = {"_STEPS_PER_EPOCH": 15, "_MOST_EPOCHS": 4}


def brief_ranker():
    """A context or a decorator, for tests that need a trained ranker and are not about how good it is."""
    return mock.patch.multiple("hoplight.ensemble.trainer", **BRIEF_RANKER)


def quick(name, **options):
    return settings_for(name, QUICK.get(name, {}) | options)


def fit(name, given=None, seed=0, task=None, **options):
    data = hoplight.Dataset(**given or tables())
    with brief_ranker():
        return hoplight.fit(data, quick(name, **options), seed=seed, task=task, quiet=True)
