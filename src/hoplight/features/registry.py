"""Every feature by name: Hoplight's own, and those that other packages register."""

from functools import cache
from importlib.metadata import entry_points

from hoplight.data.dataset import Dataset
from hoplight.data.tasks import TaskSpec
from hoplight.errors import HoplightError
from hoplight.features import (
    categories,
    content,
    cooccurrence,
    new_items,
    popularity,
    prices,
    repeats,
    traits,
    trends,
    user,
)
from hoplight.features.base import Feature

ENTRY_POINTS = "hoplight.features"
_COUNTED_MODULES = (popularity, user, repeats, categories, trends, traits, prices)
_COUNTED = {one.name: one for module in _COUNTED_MODULES for one in module.FEATURES}
_DEAR = {one.name: one for module in (cooccurrence, content, new_items) for one in module.FEATURES}
"""Those that need item-by-item matrices or item vectors."""
BUILT_IN = _COUNTED | _DEAR


@cache
def _plugins() -> dict[str, Feature]:
    features: dict[str, Feature] = {}
    for entry in entry_points(group=ENTRY_POINTS):
        plugin = entry.load()
        if plugin.name in BUILT_IN or plugin.name in features:
            raise HoplightError(f"Two installed features are called {plugin.name!r}. Rename or uninstall one of them.")
        features[plugin.name] = plugin
    return features


def features_for(data: Dataset, task: TaskSpec, is_cut: bool = True) -> list[str]:
    """The names of those that a new ranker gets. `is_cut` tells whether its questions all follow one moment."""
    affordable = _COUNTED if data.is_large else BUILT_IN
    return [
        name
        for name, one in (affordable | _plugins()).items()
        if one.applies(data, task) and (is_cut or not one.needs_cut)
    ]


def feature_named(name: str) -> Feature:
    found = BUILT_IN.get(name) or _plugins().get(name)
    if found is None:
        raise HoplightError(f"The model's ranker needs the feature {name!r}. Install the package that registers it.")
    return found
