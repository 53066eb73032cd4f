"""Running a job, and keeping its figures under the code and the machine that gave them."""

import hashlib
import json
import os
import platform
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[1]
CACHE = ROOT / ".benchmarks"
# The page is committed after the run, so only these decide whether a figure is current.
CODE = ("src", "benchmarks", "pyproject.toml")


@dataclass(frozen=True)
class Job:
    """`command` is a module that prints JSON lines, and its arguments. They may hold {splits}, {against} and {work}."""

    name: str
    command: str
    needs: "Job | None" = None


def git(*arguments):
    return subprocess.run(["git", *arguments], cwd=ROOT, check=True, capture_output=True, text=True).stdout.strip()


def json_lines(module, *arguments):
    """What the module prints, when run in a process of its own."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    output = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


def describe_machine():
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    processor = found[1] if found else platform.processor() or platform.machine()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = os.environ.get("OMP_NUM_THREADS")
    limit = f", and `OMP_NUM_THREADS={threads}`" if threads else ""
    return f"{processor} with {cores} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB{limit}"


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Results:
    """The figures of one state of the code on one machine, with a file for each job that has finished."""

    folder: Path
    commit: str
    machine: str
    against: str

    @classmethod
    def current(cls, against):
        if changes := git("status", "--porcelain", "--", *CODE):
            sys.exit(f"Figures belong to a commit. Commit or stash these changes first:\n{changes}")
        machine = describe_machine()
        code = git("rev-parse", *(f"HEAD:{path}" for path in CODE))
        commit = git("log", "-1", "--format=%h", "--", *CODE)
        against = against if against == "none" else git("rev-parse", "--short=7", f"{against}^{{commit}}")
        return cls(CACHE / f"{digest(code)}-{digest(machine)}", commit, machine, against)

    def of(self, job):
        """The job's `rows`, and the `s` and `cpu_s` that it took. None if it has not run."""
        return json.loads(self._file(job).read_text()) if self._file(job).exists() else None

    def run(self, job, splits):
        words = [word.format(splits=splits, against=self.against, work=self.folder) for word in job.command.split()]
        started = time.perf_counter()
        before = os.times()
        rows = json_lines(*words)
        after = os.times()
        cpu = after.children_user + after.children_system - before.children_user - before.children_system
        self.folder.mkdir(parents=True, exist_ok=True)
        draft = self._file(job).with_suffix(".draft")
        draft.write_text(json.dumps({"rows": rows, "s": time.perf_counter() - started, "cpu_s": cpu}, indent=1))
        draft.replace(self._file(job))

    def _file(self, job):
        revision = f"-{self.against}" if "{against}" in job.command else ""
        return self.folder / f"{job.name.replace('/', '_')}{revision}.json"
