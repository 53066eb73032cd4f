"""The commands that start from data."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from hoplight.cli.options import READING, TABLE_FILES, Reading, Repeated, StorePlace, TableFiles, read_data, settings_of
from hoplight.query import TaskName


def inspect(
    data: str, /, *, write_schema: Path | None = None, tables: TableFiles = TABLE_FILES, reading: Reading = READING
) -> None:
    """Say what was read, and which tasks and models the data supports.

    Args:
        data: An interactions file, a pattern, a folder, a zip or a database.
        write_schema: A file to write every guess to, which can be edited and given as --schema.
    """
    from hoplight.console import plain
    from hoplight.tables import schema
    from hoplight.workflows import inspect as workflow

    dataset = read_data(data, tables, reading, quiet=True)
    print(plain(workflow.inspect(dataset)).plain)
    if write_schema is not None:
        schema.write_schema(dataset.schema, write_schema)


def fit(
    data: str,
    /,
    *,
    out: Path,
    model: str | None = None,
    task: TaskName | None = None,
    preset: str | None = None,
    changes: Annotated[Repeated, Parameter(name="--set")] = None,
    settings: Path | None = None,
    text_encoder: str | None = None,
    target: str | None = None,
    repeats: Annotated[bool | None, Parameter(negative="--no-repeats")] = None,
    seed: int = 0,
    device: str = "cpu",
    time_budget: str | None = None,
    resume: bool = False,
    store: StorePlace = None,
    quiet: bool = False,
    tables: TableFiles = TABLE_FILES,
    reading: Reading = READING,
) -> None:
    """Fit a model, and compare it with the baselines.

    Args:
        data: An interactions file, a pattern, a folder, a zip or a database.
        out: The model folder to write.
        model: A model's name; `hoplight inspect` lists those that suit the data.
        task: The question to fit for. By default, what the data points to.
        preset: `paper` for the published recipe.
        changes: One of the model's settings, as in dim=128. Repeat it for each.
        settings: A TOML file of settings, as `hoplight tune` writes.
        text_encoder: The name or folder of a sentence-transformers model.
        target: The event to predict. By default the strongest kind that has enough rows.
        repeats: Whether a feed may hold what its user has converted on. By default it may if people do that again.
        seed: The same seed gives the same model.
        device: A PyTorch device, such as cuda.
        time_budget: The most time to train for, such as 90s or 5m.
        resume: Go on from the last checkpoint of the same command.
        quiet: Say nothing, and skip the baselines.
    """
    from hoplight.recommender.folder import check_destination
    from hoplight.training import distributed
    from hoplight.workflows import fit as workflow

    chosen = settings_of(model, preset, changes, settings)
    with distributed.process_group(device) as local_device:
        if distributed.is_first():
            check_destination(out)
        dataset = read_data(data, tables, reading, quiet or not distributed.is_first())
        workflow.fit(
            dataset, chosen, task=task, target=target, repeats=repeats, seed=seed, device=local_device,
            time_budget=time_budget, text_encoder=text_encoder, quiet=quiet, out=out, resume=resume, store=store,
        )  # fmt: skip
