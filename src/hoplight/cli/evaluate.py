"""The command that compares models."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from hoplight.cli.options import (
    FITTING,
    READING,
    TABLE_FILES,
    Changes,
    Data,
    Fitting,
    Reading,
    Repeated,
    TableFiles,
    read_data,
    settings_of,
)

Paths = Annotated[list[Path] | None, Parameter(json_list=False)]


def evaluate(
    data: Data,
    /,
    *,
    model: Repeated = None,
    settings: Paths = None,
    preset: str | None = None,
    changes: Changes = None,
    test: Path | None = None,
    split: Literal["time", "latest", "random"] | None = None,
    test_share: float | None = None,
    k: Annotated[int | None, Parameter(name="-k")] = None,
    candidates: Path | None = None,
    new_items: bool = False,
    include_seen: Annotated[bool | None, Parameter(negative="--exclude-seen")] = None,
    baselines: Annotated[bool, Parameter(negative="--no-baselines")] = True,
    check_graph: bool = False,
    shuffles: int = 1,
    report: Paths = None,
    json: bool = False,
    time_budget: str | None = None,
    quiet: bool = False,
    fitting: Fitting = FITTING,
    tables: TableFiles = TABLE_FILES,
    reading: Reading = READING,
) -> None:
    """Compare models with each other and the baselines, on data that they have not seen.

    Args:
        model: A model's name. Repeat it for each. By default, the one that `fit` would use.
        settings: A TOML file of settings, as one more model. Repeat it for each.
        preset: `paper` for the published recipe of each --model.
        changes: A setting of each --model, as in dim=128. Repeat it for each.
        test: A file to test on. All of DATA is then for training.
        split: What to hold out: all from one moment on, each user's latest, or rows at random.
        test_share: How much to hold out; 0.2 by default.
        k: The length of each list; 10 by default, and 20 for sessions.
        candidates: A table of the only items to rank.
        new_items: Rank only the items that have no interactions in training.
        include_seen: Whether lists may hold what was seen. By default, as when the model is served.
        baselines: Whether to fit the baselines too.
        check_graph: Answer "Does my graph help?" by fitting again with the graph shuffled.
        shuffles: How often to do that. With several, the interval also covers the luck of a shuffle.
        report: A .html or .json file to write. Repeat it for both.
        json: Print JSON instead of tables.
        time_budget: The most time to train each model for, such as 90s or 5m.
        quiet: Print the result alone.
    """
    from hoplight.console import Reporter
    from hoplight.evaluation.files import check_destination
    from hoplight.evaluation.report.report import FORMATS
    from hoplight.workflows import evaluate as workflow

    for path in report or ():
        check_destination(path, FORMATS)
    names: list[str | None] = [*model] if model else [None] * bool(preset or changes)
    models = {chosen.name: chosen for chosen in (settings_of(name, preset, changes) for name in names)}
    for path in settings or ():
        models[str(path) if path.name in models else path.name] = settings_of(None, None, None, path)
    result = workflow.evaluate(
        read_data(data, tables, reading, quiet), models,
        test=test, split=split, test_share=test_share, k=k, candidates=candidates, new_items=new_items,
        include_seen=include_seen, baselines=baselines, check_graph=check_graph, shuffles=shuffles,
        time_budget=time_budget, quiet=quiet, **asdict(fitting),
    )  # fmt: skip
    for path in report or ():
        result.save(path)
        Reporter(quiet).say(f"Wrote {path}.")
    print(result.to_json() if json else result)
