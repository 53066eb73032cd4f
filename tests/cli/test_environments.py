"""The command on machines that are set up otherwise than a developer's."""

import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import hoplight
from hoplight.cli import main
from hoplight.machine import cgroup_limits
from tests.store.shop import fit_shop


def command(*words, **options):
    return subprocess.run([sys.executable, "-m", "hoplight", *map(str, words)], capture_output=True, **options)


@pytest.fixture
def folder(tmp_path):
    fit_shop().save(tmp_path / "model")
    return tmp_path / "model"


def test_it_runs_where_no_cache_can_be_written(folder, tmp_path):
    package = shutil.copytree(
        Path(hoplight.__file__).parent, tmp_path / "install" / "hoplight", ignore=shutil.ignore_patterns("__pycache__")
    )
    # Not even root can make a folder in place of a file.
    for directory in [package, *(path for path in package.rglob("*") if path.is_dir())]:
        (directory / "__pycache__").touch()
    nowhere = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), os.devnull)
    done = command(
        "recommend", folder, "--item", "tea-1", env=os.environ | nowhere | {"PYTHONPATH": str(package.parent)}
    )
    assert (done.returncode, done.stderr) == (0, b"")


def test_output_that_cp1252_cannot_spell_is_escaped(tmp_path):
    (tmp_path / "映画.csv").write_text("user,item\nu,a\n")
    done = command("inspect", tmp_path / "映画.csv", env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert (done.returncode, b"\\u6620" in done.stdout) == (0, True)


def test_a_job_of_one_process_answers_a_single_query(folder, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "1")
    assert main(["recommend", str(folder), "--user", "tea-fan-0"]) == 0


def test_too_small_an_address_space_is_refused_and_not_aborted(folder):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))

    done = command("recommend", folder, "--user", "u", preexec_fn=limit)
    assert (done.returncode, b"ulimit -v" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/jobs/ours", {"jobs/memory.max": "500", "jobs/ours/memory.max": "max"}),
        ("0::/", {"memory.max": "500"}),
        ("5:cpu:/other\n4:memory:/docker/1a2b", {"memory/memory.limit_in_bytes": "500"}),
    ],
)
def test_a_control_group_limits_memory(tmp_path, membership, files):
    for name, text in {"proc/self/cgroup": membership, **{f"sys/fs/cgroup/{k}": v for k, v in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cgroup_limits(tmp_path) == [500]
