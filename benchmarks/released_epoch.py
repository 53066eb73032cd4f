"""Version 0.1's first SR-GNN epoch on a large generated log, under its default settings.

The clock runs only over the epoch's steps, and not while it reads, splits or builds the network. An epoch that is
stopped at the limit has taken longer than `epoch_s`, and `projected_s` is its time at the pace so far.
"""

import sys
import time
from contextlib import contextmanager
from pathlib import Path

import cyclopts
import numpy as np

from benchmarks.figures import peak_gb, show
from benchmarks.large_logs import large_log


def main(package: Path, *, events: int = 20_000_000, limit: float = 300.0):
    """
    Args:
        package: The `src` folder of version 0.1.
        events: The size of the log.
        limit: The seconds after which the epoch is stopped.
    """
    log = large_log(events)
    sys.path.insert(0, str(package))
    from hoplight import SRGNN, Dataset
    from hoplight.cli.process import tune_memory
    from hoplight.console import Reporter
    from hoplight.training.run import Run
    from hoplight.workflows.choices import choose
    from hoplight.workflows.fit import learn

    class Timer(Reporter):
        @contextmanager
        def progress(self, title, total):
            started, started_cpu, taken = time.perf_counter(), time.process_time(), 0

            def advance(steps):
                nonlocal taken
                taken += steps
                seconds = time.perf_counter() - started
                if taken == total or seconds >= limit:
                    times = {"epoch_s": seconds, "epoch_cpu_s": time.process_time() - started_cpu}
                    progress = {"steps_taken": taken, "steps": total, "projected_s": seconds * total / taken}
                    show(model="Version 0.1's SR-GNN", **times, **progress, peak_gb=peak_gb())
                    sys.exit()

            yield advance

    tune_memory()
    data = Dataset.read(log)
    learn(data, *choose(data, SRGNN(epochs=1), None), Run(np.random.default_rng(0), Timer(quiet=True)))


if __name__ == "__main__":
    cyclopts.run(main)
