"""Which models `auto` tries for a task, and how hard they train, given the size of the data."""

from hoplight.data.dataset import Dataset
from hoplight.data.tasks import TaskSpec
from hoplight.ensemble.settings import Auto
from hoplight.models.base.settings import Settings
from hoplight.models.baselines.config import EASE, Content, CoPurchase, Factorisation, ItemKNN, Repeat, Rules
from hoplight.models.dkn.config import DKN
from hoplight.models.glocalk.config import GLocalK
from hoplight.models.multisage.config import MultiSage
from hoplight.models.registry import model_settings
from hoplight.models.ripplenet.config import RippleNet
from hoplight.models.srgnn.config import SRGNN
from hoplight.tables.limits import MEMORY_VARIABLE, memory_bytes

# Each is about where that model would take more than a few minutes of a laptop's time.
_EASE_ITEMS = 5000
_GLOCALK_SIDES = 100_000
_LARGE_EVENTS = 5_000_000


def is_large(data: Dataset) -> bool:
    """Whether an epoch takes so long, and a model so much memory, that each one fitted has to earn its place."""
    return len(data.events) > _LARGE_EVENTS or data.catalogue.is_large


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
    """The task's fallback is always among them, so there is at least one."""
    if settings.members is None:
        members = _default_members(data, task)
        if is_large(data):
            members = [light for member in members if (light := member.for_large_data()) is not None]
    else:
        members = [model_settings(member) if isinstance(member, str) else member for member in settings.members]
    if all(member.name != task.baselines[0] for member in members):
        members.append(model_settings(task.baselines[0]))
    distinct = [member for place, member in enumerate(members) if member not in members[:place]]
    return [member for member in distinct if task.name in member.tasks and not obstacle_to(member, data)]


def _default_members(data: Dataset, task: TaskSpec) -> list[Settings]:
    events = data.events
    if task.predicts_ratings:
        is_small = len(data.users) + len(data.catalogue) <= _GLOCALK_SIDES
        return [GLocalK(), Factorisation()] if is_small else [Factorisation()]
    if task.starts_from_session:
        return [SRGNN(), Rules()]
    if task.starts_from_item:
        return [MultiSage(), ItemKNN(), Content()]
    if events.has("impression") and events.has_refusals and data.catalogue.has_features:
        return [DKN(), Content()]
    if task.starts_from_basket:
        return [EASE(max_items=_EASE_ITEMS), CoPurchase()]
    return [
        *([Repeat()] if Repeat().is_worth_trying(data) else []),
        RippleNet(),
        EASE(max_items=_EASE_ITEMS),
        ItemKNN(),
    ]
