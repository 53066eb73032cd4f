"""One model's figure on one split, by `evaluate --test`: `python -m benchmarks.accuracy SPLITS NAME ROLE`.

SPLITS is a folder of splits, each with `NAME/train` and `NAME/test.parquet`. accuracy.toml lists them.
"""

import time
import tomllib
from pathlib import Path

import cyclopts

from benchmarks.figures import peak_gb, show

CASES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
"""For each table, its splits by name."""


def models_of(case):
    """By role, the options that give each model's settings."""
    models = {role: {"model": case[role]} for role in ("baseline", "model") if role in case}
    if "preset" in case:
        models["preset"] = {"model": case["model"], "preset": "paper", **case["preset"]}
    return models | {"auto": {"model": "auto"}}


def of_returning_users(report, figures):
    """The headline without the strangers, for whom every model can only list what is popular."""
    headline = report.headline
    strangers = report.counts["queries with an unknown user or item"] / report.counts["queries"]
    of_strangers = figures.get(f"{headline} of strangers") or 0.0
    return {f"{headline} of returning users": (figures[headline] - strangers * of_strangers) / (1 - strangers)}


def measure(split, case, role, seed=0):
    import hoplight
    from hoplight.ensemble.settings import settings_for

    options = models_of(case)[role]
    started = time.process_time()
    report = hoplight.evaluate(
        hoplight.Dataset.read(split / "train"),
        settings_for(options.pop("model"), options),
        test=split / "test.parquet",
        baselines=False,
        seed=seed,
        quiet=True,
        **case["options"],
    )
    figures = report.summary.drop("model").row(0, named=True)
    if report.task == "feed":
        figures |= of_returning_users(report, figures)
    return figures | {"cpu_s": time.process_time() - started, "peak_gb": peak_gb()}


def main(splits: Path, name: str, role: str, *, seed: int = 0):
    from hoplight.cli.process import tune_memory

    tune_memory()
    case = next(cases[name] for cases in CASES.values() if name in cases)
    show(**measure(splits / name, case, role, seed))


if __name__ == "__main__":
    cyclopts.run(main)
