"""Fits the model that other jobs question, and writes their queries: `python -m benchmarks.fitted DATA FOLDER`."""

import time
from pathlib import Path

import cyclopts

import hoplight
from benchmarks.figures import peak_gb, show, timed
from hoplight.cli.process import tune_memory


def main(data: Path, folder: Path):
    tune_memory()
    folder.mkdir(parents=True, exist_ok=True)
    started = time.process_time()
    model, seconds = timed(lambda: hoplight.fit(hoplight.Dataset.read(data), quiet=True, out=folder / "model"))
    tasks = ", ".join(ensemble.task.name for ensemble in model.pipeline.ensembles)
    show(tasks=tasks, fit_s=seconds, fit_cpu_s=time.process_time() - started, peak_gb=peak_gb())
    model.known_users().to_frame("user").write_parquet(folder / "queries.parquet")


if __name__ == "__main__":
    cyclopts.run(main)
