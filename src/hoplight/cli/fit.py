"""The commands that start from data."""

from dataclasses import asdict, replace
from pathlib import Path

from hoplight.cli.options import (
    FITTING,
    READING,
    TABLE_FILES,
    Changes,
    Data,
    Fitting,
    Reading,
    StorePlace,
    TableFiles,
    read_data,
    settings_of,
)


def inspect(
    data: Data, /, *, write_schema: Path | None = None, tables: TableFiles = TABLE_FILES, reading: Reading = READING
) -> None:
    """Say what was read, and which tasks and models the data supports.

    Args:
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
    data: Data,
    /,
    *,
    out: Path,
    model: str | None = None,
    preset: str | None = None,
    changes: Changes = None,
    settings: Path | None = None,
    time_budget: str | None = None,
    resume: bool = False,
    store: StorePlace = None,
    quiet: bool = False,
    fitting: Fitting = FITTING,
    tables: TableFiles = TABLE_FILES,
    reading: Reading = READING,
) -> None:
    """Fit a model, and compare it with the baselines.

    Args:
        out: The model folder to write.
        model: A model's name; `hoplight inspect` lists those that suit the data.
        preset: `paper` for the published recipe.
        changes: One of the model's settings, as in dim=128. Repeat it for each.
        settings: A TOML file of settings, as `hoplight tune` writes.
        time_budget: The most time to train for, such as 90s or 5m.
        resume: Go on from the last checkpoint of the same command.
        quiet: Say nothing, and skip the baselines.
    """
    from hoplight.recommender.folder import check_destination
    from hoplight.training.sharing import done_by_first, joined
    from hoplight.workflows import fit as workflow
    from hoplight.workflows.handover import dataset_from_first

    with joined(fitting.device) as local_device:
        chosen = settings_of(model, preset, changes, settings)
        done_by_first(lambda: check_destination(out))
        dataset = dataset_from_first(lambda: read_data(data, tables, reading, quiet))
        options = asdict(replace(fitting, device=local_device))
        workflow.fit(
            dataset, chosen, time_budget=time_budget, quiet=quiet, out=out, resume=resume, store=store, **options
        )
