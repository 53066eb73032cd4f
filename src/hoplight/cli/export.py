"""The command that hands a model's answers to other systems."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from hoplight.cli.options import Repeated, StorePlace
from hoplight.cli.recommend import Count


def export(
    model: Path,
    /,
    *,
    out: Path,
    k: Count = 10,
    where: Repeated = None,
    related: Annotated[bool | None, Parameter(negative="--no-related")] = None,
    store: StorePlace = None,
    device: str = "cpu",
    approximate: bool = False,
    quiet: bool = False,
) -> None:
    """Write item vectors and everyone's top-k as Parquet.

    Args:
        model: A model folder.
        out: The folder to write the files in.
        k: The length of each list.
        where: A condition such as genre=Comedy or year>=1990. Repeat it for each.
        related: Whether to write each item's related items. By default, if the model has no users or is for `related`.
        device: A PyTorch device, such as cuda.
        approximate: Search a very large catalogue by an index. It needs the `ann` extra.
        quiet: Say nothing.
    """
    from hoplight.workflows import export as workflow
    from hoplight.workflows.load import load

    workflow.export(
        load(model, device, approximate, store=store), out, k=k, where=where or (), related=related, quiet=quiet
    )
