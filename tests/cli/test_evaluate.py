import json
import shlex

import pytest

import hoplight
from hoplight.cli import main
from tests.evaluation import shop


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shop.log().drop("own").write_csv("log.csv")
    return lambda line: (main(shlex.split(line)), *capsys.readouterr())


def test_the_terminal_the_files_and_python_agree(run, tmp_path):
    code, out, _ = run("evaluate log.csv --model ease --split time -k 5 --report r.html --report r.json")
    expected = hoplight.evaluate(hoplight.Dataset("log.csv"), "ease", split="time", k=5, quiet=True)
    assert code == 0
    assert expected.verdicts[0] in out
    assert expected.verdicts[0] in (tmp_path / "r.html").read_text("utf-8")
    assert json.loads((tmp_path / "r.json").read_text())["metrics"] == expected.metrics.to_dicts()


def test_tuned_settings_reach_fit_and_evaluate(run):
    tuning = "tune log.csv --model itemknn --set decay=1 --set popularity=0 --trials 3"
    assert run(tuning)[0] == 0
    assert "The best of 6 trials" in run(tuning)[2]
    assert run("fit log.csv --settings itemknn.toml --out model --quiet")[0] == 0
    code, out, err = run("evaluate log.csv --settings itemknn.toml --no-baselines --json --quiet")
    assert (code, err) == (0, "")
    assert json.loads(out)["settings"] == {
        "itemknn.toml": {"model": "itemknn", **hoplight.load("model").settings.model_dump()}
    }


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("evaluate log.csv --report r.pdf", "a .html or .json file"),
        ("evaluate log.csv --report no/r.html", "there is no folder no"),
        ("tune log.csv --model ease --trials 1 --out log.csv", "a .toml file"),
    ],
)
def test_a_bad_destination_is_refused_before_any_work(run, line, message):
    code, out, err = run(line)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert message in err
