from pathlib import Path

import polars as pl
import pytest

import hoplight
from hoplight.cli import main
from hoplight.demo.template import choose_folder, write_template
from hoplight.demo.viewers import films_csv, simulate


def test_the_demo_explains_and_leaves_a_template_that_works(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("hoplight.demo.template.simulate", lambda: simulate(60))
    assert main(["demo"]) == 0
    said = capsys.readouterr()
    assert "The viewers are simulated." in said.out
    assert "-starring-> Tom Hanks <-starring- " in said.out
    assert all(baseline in said.err for baseline in ("popular", "itemknn", "ease", "content"))
    assert len(hoplight.Dataset.read("hoplight-demo/data").catalogue) == 297
    feed = hoplight.load("hoplight-demo/model").recommend(user="simulated-1")
    assert len(feed) == 10
    assert not feed["source"][0].startswith("fallback")
    assert choose_folder(None) == Path("hoplight-demo")


def test_viewers_are_the_same_each_time_and_watch_listed_films_once():
    rows = simulate(20)
    assert rows.equals(simulate(20))
    assert set(rows["item"]) <= set(pl.read_csv(films_csv())["item"])
    assert rows.n_unique(["user", "item"]) == len(rows)
    assert set(rows["user"]) == {f"simulated-{number}" for number in range(1, 21)}


@pytest.mark.parametrize("own", ["data/items.csv", "data/graph.csv", "model/manifest.json"])
def test_a_template_that_the_user_changed_is_left_alone(tmp_path, monkeypatch, capsys, own):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("hoplight.demo.template.simulate", lambda: simulate(2))
    write_template(Path("hoplight-demo"))
    file = Path("hoplight-demo", own)
    file.parent.mkdir(exist_ok=True)
    file.write_text("mine")
    assert choose_folder(None) == Path("hoplight-demo-2")
    assert main(["demo", "--out", "hoplight-demo"]) == 2
    assert "left alone" in capsys.readouterr().err
    assert file.read_text() == "mine"


def test_a_folder_or_file_of_the_users_is_refused(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for place in (tmp_path, tmp_path / "notes.txt"):
        with pytest.raises(hoplight.HoplightError, match="left alone"):
            choose_folder(place)
