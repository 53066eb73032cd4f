"""Runs the jobs that have not yet run on this commit and machine, one at a time, and fills the pages' tables."""

import subprocess
import sys
from fnmatch import fnmatch
from pathlib import Path
from typing import Annotated

import cyclopts
from filelock import FileLock

from benchmarks.jobs import JOBS
from benchmarks.page import filled
from benchmarks.results import CACHE, ROOT, Results

PAGES = (ROOT / "docs/benchmarks.md", ROOT / "README.md")


def matches(job, pattern):
    if job.is_optional:
        return job.name == pattern
    return fnmatch(job.name, pattern) or fnmatch(job.name, f"{pattern}/*")


def chosen(jobs, patterns):
    """Those that a pattern matches, or that lie under it, each after those that it needs."""
    picked = []
    for pattern in patterns or ["*"]:
        found = [job for job in jobs if matches(job, pattern)]
        if not found:
            sys.exit(f"No job is named {pattern}. See --list.")
        picked += [one for job in found for one in (*job.needs, job)]
    return list(dict.fromkeys(picked))


def status(job, results):
    record = results.of(job)
    if record is None:
        return f"{job.name}: {'optional' if job.is_optional else 'not run'}"
    took = f"{job.name}: took {record['s']:.0f} s, {record['cpu_s']:.0f} s of CPU and {record['peak_gb']:.1f} GB"
    # No table shows an optional job's figures.
    return "\n".join([took, *map(str, record["rows"])]) if job.is_optional else took


def obstacle_to(job, results, splits):
    if "{splits}" in job.command and splits is None:
        return "it needs --splits"
    return next((f"it needs {other.name}" for other in job.needs if results.of(other) is None), None)


def free_ones_first(jobs, results):
    """In order, but a job that would wait for another process gives way to one that would not."""
    waiting = list(jobs)
    while waiting:
        free = (job for job in waiting if not any(map(results.is_running, (job, *job.needs))))
        job = next(free, waiting[0])
        waiting.remove(job)
        yield job


def run_missing(jobs, results, splits):
    """Yields each job that it tries, and whether it finished."""
    for job in free_ones_first(jobs, results):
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
    CACHE.mkdir(exist_ok=True)
    with FileLock(CACHE / "pages.lock"):
        records = {job.name: results.of(job) for job in JOBS}
        for page in PAGES:
            page.write_text(filled(page.read_text("utf-8"), records, results), "utf-8")


def main(
    *names: str,
    splits: Path | None = None,
    run: bool = True,
    show_list: Annotated[bool, cyclopts.Parameter(name="--list", negative=())] = False,
):
    """Runs the jobs that this commit and machine lack, and fills the pages' tables. Several may run at once.

    Args:
        names: Jobs, or patterns such as `speed` or `test/*/auto`. By default all but the optional ones.
        splits: A folder of splits, each with NAME/train and NAME/test.parquet. Jobs on real data need it.
        run: With --no-run, only fill the tables from the jobs that have finished.
        show_list: Say which jobs have run, and what they took.
    """
    results = Results.current()
    if show_list:
        print("\n".join(status(job, results) for job in (chosen(JOBS, names) if names else JOBS)))
        return
    tried = list(run_missing(chosen(JOBS, names), results, splits and splits.resolve())) if run else []
    fill_pages(results)
    if failed := [job.name for job, has_finished in tried if not has_finished]:
        sys.exit(f"These jobs failed: {', '.join(failed)}.")


if __name__ == "__main__":
    cyclopts.run(main)
