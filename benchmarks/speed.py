"""Times a model, or the commands, on a generated log: `python -m benchmarks.speed srgnn --against REVISION`.

It prints JSON lines. Networks train for one epoch. With `--against`, a git revision's package does the same, on
the same log and with the libraries that are installed now.
"""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from functools import partial
from itertools import cycle
from pathlib import Path
from unittest.mock import patch

import cyclopts
import uvloop

from benchmarks import traffic
from benchmarks.figures import show
from benchmarks.logs import generate
from benchmarks.results import CACHE, ROOT, git, json_lines
from benchmarks.timings import least_time
from hoplight.ensemble.settings import all_models

MODELS = all_models()
EVENTS = 50_000
WARM_UP_EVENTS = 3_000
SERVED = ("auto", "srgnn", "itemknn")
"""A shell adds the same to every model, so only one of each kind goes through HTTP and the command line."""
CURRENT = "current"


def source_of(revision):
    """The revision's `src`. It is kept, and with it the code that numba compiles there."""
    folder = CACHE / "revisions" / git("rev-parse", f"{revision}^{{commit}}")
    if not (folder / "ready").exists():
        archive = subprocess.run(["git", "archive", revision, "src"], cwd=ROOT, check=True, capture_output=True).stdout
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
        (folder / "ready").touch()
    return folder / "src"


def command(*arguments):
    subprocess.run([sys.executable, "-m", "hoplight", *map(str, arguments)], check=True, capture_output=True)


def time_commands(log, small_log, out):
    evaluate = ("evaluate", "--model", "itemknn", "--report", out / "report.html")
    command(*evaluate, small_log)
    for arguments in (("--help",), ("inspect", log), (*evaluate, log)):
        yield {"step": arguments[0], **least_time(partial(command, *arguments))[1]}


def time_model(name, log, small_log, out):
    yield from json_lines("benchmarks.timings", log, small_log, out, MODELS[name].__name__)
    if name not in SERVED or not (out / "model").exists():
        return
    yield {"step": "command", **least_time(partial(command, "recommend", out / "model", "--user", "1"))[1]}
    questions = json.loads((out / "questions.json").read_text())
    requests = cycle([traffic.request("/v1/recommend", question) for question in questions])
    with traffic.started(out / "model", []) as server:
        uvloop.run(traffic.load(server, requests, 32, 0.3))
        figures = uvloop.run(traffic.load(server, requests, 32, 1.5))
    seconds = {"s": 1000 / figures["per_second"], "cpu_s": figures["server_cpu_ms_per_request"]}
    yield {"step": "1,000 requests", **seconds}


def main(subject: str, *, events: int = EVENTS, against: str = "none"):
    """`subject` is a model's name, or `commands`."""
    sources = {CURRENT: ROOT / "src"} | ({} if against == "none" else {against: source_of(against)})
    steps = time_commands if subject == "commands" else partial(time_model, subject)
    with tempfile.TemporaryDirectory() as scratch:
        logs = {Path(scratch, "log"): events, Path(scratch, "small"): WARM_UP_EVENTS}
        for folder, size in logs.items():
            folder.mkdir()
            generate(folder, size)
        for revision, source in sources.items():
            with patch.dict(os.environ, PYTHONPATH=str(source)):
                for figures in steps(*logs, Path(tempfile.mkdtemp(dir=scratch))):
                    show(subject=subject, revision=revision, **figures)


if __name__ == "__main__":
    cyclopts.run(main)
