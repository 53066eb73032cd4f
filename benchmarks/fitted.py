"""Fits the model that other jobs question: `python -m benchmarks.fitted DATA MODEL`."""

import time
from pathlib import Path

import cyclopts

import hoplight
from benchmarks.figures import peak_gb, show, timed
from hoplight.cli.process import tune_memory


def main(data: Path, out: Path):
    tune_memory()
    out.parent.mkdir(parents=True, exist_ok=True)
    started = time.process_time()
    model, seconds = timed(lambda: hoplight.fit(hoplight.Dataset.read(data), quiet=True, out=out))
    tasks = ", ".join(ensemble.task.name for ensemble in model.pipeline.ensembles)
    show(tasks=tasks, fit_s=seconds, fit_cpu_s=time.process_time() - started, peak_gb=peak_gb())


if __name__ == "__main__":
    cyclopts.run(main)
