"""Timing things and printing the result. The peers' environments import this too, so it needs NumPy alone."""

import json
import multiprocessing
import resource
import subprocess
import sys
import time

import numpy as np

RECORD = "figures.json"
"""In the folder of a finished job: the `rows` that it printed, and its `s`, `cpu_s` and `peak_gb`."""


def show(**figures):
    rounded = {name: float(f"{value:.4g}") if isinstance(value, float) else value for name, value in figures.items()}
    print(json.dumps(rounded), flush=True)


def shown_in(output):
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


def figures_of(module, *arguments, python=sys.executable, **options):
    """What the module shows, when run in a process of its own."""
    command = [python, "-m", module, *map(str, arguments)]
    return shown_in(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout)


def cpu_seconds(action, *arguments, **options):
    """Of this process, and of those that the action waits for."""

    def so_far():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    started = so_far()
    action(*arguments, **options)
    return so_far() - started


def median_cpu_seconds(action, inputs):
    return float(np.median([cpu_seconds(action, one) for one in inputs]))


def timed(action, *arguments, **options):
    """The result, and the seconds that it took."""
    started = time.perf_counter()
    return action(*arguments, **options), time.perf_counter() - started


def latencies(ask, questions):
    seconds = [timed(ask, question)[1] for question in questions]
    return {"median_ms": float(np.median(seconds)) * 1e3, "p99_ms": float(np.quantile(seconds, 0.99)) * 1e3}


def peak_gb(usage=None):
    usage = usage or resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def hoplight_command(*arguments, **options):
    command = [sys.executable, "-m", "hoplight", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if done.returncode:
        sys.exit(done.stderr)


def apart(job, *arguments):
    """Runs a job in a process of its own, so that its peak memory is its own."""
    process = multiprocessing.get_context("spawn").Process(target=job, args=arguments)
    process.start()
    process.join()
    if process.exitcode:
        sys.exit(f"{job.__name__}{arguments} failed.")
