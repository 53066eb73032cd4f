"""Changes to known items that leave the models as they are."""

import numpy as np
import polars as pl
import pytest

import hoplight
from hoplight.store import open_store
from hoplight.store.changes import Backlog
from tests import planted

CONDITIONS = ["in_stock=true", "in_stock!=true", "price<20", "supplier=north", "supplier=supplier=west", "genre=g1"]


@pytest.fixture(scope="module")
def fitted():
    tables = planted.tables()
    number = pl.int_range(pl.len())
    supplier = pl.when(number % 2 == 0).then(pl.lit("north")).otherwise(pl.lit("south"))
    tables["items"] = tables["items"].with_columns(price=number + 0.5, in_stock=number % 3 > 0, supplier=supplier)
    return planted.fit("content", tables)


def listed(model, **options):
    return model.recommend(user="u1", k=200, include_seen=True, **options)


def test_revisions_filter_as_a_new_index_does_and_move_no_score(fitted, tmp_path):
    rng = np.random.default_rng(0)
    model = fitted.copy()
    member = model.pipeline.best_member
    indexed = member.data
    for turn in range(6):
        values = {
            "price": rng.uniform(1, 50, 5),
            "in_stock": rng.random(5) < 0.5,
            "supplier": rng.choice(["north", "west"], 5),
            "title": [f"Title {turn}"] * 5,
        }
        chosen = {name: values[name] for name in rng.choice(list(values), 2, replace=False).tolist()}
        model.add_items(pl.DataFrame({"item": [f"i{one}" for one in rng.choice(96, 5, replace=False)], **chosen}))
        rebuilt = model.copy()
        rebuilt.reindex(model.data)
        for condition in CONDITIONS:
            assert set(listed(model, where=condition)["item"]) == set(listed(rebuilt, where=condition)["item"])
        assert len(listed(model, at_most="supplier=2")) == len(listed(rebuilt, at_most="supplier=2"))
        assert listed(model)["item", "title"].sort("item").equals(listed(rebuilt)["item", "title"].sort("item"))
    assert member.data is indexed
    assert listed(model)["item", "score"].equals(listed(fitted)["item", "score"])
    model.save(tmp_path)
    for options in ({"where": "in_stock=true"}, {"boost": "price<20:3"}):
        assert listed(hoplight.load(tmp_path), **options).equals(listed(model, **options))


def test_a_whole_row_with_only_a_new_price_is_a_revision_and_a_new_genre_is_not(fitted):
    model = fitted.copy(shares_weights=True)
    row = {"item": ["i1"], "genre": "g0", "year": 1991, "price": 3.0}
    model.add_items(pl.DataFrame(row))
    assert model.pipeline.data is fitted.pipeline.data
    model.add_items(pl.DataFrame(row | {"genre": "g1"}))
    assert listed(model, candidates=["i1"])["score"][0] > listed(fitted, candidates=["i1"])["score"][0]
    assert model.pipeline.data.table("items").filter(item="i1")["price"][0] == 3


def test_an_update_takes_revisions_into_the_scores(fitted):
    model = fitted.copy()
    model.add_items(pl.DataFrame({"item": ["i1"], "title": planted.WORDS[1]}))
    news = hoplight.Dataset(pl.DataFrame({"user": ["u9"], "item": "i7", "time": 1_800_000_000}))
    before, after = (listed(hoplight.update(one, news, quiet=True), candidates=["i1"]) for one in (fitted, model))
    assert after["score"][0] > before["score"][0]


def test_stored_changes_give_one_model_whether_taken_singly_or_together(fitted, tmp_path):
    rows = [
        {"item": "i1", "price": 99},
        {"item": "new", "title": planted.WORDS[0], "genre": "g1"},
        {"item": "i2", "title": planted.WORDS[1]},
        {"item": "new", "title": planted.WORDS[1]},
        {"item": "newer", "genre": "g1"},
    ]
    singly, together = fitted.copy(), fitted.copy()
    with open_store(tmp_path / "events.sqlite", create=True) as store:
        for row in rows:
            store.change({"tables": {"items": [row]}, "time": 2**61, "keeps_index": True})
            Backlog.read(store, singly).apply_to(singly)
        Backlog.read(store, together).apply_to(together)
    assert listed(singly).equals(listed(together))
    assert listed(together, candidates=["i2"])["title"][0] == planted.WORDS[1]
