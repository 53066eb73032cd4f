"""Runs the jobs that have not yet run on this commit and machine, one at a time, and fills the pages' tables."""

import os
import subprocess
import sys
from fnmatch import fnmatch
from pathlib import Path
from typing import Annotated

import cyclopts

from benchmarks.jobs import JOBS
from benchmarks.results import ROOT, Results
from benchmarks.tables import filled

PAGES = (ROOT / "docs/benchmarks.md", ROOT / "README.md")
RELEASED = "e44b881"


def chosen(jobs, patterns):
    """Those that a pattern matches, or that lie under it, after any that they need."""
    picked = []
    for pattern in patterns or ["*"]:
        found = [job for job in jobs if fnmatch(job.name, pattern) or fnmatch(job.name, f"{pattern}/*")]
        if not found:
            sys.exit(f"No job is named {pattern}. See --list.")
        picked += [one for job in found for one in (job.needs, job) if one is not None]
    return list(dict.fromkeys(picked))


def status(job, results):
    done = results.of(job)
    return f"{job.name}: " + (
        "not run" if done is None else f"took {done['s']:.0f} s, and {done['cpu_s']:.0f} s of CPU"
    )


def obstacle_to(job, results, splits):
    if "{splits}" in job.command and splits is None:
        return "it needs --splits"
    if job.needs is not None and results.of(job.needs) is None:
        return f"it needs {job.needs.name}"
    return None


def run_missing(jobs, results, splits):
    """Yields each job that it tries, and whether it finished."""
    for job in jobs:
        if results.of(job) is not None:
            continue
        if obstacle := obstacle_to(job, results, splits):
            print(f"{job.name}: skipped, since {obstacle}", flush=True)
            continue
        try:
            results.run(job, splits)
        except subprocess.CalledProcessError as error:
            print(f"{job.name}: failed with status {error.returncode}", flush=True)
            yield job, False
        else:
            print(status(job, results), flush=True)
            yield job, True


def fill_pages(results):
    for page in PAGES:
        page.write_text(filled(page.read_text("utf-8"), JOBS, results), "utf-8")


def main(
    *names: str,
    splits: Path | None = None,
    against: str = RELEASED,
    run: bool = True,
    show_list: Annotated[bool, cyclopts.Parameter(name="--list", negative=())] = False,
):
    """Fills the pages' tables, after running the jobs that this commit and machine lack.

    Args:
        names: Jobs, or patterns such as `speed` or `logs/*/auto`. By default all.
        splits: A folder of splits, each with NAME/train and NAME/test.parquet. Jobs on real data need it.
        against: The git revision that the speed jobs run side by side with this one, or `none`.
        run: With --no-run, only fill the tables from the jobs that have finished.
        show_list: Say which jobs have run, and what they took.
    """
    results = Results.current(against)
    jobs = chosen(JOBS, names)
    if show_list:
        print("\n".join(status(job, results) for job in jobs))
        return
    # The figures must be this checkout's, whichever package is installed.
    os.environ["PYTHONPATH"] = str(ROOT / "src")
    fill_pages(results)
    failed = []
    for job, has_finished in run_missing(jobs if run else [], results, splits and splits.resolve()):
        fill_pages(results)
        if not has_finished:
            failed.append(job.name)
    if failed:
        sys.exit(f"These jobs failed: {', '.join(failed)}.")


if __name__ == "__main__":
    cyclopts.run(main)
