from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

import hoplight
from hoplight.cli import main
from hoplight.cli.updating import update
from hoplight.store import Event, default_place, open_store
from tests.store.shop import fit_shop, liked

NOW = 1_800_000_000_000_000


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit_shop().save("model")
    return tmp_path / "model"


def record(folder, *events):
    with open_store(default_place(folder), create=True) as store:
        store.append([(None, event) for event in events])


def test_a_network_learns_a_store_once_and_the_original_stays(folder):
    model = fit_shop(hoplight.RippleNet(dim=8, epochs=2))
    before = model.recommend(user="tea-fan-0")
    record(
        folder,
        Event("oil-2", NOW + 1, "newcomer"),
        Event("unlisted", NOW, "newcomer"),
        Event("jam-1", NOW + 2, "newcomer", label=False),
        Event("tea-1", NOW, session="anonymous"),
    )
    updated = hoplight.update(model, store=default_place(folder), quiet=True)
    assert liked(updated, "newcomer") == ["unlisted", "oil-2"]
    assert len(updated.data.events) == 97 + 4
    assert "jam-1" not in updated.recommend(user="newcomer", k=30)["item"]
    assert model.recommend(user="tea-fan-0").equals(before)
    again = hoplight.update(updated, store=default_place(folder), quiet=True)
    assert again.recommend(user="newcomer").equals(updated.recommend(user="newcomer"))


def test_the_command_finds_the_store_and_takes_only_its_deletions_with_files(folder, capsys):
    record(folder, Event("oil-2", NOW, "live", weight=2), Event("oil-3", NOW, "live", weight=-1))
    with open_store(default_place(folder)) as store:
        store.delete("tea-fan-0")
    pl.DataFrame({"user": ["filed", "tea-fan-0"], "item": "jam-1", "time": "2025-01-01"}).write_csv("new.csv")
    assert main(["update", "model", "new.csv"]) == 0
    assert "Dropped 4 events of deleted users.\nLearning 1 events, 1 new users" in capsys.readouterr().err
    model = hoplight.load(folder)
    assert (liked(model, "filed"), liked(model, "tea-fan-0"), "live" in model.data.users.ids) == (["jam-1"], [], False)
    assert main(["update", "model"]) == 0
    assert liked(hoplight.load(folder), "live") == ["oil-2"]


def test_items_alone_or_forgetting_alone_make_an_update(folder):
    pl.DataFrame({"item": ["new"], "aisle": "odd"}).write_csv("items.csv")
    assert main(["update", "model", "--items", "items.csv"]) == 0
    assert main(["update", "model", "--forget", "tea-fan-0", "tea-fan-1"]) == 0
    model = hoplight.load(folder)
    assert "new" in model.recommend(item="sum", where="aisle=odd")["item"]
    assert len(model.data.events) == 97 - 8


def test_a_stored_change_that_no_longer_fits_is_left_out_alone(folder, capsys):
    with open_store(default_place(folder), create=True) as store:
        for item, fields in (("a", {"title": "A"}), ("b", {"aisle": [0.5, 0.25]}), ("c", {"title": "C"})):
            store.change({"tables": {"items": [{"item": item, **fields}]}})
    assert main(["update", "model", str(default_place(folder))]) == 0
    assert "Left out a stored change" in capsys.readouterr().err
    assert hoplight.load(folder).data.catalogue.items.ids[26:].to_list() == ["a", "c"]


def test_two_updates_at_once_both_count(folder):
    for user in "ab":
        pl.DataFrame({"user": [user], "item": "jam-1", "time": "2025-01-01"}).write_csv(f"{user}.csv")
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda user: update(folder, f"{user}.csv", quiet=True), "ab"))
    assert {"a", "b"} <= set(hoplight.load(folder).data.users.ids)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["model"], "Give new data, or --store"), (["model", "--store", "typo"], "no event store"), (["x"], "no model")],
)
def test_an_update_with_nothing_to_go_on_changes_nothing(folder, capsys, arguments, message):
    before = (folder / "manifest.json").read_text()
    assert main(["update", *arguments]) == 2
    assert message in capsys.readouterr().err
    assert (folder / "manifest.json").read_text() == before
    assert [entry.name for entry in folder.parent.iterdir()] == ["model"]
