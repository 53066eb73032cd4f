import subprocess

import polars as pl
import pytest

from benchmarks import accuracy, results, tables
from benchmarks.__main__ import PAGES, chosen, run_missing
from benchmarks.jobs import JOBS
from benchmarks.results import Job, Results
from tests import planted

# It notes each run, and fails while a file of its name exists.
JOB = """
import json, pathlib, sys
with open("runs", "a") as runs:
    print(sys.argv[1], file=runs)
assert not pathlib.Path(sys.argv[1]).exists()
print(json.dumps({"size": sys.argv[1], "fit_s": 1.23456}))
"""
TOYS = [Job(f"toy/{size}", f"job {size}") for size in ("small", "large")]
PAGE = "Before\n<!-- figures: toy -->\n| stale | 9.99 |\n<!-- end -->\nAfter\n"


@pytest.fixture
def commit(tmp_path, monkeypatch):
    """Writes and commits a file, in a repository of its own."""
    monkeypatch.setattr(results, "ROOT", tmp_path)
    monkeypatch.setattr(results, "CACHE", tmp_path / "cache")
    (tmp_path / "job.py").write_text(JOB)
    subprocess.run(["git", "init", "-q", tmp_path], check=True)

    def commit(name, text):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
        results.git("add", name)
        results.git("-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-m", name)

    for name in ("src/code", "benchmarks/code", "pyproject.toml"):
        commit(name, "")
    return commit


def page_now():
    return tables.filled(PAGE, TOYS, Results.current("none"))


def run_toys():
    return [has_finished for _, has_finished in run_missing(TOYS, Results.current("none"), None)]


def test_a_run_resumes_after_a_failure(commit, tmp_path):
    (tmp_path / "large").touch()
    assert run_toys() == [True, False]
    assert "| small | 1.23 |\n\nNot run on this commit: `toy/large`.\n<!-- end -->\nAfter" in page_now()
    (tmp_path / "large").unlink()
    assert run_toys() == [True]
    assert (tmp_path / "runs").read_text().split() == ["small", "large", "large"]
    assert "| size | fit s |\n|---|---|\n| small | 1.23 |\n| large | 1.23 |\n<!-- end -->" in page_now()


def test_figures_outlive_a_change_of_docs_but_not_of_code_or_machine(commit, tmp_path, monkeypatch):
    run_toys()
    commit("docs/page", "")
    assert "1.23" in page_now()
    with monkeypatch.context() as other_machine:
        other_machine.setenv("OMP_NUM_THREADS", "77")
        assert "|" not in page_now()
    (tmp_path / "src/code").write_text("changed")
    with pytest.raises(SystemExit, match="Commit or stash"):
        page_now()
    commit("src/code", "changed")
    assert "|" not in page_now()


def test_a_job_brings_the_one_that_it_needs():
    assert [job.name for job in chosen(JOBS, ["faithfulness", "server"])] == ["retail-fit", "faithfulness", "server"]
    assert [job.name for job in chosen(JOBS, ["peers"])] == ["peers/rectools", "peers/recbole"]


def test_every_mark_of_the_pages_can_be_filled(tmp_path):
    nothing = Results(tmp_path, "abc1234", "abacus", "none")
    marks = "".join(
        f"<!-- figures: {name} -->\n9.99\n<!-- end -->\n" for name in ("logs", "papers", "speed", "against")
    )
    for page in (marks, *(page.read_text("utf-8") for page in PAGES)):
        once = tables.filled(page, JOBS, nothing)
        assert tables.filled(once, JOBS, nothing) == once
    assert "9.99" not in tables.filled(marks, JOBS, nothing)


def test_returning_users_are_measured_as_if_the_strangers_were_not_there(tmp_path):
    log = planted.tables(users=36)["interactions"].select("user", "item", "time")
    is_test = (pl.col("time") == pl.col("time").max().over("user")) | pl.col("user").is_in(["u1", "u2", "u3"])
    (tmp_path / "train").mkdir()
    log.filter(~is_test).write_parquet(tmp_path / "train/interactions.parquet")
    case = {"baseline": "itemknn", "options": {"task": "feed"}}
    figures = []
    for test in (log.filter(is_test), log.filter(is_test, ~pl.col("user").is_in(["u1", "u2", "u3"]))):
        test.write_parquet(tmp_path / "test.parquet")
        figures.append(accuracy.measure(tmp_path, case, "baseline"))
    assert figures[0]["ndcg@10 of returning users"] == pytest.approx(figures[1]["ndcg@10"])
    assert figures[0]["ndcg@10"] != pytest.approx(figures[1]["ndcg@10"])
