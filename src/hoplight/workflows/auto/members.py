"""Which models sit on a task's panel, and how hard they train, given the size of the data."""

from hoplight.data.dataset import Dataset
from hoplight.data.tasks import Task
from hoplight.models.auto import Auto
from hoplight.models.baselines.config import EASE, Bias, Content, Factorisation, ItemKNN, Popular, Rules
from hoplight.models.dkn.config import DKN
from hoplight.models.glocalk.config import GLocalK
from hoplight.models.multisage.config import MultiSage
from hoplight.models.registry import settings_for
from hoplight.models.ripplenet.config import RippleNet
from hoplight.models.settings import Settings
from hoplight.models.srgnn.config import SRGNN
from hoplight.workflows.choices import is_large, obstacle_to

# Each is about where that model would take more than a few minutes of a laptop's time.
_EASE_ITEMS = 5000
_GLOCALK_SIDES = 100_000


def members_for(settings: Auto, data: Dataset, task: Task) -> list[Settings]:
    """Every panel ends with the fallback's model, so none is empty."""
    events = data.events
    members: list[Settings]
    if settings.members is not None:
        members = [settings_for(name) for name in settings.members]
    elif task == "rating":
        members = [*[GLocalK()] * (len(data.users) + len(data.catalogue) <= _GLOCALK_SIDES), Factorisation()]
    elif task == "next":
        members = [SRGNN(), Rules()]
    elif task == "related":
        members = [MultiSage(), ItemKNN(), Content()]
    elif events.has("impression") and events.has_refusals and data.catalogue.has_features:
        members = [DKN(), Content()]
    else:
        members = [RippleNet(), EASE(max_items=_EASE_ITEMS), ItemKNN()]
    if settings.members is None and is_large(data):
        members = [_lightened(member) for member in members if not isinstance(member, Content)]
    members.append(Bias() if task == "rating" else Popular())
    suited = {member.name: member for member in members if task in member.tasks and not obstacle_to(member, data)}
    return list(suited.values())


def _lightened(member: Settings) -> Settings:
    if isinstance(member, Factorisation):
        return Factorisation(sweeps=40, draws=8)
    return member if isinstance(member, GLocalK) or not hasattr(member, "epochs") else type(member)(epochs=1)
