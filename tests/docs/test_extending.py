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
END = "<end of command>"
# Starting takes longer than most commands do, so one process fits and another loads.
COMMANDS = f"""
import json
import sys
from hoplight.cli import main

for words in json.loads(sys.argv[1]):
    if "ranker=always" in words:
        from hoplight.ensemble import trainer

        vars(trainer).update({planted.BRIEF_RANKER})
    assert main(words) == 0
    print("{END}", flush=True)
"""


def test_the_example_installs_passes_the_contract_and_sits_in_auto(tmp_path):
    package, site = tmp_path / "package", tmp_path / "site"
    package.mkdir()
    for name, code in re.findall(r"^`([\w.]+)`[^\n]*:\n\n```\w+\n(.*?)```", PAGE, re.DOTALL | re.MULTILINE):
        (tmp_path if name.startswith("test_") else package).joinpath(name).write_text(code)
    paths = os.pathsep.join([str(site), *filter(None, [os.environ.get("PYTHONPATH")])])

    def run(*words):
        done = subprocess.run(
            [sys.executable, *words],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": paths},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == 0, done.stdout
        return done.stdout

    run("-m", "pip", "install", "--no-index", "--no-build-isolation", "--target", site, package)
    run("-m", "pytest", "test_walk.py", "-p", "no:cacheprovider")
    (tmp_path / "shop").mkdir()
    for table, rows in planted.tables().items():
        rows.write_csv(tmp_path / "shop" / f"{table}.csv")
    alone, in_auto = (shlex.split(line)[1:] for line in re.findall(r"^hoplight .*", PAGE, re.MULTILINE))
    evaluating = ["evaluate", "shop", "--model", "walk", "--no-baselines"]
    said = run(
        "-c", COMMANDS, json.dumps([[*alone, "--out", "alone"], evaluating, [*in_auto, "--set", "ranker=always"]])
    )
    _, of_evaluating, of_auto, _ = said.split(END)
    assert "walk" in of_evaluating
    assert "walk 0." in of_auto
    assert (
        "year" in json.loads((tmp_path / "model" / "manifest.json").read_text())["ensembles"]["feed"]["ranker inputs"]
    )
    said = run("-c", COMMANDS, json.dumps([["recommend", folder, "--user", "u1"] for folder in ("alone", "model")]))
    of_alone, of_auto, _ = said.split(END)
    assert ",walk," in of_alone
    assert ",auto," in of_auto
