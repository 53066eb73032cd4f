"""The command that searches a model's settings."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from hoplight.cli.options import READING, TABLE_FILES, Reading, Repeated, TableFiles, read_data, settings_of
from hoplight.query import TaskName

_SHOWN_TRIALS = 5


def tune(
    data: str,
    /,
    *,
    model: str,
    time_budget: str | None = None,
    trials: int | None = None,
    out: Path | None = None,
    study: Path | None = None,
    task: TaskName | None = None,
    preset: str | None = None,
    changes: Annotated[Repeated, Parameter(name="--set")] = None,
    text_encoder: str | None = None,
    target: str | None = None,
    repeats: Annotated[bool | None, Parameter(negative="--no-repeats")] = None,
    seed: int = 0,
    device: str = "cpu",
    quiet: bool = False,
    tables: TableFiles = TABLE_FILES,
    reading: Reading = READING,
) -> None:
    """Search a model's settings, and write the best for `hoplight fit --settings`. Run it again to carry on.

    Args:
        data: An interactions file, a pattern, a folder, a zip or a database.
        model: A model's name.
        time_budget: How long to search for, such as 10m.
        trials: The most trials to add.
        out: The .toml file to write. By default, the model's name in this folder.
        study: The file that remembers the trials. By default --out, ending in .trials.
        task: The question to tune for. By default, what the data points to.
        preset: `paper` to hold fixed all that the published recipe sets.
        changes: A setting to hold fixed, as in dim=128. Repeat it for each.
        text_encoder: The name or folder of a sentence-transformers model.
        target: The event to predict. By default the strongest kind that has enough rows.
        repeats: Whether a feed may hold what its user has converted on. By default it may if people do that again.
        seed: Picks the validation split, the trials and each model's start.
        device: A PyTorch device, such as cuda.
        quiet: Say nothing.
    """
    from hoplight.console import Reporter
    from hoplight.evaluation.files import check_destination
    from hoplight.tables.sources.databases import without_password
    from hoplight.workflows import tune as workflow

    chosen, reporter = settings_of(model, preset, changes), Reporter(quiet)
    out = out or Path(f"{chosen.name}.toml")
    check_destination(out, (".toml",))
    result = workflow.tune(
        read_data(data, tables, reading, quiet), chosen,
        time_budget=time_budget, trials=trials, task=task, study=study or out.with_suffix(".trials"),
        target=target, repeats=repeats, seed=seed, device=device, text_encoder=text_encoder, quiet=quiet,
    )  # fmt: skip
    result.save(out)
    reporter.show(result.trials.head(_SHOWN_TRIALS))
    untuned = "" if result.untuned is None else f", against {result.untuned:.4f} untuned"
    reporter.say(
        f"The best of {len(result.trials)} trials has {result.metric} {result.score:.4f} on validation{untuned}. "
        "Some of any gain is luck: confirm it with `hoplight evaluate --test`."
    )
    command = f"hoplight fit {without_password(data)} --settings {out} --task {result.task} --out MODEL"
    reporter.say(f"Wrote {out}. Use it with: {command}")
