"""Installs the package that docs/extending.md shows, and uses it as that page says."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from tests import planted

PAGE = (Path(__file__).parents[2] / "docs" / "extending.md").read_text("utf-8")


def test_the_example_installs_passes_the_contract_and_sits_in_auto(tmp_path):
    package, site = tmp_path / "package", tmp_path / "site"
    package.mkdir()
    for name, code in re.findall(r"^`([\w.]+)`[^\n]*:\n\n```\w+\n(.*?)```", PAGE, re.DOTALL | re.MULTILINE):
        (tmp_path if name.startswith("test_") else package).joinpath(name).write_text(code)
    paths = os.pathsep.join([str(site), *filter(None, [os.environ.get("PYTHONPATH")])])

    def run(*words):
        command = [sys.executable, "-m", *map(str, words)]
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": paths}, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    run("pip", "install", "--no-index", "--no-build-isolation", "--target", site, package)
    run("pytest", "test_walk.py", "-p", "no:cacheprovider")
    (tmp_path / "shop").mkdir()
    for table, rows in planted.tables().items():
        rows.write_csv(tmp_path / "shop" / f"{table}.csv")
    alone, in_auto = (shlex.split(line) for line in re.findall(r"^hoplight .*", PAGE, re.MULTILINE))
    run(*alone)
    assert ",walk," in run("hoplight", "recommend", "model", "--user", "u1")
    assert "walk" in run("hoplight", "evaluate", "shop", "--model", "walk", "--no-baselines")
    assert "walk 0." in run(*in_auto, "--set", "ranker=always")
    assert (
        "year" in json.loads((tmp_path / "model" / "manifest.json").read_text())["ensembles"]["feed"]["ranker inputs"]
    )
    assert ",auto," in run("hoplight", "recommend", "model", "--user", "u1")
