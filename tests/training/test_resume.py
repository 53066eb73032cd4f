"""Work survives: kills, a full disk, and the loss of one of several processes."""

import os
import signal
import subprocess
import sys

import numpy as np
import polars as pl
import psutil
import pytest

import hoplight
from benchmarks import updates
from hoplight.console import Reporter
from hoplight.training import checkpoints
from tests import planted

# It waits after its second epoch until its input is closed, so that it cannot end before a signal reaches it.
EAGER_CLI = """
import sys

from hoplight.cli import main
from hoplight.console import Reporter
from hoplight.training import checkpoints

def say_and_wait(self, text, say=Reporter.say):
    say(self, text)
    if "epoch 2" in text:
        sys.stdin.read()

Reporter.say = say_and_wait
checkpoints.LEAST_INTERVAL = 0
raise SystemExit(main())
"""
SMALL_BLOCKS = f"""
from hoplight.cli import main
from hoplight.ensemble import examples, trainer

vars(trainer).update({planted.BRIEF_RANKER})
examples._QUERIES_AT_ONCE = 8
raise SystemExit(main())
"""
FIT = [
    "fit",
    "data",
    "--model",
    "ripplenet",
    "--set",
    "dim=16",
    "--set",
    "epochs=6",
    "--set",
    "patience=6",
    "--set",
    "learning_rate=0.03",
    "--out",
]
TORCHRUN = [
    sys.executable,
    "-m",
    "torch.distributed.run",
    "--nproc-per-node=2",
    "--standalone",
    "--local-addr=127.0.0.1",
]


@pytest.fixture
def shop(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "eager.py").write_text(EAGER_CLI)
    for name, table in planted.tables().items():
        table.write_parquet(tmp_path / "data" / f"{name}.parquet")
    return tmp_path


def same_weights(first, second):
    one, other = first.pipeline.best_member.state(), second.pipeline.best_member.state()
    return one.keys() == other.keys() and all(np.array_equal(one[key], other[key]) for key in one)


def in_second_epoch(command, folder):
    job = subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    assert any("epoch 2" in line for line in job.stderr)
    return job


@pytest.mark.parametrize(
    ("name", "moment"),
    [
        ("ripplenet", "epoch 3"),
        ("srgnn", "update, epoch 2"),
        ("sasrec", "SASRec, epoch 2"),
        ("dkn", "DKN, epoch 1"),
        ("glocalk", "twin, epoch 2"),
    ],
)
def test_a_resumed_fit_ends_with_the_very_same_weights(name, moment, tmp_path, monkeypatch):
    data, said = hoplight.Dataset(**planted.tables(users=40)), []

    def interrupt(self, text):
        if moment in text:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoints, "LEAST_INTERVAL", 0)
    monkeypatch.setattr(Reporter, "say", interrupt)
    with pytest.raises(KeyboardInterrupt):
        hoplight.fit(data, planted.quick(name), out=tmp_path, quiet=True)
    monkeypatch.setattr(Reporter, "say", lambda self, text: said.append(text))
    with pytest.raises(hoplight.HoplightError, match="other data, settings or seed"):
        hoplight.fit(data, planted.quick(name), seed=1, out=tmp_path, resume=True, quiet=True)
    resumed = hoplight.fit(data, planted.quick(name), out=tmp_path, resume=True, quiet=True)
    assert any("resumes after" in line for line in said)
    assert same_weights(resumed, hoplight.fit(data, planted.quick(name), quiet=True))
    assert not checkpoints.has_checkpoints(tmp_path)


@pytest.mark.parametrize(("sign", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_killed_fit_leaves_the_earlier_model_whole(shop, sign, status):
    earlier = planted.fit("popular")
    earlier.save(shop / "model")
    with in_second_epoch([sys.executable, "eager.py", *FIT, "model"], shop) as job:
        job.send_signal(sign)
        job.stdin.close()
        assert "Traceback" not in job.stderr.read()
        assert job.wait() == status
    assert same_weights(hoplight.load(shop / "model"), earlier)
    assert checkpoints.has_checkpoints(shop / "model")


def test_two_processes_match_one_and_recover_from_losing_a_worker(shop):
    with in_second_epoch([*TORCHRUN, "eager.py", *FIT, "model"], shop) as job:
        (second,) = (worker for worker in psutil.Process(job.pid).children() if worker.environ().get("RANK") == "1")
        os.kill(second.pid, signal.SIGKILL)
        job.stdin.close()
        assert "SIGKILL" in job.stderr.read()
        assert job.wait() != 0
    done = subprocess.run(
        [*TORCHRUN, "-m", "hoplight", *FIT, "model", "--resume"], cwd=shop, capture_output=True, text=True, check=True
    )
    assert (done.stderr.count("resumes after"), done.stderr.count("Saved the model")) == (1, 1)
    together = hoplight.load(shop / "model")
    alone = hoplight.fit(
        hoplight.Dataset.read(shop / "data"),
        hoplight.RippleNet(dim=16, epochs=6, patience=6, learning_rate=0.03),
        quiet=True,
    )
    assert together.validation["ndcg@10"][0] == pytest.approx(alone.validation["ndcg@10"][0], abs=0.05)
    assert together.validation["ndcg@10"][0] > 3 * together.validation.filter(model="popular")["ndcg@10"][0]

    queries = pl.DataFrame({"user": ["u1", "u2", "nobody"]})
    queries.write_csv(shop / "queries.csv")
    subprocess.run(
        [*TORCHRUN, "-m", "hoplight", "recommend", "model", "--queries", "queries.csv", "--out", "lists.parquet"],
        cwd=shop,
        check=True,
    )
    lists = pl.read_parquet(shop / "lists.parquet")
    assert lists["query"].equals(together.recommend(queries)["query"])
    planted.assert_same_lists(lists, together.recommend(queries))


@planted.brief_ranker()
def test_two_processes_share_out_the_training_set_of_auto(shop):
    (shop / "small_blocks.py").write_text(SMALL_BLOCKS)
    command = "fit data --task feed --set members=itemknn,content --set ranker=always --out model"
    subprocess.run([*TORCHRUN, "small_blocks.py", *command.split()], cwd=shop, check=True)
    together = hoplight.load(shop / "model")
    settings = hoplight.Auto(members=["itemknn", "content"], ranker="always")
    alone = hoplight.fit(hoplight.Dataset.read(shop / "data"), settings, task="feed", quiet=True)
    rankers = [model.pipeline.ensembles[0].ranker for model in (together, alone)]
    # The two may keep different members. An input's mean depends on every row of the training set.
    means, expected = (dict(zip(one.input_names, one.state()["mean"], strict=True)) for one in rankers)
    names = means.keys() & expected.keys()
    assert len(names) > 30
    assert [means[name] for name in names] == pytest.approx([expected[name] for name in names], abs=1e-3)
    # The fit holds out seven questions, which luck decides. Another draw of the same tastes has 150.
    later = planted.tables(seed=1)["interactions"].filter(pl.col("rating") > 3).drop("rating")
    assert updates.figure_of(together, later)[1] == pytest.approx(updates.figure_of(alone, later)[1], abs=0.05)


def test_a_model_that_cannot_be_distributed_says_so(monkeypatch):
    monkeypatch.setattr("hoplight.training.distributed.size", lambda: 2)
    with pytest.raises(hoplight.HoplightError, match="glocalk cannot be trained by several processes"):
        planted.fit("glocalk")
