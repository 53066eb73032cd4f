import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks import page, results
from benchmarks.__main__ import PAGES, chosen, free_ones_first, run_missing
from benchmarks.jobs import JOBS
from benchmarks.results import Job, Results

# It notes each run, and fails while a file of its name exists.
JOB = """
import json, pathlib, sys
with open("runs", "a") as runs:
    print(sys.argv[1], file=runs)
assert not pathlib.Path(sys.argv[1]).exists()
print(json.dumps({"log": sys.argv[1], "table_cpu_s": 1.23456}))
"""
OURS = Job("reading/ours", "benchmarks.job ours")
PEERS = Job("reading/peers", "benchmarks.job peers", runs_package=False)
TOYS = [OURS, PEERS]
NOTHING = Results("tree", "abc1234", "abacus")


@pytest.fixture
def commit(tmp_path, monkeypatch):
    """Writes and commits a file, in a repository of its own."""
    monkeypatch.setattr(results, "ROOT", tmp_path)
    monkeypatch.setattr(results, "CACHE", tmp_path / "cache")
    subprocess.run(["git", "init", "-q", tmp_path], check=True)

    def commit(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        results.git("add", name)
        results.git("-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-m", name)

    commit("src/code", "")
    commit("benchmarks/__init__.py", "")
    commit("benchmarks/helper.py", "")
    commit("benchmarks/job.py", f"from benchmarks import helper\n{JOB}")
    return commit


def run_toys():
    return [has_finished for _, has_finished in run_missing(TOYS, Results.current(), None)]


def finished():
    return [job for job in TOYS if Results.current().of(job)]


def table(name, records):
    text = page.filled(f"<!-- figures: {name} -->\n| stale | 9.99 |\n<!-- end -->", records, NOTHING)
    return text.splitlines()[1:-1]


def test_a_run_resumes_after_a_failure(commit, tmp_path):
    (tmp_path / "peers").touch()
    assert run_toys() == [True, False]
    assert table("reading", {job.name: Results.current().of(job) for job in TOYS}) == [
        "| Log | Table CPU s |",
        "|---|---|",
        "| ours | 1.23 |",
        "",
        "Not run on this commit: 1 job of this table.",
    ]
    (tmp_path / "peers").unlink()
    assert run_toys() == [True]
    assert (tmp_path / "runs").read_text().split() == ["ours", "peers", "peers"]


def test_two_runs_at_once_do_each_job_once(commit, tmp_path):
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda _: run_toys(), range(2)))
    assert sorted((tmp_path / "runs").read_text().split()) == ["ours", "peers"]
    assert finished() == TOYS


def test_a_job_that_runs_elsewhere_gives_way_with_those_that_need_it(commit):
    later = Job("later", "benchmarks.job later", (OURS,))
    current = Results.current()
    with current.lock(OURS):
        assert list(free_ones_first([OURS, later, PEERS], current)) == [PEERS, OURS, later]


def test_figures_last_until_what_they_depend_on_changes(commit, tmp_path, monkeypatch):
    run_toys()
    commit("docs/page", "")
    commit("benchmarks/page.py", "")
    assert finished() == TOYS
    with monkeypatch.context() as other_machine:
        other_machine.setattr(results, "describe_machine", lambda: "abacus")
        assert finished() == []
    (tmp_path / "src/code").write_text("changed")
    with pytest.raises(SystemExit, match="Commit or stash"):
        finished()
    commit("src/code", "changed")
    assert finished() == [PEERS]
    commit("benchmarks/helper.py", "changed = True")
    assert finished() == []


def test_a_change_to_the_server_outdates_only_the_jobs_that_start_one(commit):
    jobs = [OURS, Job("soak", "benchmarks.job soak", serves=True)]
    before = [Results.current().folder(job) for job in jobs]
    commit("src/hoplight/server/run.py", "")
    assert [Results.current().folder(job) in before for job in jobs] == [True, False]


def test_no_job_depends_on_how_tables_are_drawn():
    drawing = {path.read_text("utf-8") for path in (results.ROOT / "benchmarks/page").glob("*.py")}
    assert not any(drawing & set(results.code_behind(job.command)) for job in JOBS)


def test_a_job_brings_those_that_it_needs_and_an_optional_one_must_be_named():
    def names(*patterns):
        return [job.name for job in chosen(JOBS, patterns)]

    assert names("reasons", "server") == [
        "fit/online-retail/auto",
        "reasons",
        "version-0.1",
        "server/one",
        "server/two",
    ]
    assert "test/diginetica/preset" not in names() + names("test/diginetica")
    assert names("test/diginetica/preset") == ["fit/diginetica/preset", "test/diginetica/preset"]


def test_every_mark_of_the_pages_can_be_filled():
    records = dict.fromkeys(job.name for job in JOBS)
    for path in PAGES:
        once = page.filled(path.read_text("utf-8"), records, NOTHING)
        assert page.filled(once, records, NOTHING) == once


def test_a_row_has_the_peers_best_model_and_its_best_figure_in_bold():
    def measured(*figures):
        return {"rows": [{"questions": "returning", "model": name, "recall@10": value} for name, value in figures]}

    records = dict.fromkeys(job.name for job in JOBS) | {
        "test/tafeng/repeat": measured(("", 0.15)),
        "test/tafeng/auto": measured(("", 0.14)),
        "fit/tafeng/auto": {"cpu_s": 41.2, "peak_gb": 1.26},
        "rectools/tafeng": measured(("popular", 0.05), ("EASE", 0.2), ("ALS", 0.1)),
    }
    figures = "0.150 `repeat` | **0.200** EASE | 0.153 |  | 0.140 | 41 s, 1.3 GB"
    assert f"| Ta-Feng | Each user's last basket | Recall@10 | {figures} |" in table("logs", records)
