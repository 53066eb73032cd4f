"""Timing things and printing the result. The peers' environments import this too, so it needs NumPy alone."""

import json
import multiprocessing
import resource
import sys
import time

import numpy as np


def show(**figures):
    rounded = {name: float(f"{value:.4g}") if isinstance(value, float) else value for name, value in figures.items()}
    print(json.dumps(rounded), flush=True)


def timed(action, *arguments, **options):
    """The result, and the seconds that it took."""
    started = time.perf_counter()
    return action(*arguments, **options), time.perf_counter() - started


def latencies(ask, questions):
    seconds = [timed(ask, question)[1] for question in questions]
    return {"median_ms": float(np.median(seconds)) * 1e3, "p99_ms": float(np.quantile(seconds, 0.99)) * 1e3}


def peak_gb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def apart(job, *arguments):
    """Runs a job in a process of its own, so that its peak memory is its own."""
    process = multiprocessing.get_context("spawn").Process(target=job, args=arguments)
    process.start()
    process.join()
    if process.exitcode:
        sys.exit(f"{job.__name__}{arguments} failed.")
