"""Two processes that stand for two hosts: each has its own working folder and its own temporary folder."""

import subprocess

from tests.training.test_resume import TORCHRUN

# One job runs all of a test's commands, since starting takes longer than they do.
START = """
import os
from contextlib import nullcontext
from pathlib import Path

rank = os.environ["RANK"]
os.chdir("host" + rank)
os.environ["TMPDIR"] = os.path.abspath("../temporary" + rank)

from hoplight.cli import main
from hoplight.training import distributed

job = distributed.process_group("cpu")
job.__enter__()
distributed.process_group = nullcontext
"""
END = "job.__exit__(None, None, None)\n"


def make_hosts(folder):
    for name in ("host0", "host1", "temporary0", "temporary1"):
        (folder / name).mkdir()
    return folder / "host0", folder / "host1"


def run_on_hosts(folder, script):
    """Gives what the processes said."""
    (folder / "job.py").write_text(START + script + END)
    done = subprocess.run([*TORCHRUN, "job.py"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr
