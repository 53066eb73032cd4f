import numpy as np
import polars as pl

import hoplight
from hoplight.cli import main
from hoplight.store import open_store
from hoplight.workflows.sharing import ROWS_IN_A_PART
from tests.workflows.two_hosts import make_hosts, run_on_hosts

COMMANDS = [
    "recommend model --queries queries.csv --out {}/lists.parquet -k 3 --candidates candidates.csv",
    "export model --out {} -k 3 --related --at-most genre=2 --candidates candidates.csv",
    "audience model --item 7 -k 5000 --out {}/audience.csv",
]
COUNTING = f"""
from hoplight.recommender.pipeline import Pipeline
from hoplight.recommender.recommender import Recommender

if rank == "1":
    Recommender.known_users = None  # It goes through everyone's events.
work = []
for name in ("lists", "score_pairs"):
    def counted(self, asked, *rest, real=getattr(Pipeline, name)):
        work[-1] += len(getattr(asked, "queries", asked))
        return real(self, asked, *rest)
    setattr(Pipeline, name, counted)
for command in {COMMANDS}:
    work.append(0)
    assert main(command.format("two").split()) == 0
Path("work").write_text(" ".join(map(str, work)))
assert main(f"recommend model --queries queries.csv -k 1{{rank}}".split()) == 2
"""


def test_two_hosts_share_the_work_and_write_what_one_does_from_the_files_of_the_first(tmp_path, monkeypatch):
    first, second = make_hosts(tmp_path)
    monkeypatch.chdir(first)
    rng = np.random.default_rng(0)
    users = np.arange(2 * ROWS_IN_A_PART + 100)
    log = pl.DataFrame({"user": users.repeat(4), "item": rng.integers(60, size=4 * len(users))})
    items = pl.DataFrame({"item": range(60), "genre": [f"g{item % 5}" for item in range(60)]})
    hoplight.fit(hoplight.Dataset(log, items=items), "itemknn", quiet=True, out="model")
    hoplight.fit(hoplight.Dataset(log.head(100)), "popular", quiet=True, out=second / "model")
    with open_store("model.events.sqlite", create=True) as store:
        store.change({"hide": ["3"]})
        store.delete(str(ROWS_IN_A_PART + 1))
    pl.DataFrame({"user": users}).write_csv("queries.csv")
    items.select("item").head(40).write_csv("candidates.csv")
    for folder in ("one", "two"):
        (first / folder).mkdir()
    for command in COMMANDS:
        assert main(command.format("one").split()) == 0

    said = run_on_hosts(tmp_path, COUNTING)
    assert said.count("Wrote ") == 1
    assert said.count("differ in their model or options") == 2
    alone, together = ({file.name: file.read_bytes() for file in (first / name).iterdir()} for name in ("one", "two"))
    assert alone.keys() == {"lists.parquet", "top_k.parquet", "related.parquet", "audience.csv"}
    assert together == alone
    assert "3" not in pl.read_parquet("two/lists.parquet")["item"]
    assert {file.name for file in second.iterdir()} == {"model", "work"}
    assert (second / "work").read_text().split() == [str(ROWS_IN_A_PART)] * len(COMMANDS)
