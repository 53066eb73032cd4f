import threading
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

import hoplight
from hoplight.cli import main
from hoplight.cli.update import update
from hoplight.console import Reporter
from hoplight.store import Event, default_place, open_store
from tests.store.shop import fit_shop, liked, shop_data, wait_for

NOW = 1_800_000_000_000_000


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit_shop().save("model")
    return tmp_path / "model"


def record(folder, *events):
    with open_store(default_place(folder), create=True) as store:
        store.append(events)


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


def test_the_command_finds_the_store_and_leaves_its_events_when_given_files(folder, capsys):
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
        unreadable = {"mentions": [{"item": "b", "entity": "e", "start": "first", "end": 2}]}
        for item, tables in (("a", {}), ("b", unreadable), ("c", {})):
            store.change({"tables": {"items": [{"item": item, "title": item.upper()}], **tables}})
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


def titles(folder):
    return dict(hoplight.load(folder).data.catalogue.table.select("item", "title").rows())


def test_a_flat_export_names_new_items_and_renames_none(folder):
    rows = {"user": "u", "item": ["tea-1", "fresh"], "description": ["damages", "Fresh tea"], "quantity": [-19, 1]}
    pl.DataFrame(rows).write_csv("day.csv")
    assert main(["update", "model", "day.csv"]) == 0
    assert (titles(folder)["tea-1"], titles(folder)["fresh"]) == ("Tea 1", "Fresh tea")


def test_a_file_that_looks_numeric_keeps_the_spelling_of_a_text_attribute(folder):
    news = pl.DataFrame({"user": ["u"], "item": "v"})
    data = hoplight.Dataset(news, items=pl.DataFrame({"item": ["v"], "maker": "3.10"}))
    model = hoplight.update(hoplight.load(folder), data, quiet=True)
    assert model.recommend(history=[], where="maker=3.10")["item"].to_list() == ["v"]


def test_a_file_from_before_a_change_does_not_undo_it(folder):
    pl.DataFrame({"item": ["tea-1", "tea-2"], "title": "From the file"}).write_csv("items.csv")
    with open_store(default_place(folder), create=True) as store:
        store.change({"tables": {"items": [{"item": "tea-1", "title": "From the store"}]}})
    assert main(["update", "model"]) == 0
    assert main(["update", "model", "--items", "items.csv"]) == 0
    assert (titles(folder)["tea-1"], titles(folder)["tea-2"]) == ("From the store", "From the file")


def test_deleted_users_and_hidden_items_stay_out_of_commands_and_refits(folder, capsys):
    model = hoplight.load(folder)
    model.hide_items(["tea-6"])
    model.save(folder)
    with open_store(default_place(folder), create=True) as store:
        store.delete("tea-fan-0")
        store.change({"hide": ["tea-5"]})
    for _ in range(2):
        assert main(["export", "model", "--out", "lists", "-k", "30"]) == 0
        lists = pl.read_parquet("lists/top_k.parquet")
        assert not {"tea-5", "tea-6", "tea-fan-0"} & {*lists["item"], *lists["user"]}
        capsys.readouterr()
        assert main(["recommend", "model", "--user", "tea-fan-0"]) == 0
        assert "fallback" in capsys.readouterr().out
        hoplight.fit(shop_data(), "itemknn", out=folder, quiet=True)
    assert liked(hoplight.load(folder, store="none"), "tea-fan-0") == []


def test_python_finds_the_store_that_the_environment_names(folder, monkeypatch):
    with open_store("elsewhere.sqlite", create=True) as store:
        store.delete("tea-fan-0")
        store.change({"hide": ["tea-5"]})
    monkeypatch.setenv("HOPLIGHT_STORE", "elsewhere.sqlite")
    assert "tea-5" in hoplight.load(folder, store="none").recommend(history=["tea-0"], k=30)["item"]
    assert "tea-5" not in hoplight.load(folder).recommend(history=["tea-0"], k=30)["item"]
    assert liked(hoplight.fit(shop_data(), "popular", out=folder, quiet=True), "tea-fan-0") == []


def test_a_refit_waits_for_an_update_that_began_before_it(folder, monkeypatch):
    pl.DataFrame({"user": ["u"], "item": "jam-1", "time": "2025-01-01"}).write_csv("new.csv")
    has_begun, may_end, learn = threading.Event(), threading.Event(), hoplight.Recommender.learn

    def slowly(*arguments):
        has_begun.set()
        may_end.wait(60)
        return learn(*arguments)

    # Reading captured output while another thread writes can lose a line.
    said = []
    monkeypatch.setattr(Reporter, "say", lambda self, text: said.append(text))
    monkeypatch.setattr(hoplight.Recommender, "learn", slowly)
    with ThreadPoolExecutor(2) as pool:
        updating = pool.submit(update, folder, "new.csv", quiet=True)
        has_begun.wait(60)
        fitting = pool.submit(hoplight.fit, shop_data(), "popular", out=folder)
        wait_for(lambda: any("Waiting for another fit or update" in line for line in said))
        may_end.set()
        updating.result()
        fitting.result()
    assert hoplight.load(folder).settings.name == "popular"


def test_changes_to_a_model_that_was_replaced_are_not_saved_over_it(folder):
    old = hoplight.load(folder)
    updated = hoplight.update(old, forget="tea-fan-0", quiet=True)
    hoplight.fit(shop_data(), "popular", out=folder, quiet=True)
    with pytest.raises(hoplight.HoplightError, match="saving would undo that"):
        updated.save(folder)
    assert hoplight.load(folder).settings.name == "popular"
    old.save(folder)
    assert hoplight.load(folder).settings.name == "content"


def test_an_order_that_a_later_export_marks_as_cancelled_is_taken_back(folder, capsys):
    lines = {"user": "buyer", "order_id": ["A", "A", "B", "C"], "item": ["oil-1", "oil-2", "oil-1", "jam-1"]}
    orders = pl.DataFrame(lines | {"time": ["2025-01-01", "2025-01-01", "2025-01-02", "2025-01-03"]})
    orders.with_columns(order_status=pl.lit("completed")).write_csv("monday.csv")
    statuses = pl.Series(["cancelled", "cancelled", "completed", "completed"])
    orders.with_columns(order_status=statuses).write_csv("tuesday.csv")
    for day in ("monday.csv", "tuesday.csv", "tuesday.csv"):
        assert main(["update", "model", day]) == 0
    assert capsys.readouterr().err.count("Took back 2 events") == 1
    model = hoplight.load(folder)
    assert liked(model, "buyer") == ["oil-1", "jam-1"]
    assert len(model.data.events) == 97 + 2


def test_new_pairs_are_learned_without_any_new_event():
    def data(*pairs):
        likes = pl.DataFrame({"user": [item // 2 for item in range(12)], "item": range(12)})
        return hoplight.Dataset(likes, pairs=pl.DataFrame(pairs, ["item", "related"], orient="row"))

    model = hoplight.fit(data((0, 1), (2, 3)), hoplight.MultiSage(dim=4, epochs=1), quiet=True)
    before, after = (hoplight.update(model, data((4, 7), (5, 9)), seed=seed).item_vectors() for seed in (0, 1))
    assert not before.equals(after), "only training draws on the seed"
