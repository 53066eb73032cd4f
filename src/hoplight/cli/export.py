"""The commands that hand a model's answers to other systems."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from hoplight.cli.options import StorePlace, emit
from hoplight.cli.recommend import Count
from hoplight.cli.request import options_for
from hoplight.query import OPTION_FIELDS

if TYPE_CHECKING:
    ListOptions = Any
else:
    ListOptions = options_for(OPTION_FIELDS)
_NO_OPTIONS = ListOptions()


def export(
    model: Path,
    /,
    *,
    out: Path,
    options: ListOptions = _NO_OPTIONS,
    related: Annotated[bool | None, Parameter(negative="--no-related")] = None,
    store: StorePlace = None,
    device: str = "cpu",
    approximate: bool = False,
    wording: Path | None = None,
    quiet: bool = False,
) -> None:
    """Write everyone's top-k, and the vectors of items and users, as Parquet.

    Args:
        model: A model folder.
        out: The folder to write the files in.
        related: Whether to write each item's related items. By default, if the model has no users or is for `related`.
        device: A PyTorch device, such as cuda.
        approximate: Search a very large catalogue by an index. It needs the `ann` extra.
        wording: A TOML file that rewords or translates the reasons.
        quiet: Say nothing.
    """
    from hoplight.training.sharing import joined
    from hoplight.workflows import export as workflow
    from hoplight.workflows.handover import model_from_first

    with joined(device) as own_device:
        loaded = model_from_first(model, own_device, approximate, store=store, wording=wording)
        workflow.export(loaded, out, related=related, quiet=quiet, **asdict(options))


def audience(
    model: Path,
    /,
    *,
    item: str,
    k: Count = 100,
    include_seen: Annotated[bool | None, Parameter(negative="--exclude-seen")] = None,
    out: Path | None = None,
    store: StorePlace = None,
    device: str = "cpu",
) -> None:
    """List the users who are most likely to convert on an item.

    Args:
        model: A model folder.
        item: The item.
        k: The number of users.
        include_seen: Whether those who have had the item may be listed. By default, if their feed may hold it.
        out: A .csv, .parquet or .jsonl file to write.
        device: A PyTorch device, such as cuda.
    """
    from hoplight.tables import check_output
    from hoplight.training.sharing import done_by_first, is_first, joined
    from hoplight.workflows import audience as workflow
    from hoplight.workflows.handover import model_from_first

    with joined(device) as own_device:
        if out is not None:
            done_by_first(lambda: check_output(out))
        loaded = model_from_first(model, own_device, store=store)
        users = workflow.audience(loaded, item, k, include_seen=include_seen)
        if is_first():
            emit(users, out)
