"""Running a job, and keeping its figures under the code and the machine that gave them."""

import hashlib
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from benchmarks.figures import RECORD, peak_gb, shown_in

ROOT = Path(__file__).parents[1]
CACHE = ROOT / ".benchmarks"
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS", "POLARS_MAX_THREADS"), "1")
_SERVER = "\thoplight/server/"
_MENTION = re.compile(r"benchmarks(?:[./]\w+)+")


@dataclass(frozen=True)
class Job:
    """A module that prints JSON lines, and its arguments.

    In `command`, {splits} is the folder of splits, {out} is the job's own folder, and {0} and {1} are those of the jobs
    that it `needs`. The figures of a job that does not run the package outlive a change to it, and those of a job that
    starts no server outlive a change to the server. An optional job runs only when it is given by its whole name.
    """

    name: str
    command: str
    needs: tuple["Job", ...] = ()
    runs_package: bool = True
    serves: bool = False
    is_optional: bool = False


def git(*arguments):
    return subprocess.run(["git", *arguments], cwd=ROOT, check=True, capture_output=True, text=True).stdout.strip()


def describe_machine():
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    processor = found[1] if found else platform.processor() or platform.machine()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = psutil.virtual_memory().total / 2**30
    return f"{processor}, {cores} cores, {memory:.0f} GiB, PyTorch {version('torch')}, Polars {version('polars')}"


def committed_package():
    """Each file of `src` with its hash. They must be as they were committed."""
    if changes := git("status", "--porcelain", "--", "src"):
        sys.exit(f"Figures belong to a commit. Commit or stash these changes first:\n{changes}")
    return git("ls-tree", "-r", "HEAD:src")


def code_behind(command):
    """The text of each file of `benchmarks` that the command names, and of those that they name in turn."""
    texts = {}
    waiting = [command]
    while waiting:
        for mention in _MENTION.findall(waiting.pop().replace("benchmarks import ", "benchmarks.")):
            stem = ROOT / mention.replace(".", "/")
            for path in (ROOT / mention, stem.with_suffix(".py"), stem / "__init__.py", stem / "__main__.py"):
                if path.is_file() and path not in texts:
                    texts[path] = path.read_text("utf-8")
                    waiting.append(texts[path])
    return sorted(texts.values())


def measured_run(words):
    """Runs a module on one thread, with this checkout's package, whichever is installed."""
    environment = os.environ | ONE_THREAD | {"PYTHONPATH": str(ROOT / "src")}
    command = [sys.executable, "-m", *words]
    started = time.perf_counter()
    with subprocess.Popen(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    seconds = {"s": time.perf_counter() - started, "cpu_s": usage.ru_utime + usage.ru_stime}
    return {"rows": shown_in(output), **seconds, "peak_gb": peak_gb(usage)}


@dataclass(frozen=True)
class Results:
    """The figures of one state of the package on one machine. `commit` is the last one that changed it."""

    package: str
    commit: str
    machine: str

    @classmethod
    def current(cls):
        return cls(committed_package(), git("log", "-1", "--format=%h", "--", "src"), describe_machine())

    def folder(self, job):
        """It is named after all that the figures depend on, so other figures are never taken for these."""
        files = [line for line in self.package.splitlines() if job.serves or _SERVER not in line]
        package = files if job.runs_package else None
        needs = [self.folder(other).name for other in job.needs]
        causes = json.dumps([self.machine, package, job.command, code_behind(job.command), needs])
        return CACHE / job.name / hashlib.sha256(causes.encode()).hexdigest()[:12]

    def of(self, job):
        """The job's record, or None if it has not finished."""
        path = self.folder(job) / RECORD
        return json.loads(path.read_text()) if path.exists() else None

    def lock(self, job):
        return FileLock(self.folder(job).with_suffix(".lock"))

    def is_running(self, job):
        try:
            with self.lock(job).acquire(blocking=False):
                return False
        except Timeout:
            return True

    def run(self, job, splits):
        """If another process is running the job, waits for its figures instead."""
        folder = self.folder(job)
        with self.lock(job):
            if self.of(job) is not None:
                return
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            needs = [self.folder(other) for other in job.needs]
            record = measured_run([word.format(*needs, splits=splits, out=folder) for word in job.command.split()])
            if job.runs_package and committed_package() != self.package:
                sys.exit(f"The package changed while {job.name} ran. Start again.")
            draft = folder / "draft.json"
            draft.write_text(json.dumps(record, indent=1))
            draft.replace(folder / RECORD)
