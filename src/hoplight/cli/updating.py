"""The command that teaches a saved model."""

from pathlib import Path

from hoplight.cli.options import READING, TABLE_FILES, Reading, TableFiles, read_data


def update(
    model: Path,
    new_data: Path,
    /,
    *,
    seed: int = 0,
    device: str = "cpu",
    time_budget: str | None = None,
    quiet: bool = False,
    tables: TableFiles = TABLE_FILES,
    reading: Reading = READING,
) -> None:
    """Teach a model new data, and replace its folder atomically.

    Args:
        model: A model folder.
        new_data: An interactions file, or a folder of files named after the tables.
        seed: The same seed gives the same model.
        device: A PyTorch device, such as cuda.
        time_budget: The most time to train for, such as 90s or 5m.
        quiet: Say nothing.
    """
    from hoplight.recommender.recommender import load
    from hoplight.workflows import update as workflow

    data = read_data(new_data, tables, reading, quiet)
    workflow.update(load(model, device), data, seed=seed, time_budget=time_budget, quiet=quiet).save(model)
