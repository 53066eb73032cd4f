"""Every feature by name: Hoplight's own, and those that other packages register."""

from functools import cache
from importlib.metadata import entry_points

from hoplight.data.dataset import Dataset
from hoplight.data.tasks import TaskSpec
from hoplight.errors import HoplightError
from hoplight.features import content, cooccurrence, popularity, traits, user
from hoplight.features.base import Feature

ENTRY_POINTS = "hoplight.features"
BUILT_IN = {one.name: one for module in (popularity, user, cooccurrence, content, traits) for one in module.FEATURES}


@cache
def _plugins() -> dict[str, Feature]:
    features: dict[str, Feature] = {}
    for entry in entry_points(group=ENTRY_POINTS):
        plugin = entry.load()
        if plugin.name in BUILT_IN or plugin.name in features:
            raise HoplightError(f"Two installed features are called {plugin.name!r}. Rename or uninstall one of them.")
        features[plugin.name] = plugin
    return features


def features_for(data: Dataset, task: TaskSpec) -> list[str]:
    """The names of those that a new ranker gets."""
    return [name for name, one in (BUILT_IN | _plugins()).items() if one.applies(data, task)]


def feature_named(name: str) -> Feature:
    found = BUILT_IN.get(name) or _plugins().get(name)
    if found is None:
        raise HoplightError(f"The model's ranker needs the feature {name!r}. Install the package that registers it.")
    return found
