"""Which models `auto` tries for a task, and how hard they train, given the size of the data."""

from collections.abc import Mapping

from hoplight.data.dataset import Dataset
from hoplight.data.tasks import TaskSpec
from hoplight.ensemble.settings import Auto
from hoplight.models.base.settings import Settings
from hoplight.models.baselines.config import (
    EASE,
    GFCF,
    Content,
    CoPurchase,
    Factorisation,
    ItemKNN,
    Popular,
    Repeat,
    Rules,
)
from hoplight.models.dkn.config import DKN
from hoplight.models.glocalk.config import GLocalK
from hoplight.models.multisage.config import MultiSage
from hoplight.models.registry import model_settings
from hoplight.models.ripplenet.config import RippleNet
from hoplight.models.sasrec.config import SASRec
from hoplight.models.srgnn.config import SRGNN
from hoplight.tables.limits import MEMORY_VARIABLE, memory_bytes
from hoplight.training.sharing import is_shared

# Each is about where that model would take more than a few minutes of a laptop's time.
_EASE_ITEMS = 5000
_GLOCALK_SIDES = 100_000
_FEW_EVENTS = 50_000
_NEIGHBOURS_IN_A_LARGE_CATALOGUE = 50
CONTENDING = 0.8
"""The share of the best figure on validation that keeps a model in the race."""


def obstacle_to(settings: Settings, data: Dataset) -> str | None:
    """Why the model cannot be fitted to this data on this machine; or None."""
    if obstacle := settings.obstacle(data):
        return obstacle
    needed, levers = settings.memory(data)
    available = memory_bytes()
    if needed <= available:
        return None
    return (
        f"it needs about {needed / 1e9:.3g} GB of memory, and there are {available / 1e9:.3g} GB; "
        f"lower {levers}, or raise {MEMORY_VARIABLE}"
    )


def members_for(settings: Auto, data: Dataset, task: TaskSpec) -> list[Settings]:
    """Those that are fitted first. The task's fallback is always among them, so there is at least one."""
    if settings.members is None:
        members = _affordable([one for one in _default_members(data, task) if one.is_worth_trying(data)], data)
    else:
        members = [model_settings(member) if isinstance(member, str) else member for member in settings.members]
    if all(member.name != task.baselines[0] for member in members):
        members.append(model_settings(task.baselines[0]))
    distinct = [member for place, member in enumerate(members) if member not in members[:place]]
    able = [member for member in distinct if task.name in member.tasks and not obstacle_to(member, data)]
    # One process can compute a baseline alone.
    return [member for member in able if not is_shared() or member.is_baseline or member.is_distributable]


def networks_for_feed(data: Dataset, figures: Mapping[str, float]) -> list[Settings]:
    """The networks that a feed should go on to, given the held-out `figures` of its first members.

    A network takes minutes, so a quick model of the same signal races in its place: `rules` for the order of a user's
    items, and a linear model for who likes what. Neither network can repeat, so none follows where `repeat` leads.
    """
    if data.catalogue.is_large or figures.get(Repeat.name) == max(figures.values()):
        return []
    contenders = {name for name, figure in figures.items() if figure >= CONTENDING * max(figures.values())}
    networks: list[Settings] = []
    if Rules.name in contenders:
        networks.append(SASRec())
    if data.catalogue.in_graph.any() and not contenders.isdisjoint({EASE.name, GFCF.name}):
        # If it has to answer alone, only RippleNet can tell from the graph what a new item is like.
        networks.insert(0 if data.has_many_new_items else len(networks), RippleNet())
    return [one for one in _affordable(networks, data) if not obstacle_to(one, data)]


def is_the_same_for_all_tasks(settings: Settings) -> bool:
    """The other quick models read histories, sessions or baskets, as the task has it."""
    return isinstance(settings, Popular | Content | ItemKNN)


def _affordable(members: list[Settings], data: Dataset) -> list[Settings]:
    if not data.is_large:
        return members
    return [light for member in members if (light := member.for_large_data()) is not None]


def _is_news(data: Dataset) -> bool:
    return data.events.has("impression") and data.events.has_refusals and data.catalogue.has_features


def _default_members(data: Dataset, task: TaskSpec) -> list[Settings]:
    if task.predicts_ratings:
        is_small = len(data.users) + len(data.catalogue) <= _GLOCALK_SIDES
        return [GLocalK(), Factorisation()] if is_small else [Factorisation()]
    if task.starts_from_session:
        return [SRGNN() if data.is_large else SRGNN().thorough(data), Rules()]
    if task.starts_from_item:
        return [MultiSage(), ItemKNN(), Content()]
    ease = EASE(max_items=_EASE_ITEMS)
    if task.starts_from_basket:
        return [ease, CoPurchase()]
    if _is_news(data):
        return [DKN(), Content()]
    if task.predicts_clicks:
        return [RippleNet(), ease, ItemKNN()]
    if data.catalogue.is_large:
        # These find their best items without scoring them all.
        linear: Settings = ItemKNN(neighbours=_NEIGHBOURS_IN_A_LARGE_CATALOGUE)
        rules = Rules(neighbours=_NEIGHBOURS_IN_A_LARGE_CATALOGUE)
    else:
        linear = GFCF() if ease.obstacle(data) else ease
        rules = Rules()
    members = [Repeat(), linear]
    if data.events.ordered and not data.events.policy.is_orders:
        members.append(rules)
    # With few events, what items are says as much as who likes them, and there may be no ranker to bring that in.
    return [*members, Content()] if len(data.events) <= _FEW_EVENTS else members
