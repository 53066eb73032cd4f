from pathlib import Path

import polars as pl
import pytest

import hoplight
from hoplight.cli import main
from hoplight.demo import shoppers
from hoplight.demo.template import choose_folder, write_template
from hoplight.demo.viewers import films_csv, simulate


def test_the_demo_explains_and_leaves_a_template_that_works(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("hoplight.demo.template.simulate", lambda: simulate(60))
    assert main(["demo"]) == 0
    said = capsys.readouterr()
    assert "The viewers are simulated." in said.out
    assert said.err == ""
    assert "epoch" not in said.out
    assert all(f"{baseline} 0." in said.out for baseline in ("popular", "itemknn", "ease", "content"))
    for reason in ("Starring Tom Hanks, like ", "You bought this ", "Often bought with Tortillas", "Popular in France"):
        assert reason in said.out
    assert "Supplier" not in said.out
    assert hoplight.load("hoplight-demo/shop/model").data.events.policy.allows_repeats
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


def test_shoppers_are_the_same_each_time_and_buy_only_what_they_put_in_the_cart():
    rows = shoppers.simulate(30)
    assert rows.equals(shoppers.simulate(30))
    assert set(rows["item"]) <= set(shoppers.products()["item"])
    assert set(rows["event"]) == {"view", "add_to_cart", "purchase", "refund"}
    assert rows.filter(event="purchase").join(rows.filter(event="add_to_cart"), ["session", "item"], "anti").is_empty()


@pytest.mark.parametrize("changed", ["data/items.csv", "data/graph.csv", "model/manifest.json", "shop/data/items.csv"])
def test_a_template_that_the_user_changed_is_left_alone(tmp_path, monkeypatch, capsys, changed):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("hoplight.demo.template.simulate", lambda: simulate(2))
    write_template(Path("hoplight-demo"))
    file = Path("hoplight-demo", changed)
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
