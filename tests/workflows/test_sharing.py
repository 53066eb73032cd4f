import subprocess

import numpy as np
import polars as pl

import hoplight
from hoplight.cli import main
from hoplight.workflows.sharing import ROWS_IN_A_PART
from tests.training.test_resume import TORCHRUN

COMMANDS = [
    "recommend model --queries queries.csv --out {}/lists.parquet -k 3",
    "export model --out {} -k 3 --related --at-most genre=2",
    "audience model --item 7 -k 5000 --out {}/audience.csv",
]
# One job runs them all, since starting takes longer than they do. Only the first process has a folder to write in.
COUNTING_CLI = f"""
import os
from pathlib import Path
from hoplight.cli import main
from hoplight.recommender.pipeline import Pipeline
from hoplight.training import distributed as ours
from contextlib import nullcontext

rank, work = os.environ["RANK"], []
for name in ("lists", "score_pairs"):
    def counted(self, asked, *rest, real=getattr(Pipeline, name)):
        work[-1] += len(getattr(asked, "queries", asked))
        return real(self, asked, *rest)
    setattr(Pipeline, name, counted)
with ours.process_group("cpu"):
    ours.process_group = nullcontext
    for command in {COMMANDS}:
        work.append(0)
        assert main(command.format("two" if rank == "0" else "absent").split()) == 0
Path("work" + rank).write_text(" ".join(map(str, work)))
"""


def test_two_processes_share_the_work_and_write_what_one_does(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    users = np.arange(2 * ROWS_IN_A_PART + 100)
    log = pl.DataFrame({"user": users.repeat(4), "item": rng.integers(60, size=4 * len(users))})
    items = pl.DataFrame({"item": range(60), "genre": [f"g{item % 5}" for item in range(60)]})
    hoplight.fit(hoplight.Dataset(log, items=items), "itemknn", quiet=True, out="model")
    pl.DataFrame({"user": users}).write_csv("queries.csv")
    for folder in ("one", "two"):
        (tmp_path / folder).mkdir()
    for command in COMMANDS:
        assert main(command.format("one").split()) == 0
    (tmp_path / "counting.py").write_text(COUNTING_CLI)
    done = subprocess.run([*TORCHRUN, "counting.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("Wrote ") == 1
    alone, together = (
        {file.name: file.read_bytes() for file in (tmp_path / name).iterdir()} for name in ("one", "two")
    )
    assert alone.keys() == {"lists.parquet", "top_k.parquet", "related.parquet", "audience.csv"}
    assert together == alone
    assert not (tmp_path / "absent").exists()
    assert (tmp_path / "work1").read_text().split() == [str(ROWS_IN_A_PART)] * len(COMMANDS)
