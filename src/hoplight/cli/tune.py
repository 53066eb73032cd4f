"""The command that searches a model's settings."""

from dataclasses import asdict
from pathlib import Path

from hoplight.cli.options import (
    FITTING,
    READING,
    TABLE_FILES,
    Changes,
    Data,
    Fitting,
    Reading,
    TableFiles,
    read_data,
    settings_of,
)

_SHOWN_TRIALS = 5


def tune(
    data: Data,
    /,
    *,
    model: str,
    time_budget: str | None = None,
    trials: int | None = None,
    out: Path | None = None,
    study: Path | None = None,
    preset: str | None = None,
    changes: Changes = None,
    quiet: bool = False,
    fitting: Fitting = FITTING,
    tables: TableFiles = TABLE_FILES,
    reading: Reading = READING,
) -> None:
    """Search a model's settings, and write the best for `hoplight fit --settings`. Run it again to carry on.

    Args:
        model: A model's name.
        time_budget: How long to search for, such as 10m.
        trials: The most trials to add.
        out: The .toml file to write. By default, the model's name in this folder.
        study: The file that remembers the trials. By default --out, ending in .trials.
        preset: `paper` to hold fixed all that the published recipe sets.
        changes: A setting to hold fixed, as in dim=128. Repeat it for each.
        quiet: Say nothing.
    """
    from hoplight.console import Reporter
    from hoplight.evaluation.files import check_destination
    from hoplight.tables.sources.databases import without_password
    from hoplight.workflows import tune as workflow

    chosen, reporter = settings_of(model, preset, changes), Reporter(quiet)
    out = out or Path(f"{chosen.name}.toml")
    check_destination(out, (".toml",))
    dataset = read_data(data, tables, reading, quiet)
    study = study or out.with_suffix(".trials")
    result = workflow.tune(
        dataset, chosen, time_budget=time_budget, trials=trials, study=study, quiet=quiet, **asdict(fitting)
    )
    result.save(out)
    reporter.show(result.trials.head(_SHOWN_TRIALS))
    untuned = "" if result.untuned is None else f", against {result.untuned:.4f} untuned"
    reporter.say(
        f"The best of {len(result.trials)} trials has {result.metric} {result.score:.4f} on validation{untuned}. "
        "Some of any gain is luck: confirm it with `hoplight evaluate --test`."
    )
    command = f"hoplight fit {without_password(data)} --settings {out} --task {result.task} --out MODEL"
    reporter.say(f"Wrote {out}. Use it with: {command}")
