"""Times a model, or the commands that start from data, on generated logs. Networks train for one epoch."""

import tempfile
from functools import partial
from itertools import cycle
from pathlib import Path

import cyclopts
import uvloop

from benchmarks.figures import cpu_seconds, hoplight_command, show
from benchmarks.logs import generate
from benchmarks.timings import least_cpu_seconds, time_in_python
from benchmarks.traffic import load, request, started
from hoplight.cli.process import tune_memory
from hoplight.ensemble.settings import all_models, settings_for

WARM_UP_EVENTS = 2_000
CONNECTIONS = 32


def time_commands(log, measure=least_cpu_seconds):
    commands = {
        "`--help`": ["--help"],
        "`inspect`": ["inspect", log],
        "`evaluate` of `itemknn`, with its page": [
            *("evaluate", log, "--model", "itemknn", "--task", "feed", "--no-baselines"),
            *("--report", log.with_suffix(".html")),
        ],
    }
    return {step: measure(partial(hoplight_command, *words)) for step, words in commands.items()}


def time_requests(model, questions):
    """The server's CPU seconds for a thousand."""
    requests = cycle([request("/v1/recommend", question) for question in questions])
    with started(model, []) as server:
        uvloop.run(load(server, requests, CONNECTIONS, 0.2))
        figures = uvloop.run(load(server, requests, CONNECTIONS, 0.8))
    assert not figures["failed"]
    return figures["server_cpu_ms_per_request"]


def time_model(settings, log):
    model = log.with_suffix(".model")
    seconds, questions = time_in_python(log, model, settings)
    ((field, value),) = questions[0].items()
    values = value if isinstance(value, list) else [value]
    seconds["the command `recommend`"] = cpu_seconds(hoplight_command, "recommend", model, f"--{field}", *values)
    seconds["1,000 HTTP requests"] = time_requests(model, questions)
    return seconds


def main(subject: str, *, events: tuple[int, ...] = (5_000, 50_000)):
    """`subject` is a model's name, or `commands`. A first pass over a tiny log leaves imports and compiling out."""
    tune_memory()
    with tempfile.TemporaryDirectory() as scratch:
        logs = {size: Path(scratch, str(size)) for size in (WARM_UP_EVENTS, *events)}
        for size, log in logs.items():
            log.mkdir()
            generate(log, size)
        if subject == "commands":
            time_commands(logs[WARM_UP_EVENTS], cpu_seconds)
            time_steps = time_commands
        else:
            settings = settings_for(subject, {"epochs": 1} if "epochs" in all_models()[subject].model_fields else {})
            time_in_python(logs[WARM_UP_EVENTS], Path(scratch, "warm"), settings, cpu_seconds)
            time_steps = partial(time_model, settings)
        for size in events:
            show(subject=subject, events=size, **time_steps(logs[size]))


if __name__ == "__main__":
    cyclopts.run(main)
