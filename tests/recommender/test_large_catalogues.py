"""Catalogues large enough to be rounded to bytes, searched by bounds, and indexed."""

import functools
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch

import hoplight
from hoplight.cli import main
from hoplight.data.ragged import Ragged
from hoplight.nn.bounds import Bounds, add_stage, round_queries
from hoplight.nn.byte_products import TILE, can_multiply_bytes
from hoplight.nn.byte_table import ByteTable
from hoplight.nn.item_index import ItemIndex
from hoplight.nn.item_table import ItemTable
from hoplight.nn.top_k import select
from tests import planted

ITEMS, TOPICS = 21_000, 70
SEARCHES = pytest.mark.skipif(not can_multiply_bytes(), reason="This processor has no product of bytes.")
SETTINGS = {
    "srgnn": hoplight.SRGNN(dim=96, epochs=1, negatives=64),
    "multisage": hoplight.MultiSage(dim=96, epochs=1, contexts=("topic",), neighbours=2, walks=4, popularity=0.02),
}


@functools.cache
def fitted(name):
    rng, numbers = np.random.default_rng(0), np.arange(ITEMS)
    users = numbers // 3
    log = pl.DataFrame(
        {"user": users, "session": users, "item": rng.integers(300, size=ITEMS) * TOPICS + users % TOPICS}
    )
    items = pl.DataFrame({"item": numbers, "topic": [f"t{item % TOPICS}" for item in numbers]})
    items = items.with_columns(
        title=pl.Series([f"a{first} b{second}" for first, second in rng.integers(99, size=(ITEMS, 2))])
    )
    return hoplight.fit(hoplight.Dataset(log, items=items), SETTINGS[name], quiet=True)


@pytest.fixture(params=SETTINGS)
def folder(request, tmp_path):
    fitted(request.param).save(tmp_path / "model")
    return tmp_path / "model"


def questions(model, count):
    liked = model.data.catalogue.items.decode(model.data.events.histories.values[: 2 * count]).to_list()
    return [{"session": [item]} for item in liked[:count]] + [{"history": [item]} for item in liked[count:]]


@pytest.mark.parametrize("as_values", [np.asarray, torch.from_numpy])
@pytest.mark.parametrize("count", [2, 9])
@pytest.mark.parametrize("step", [1, 2, 500])
def test_every_route_through_a_table_gives_the_same_scores(count, step, as_values):
    rng = np.random.default_rng(0)
    vectors, queries = (rng.standard_normal((rows, 64), np.float32) / 4 for rows in (32_000, count))
    offsets, everything = rng.standard_normal(32_000, np.float32), np.arange(32_000)[None]
    table = ItemTable(as_values(vectors), as_values(offsets), everything)
    wanted = everything if step == 1 else everything[:, ::step]
    scores = table.scores(as_values(queries), wanted)
    np.testing.assert_allclose(scores, table.scores(as_values(queries), wanted.repeat(count, 0)), rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(scores, (queries @ vectors.T + offsets)[:, ::step], rtol=0, atol=0.02)


@SEARCHES
@pytest.mark.parametrize("dim", [1, 2, 62, 63, 128, 256])
def test_no_score_is_above_its_bound_and_the_last_bound_is_close(dim):
    rng = np.random.default_rng(0)
    some = np.vstack([rng.standard_normal((300, dim)), np.ones(dim), np.eye(3, dim)])
    vectors = np.vstack([some, -some], dtype=np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
    table, offsets = ByteTable.of(vectors), np.where(rng.random(len(vectors)) < 0.3, 0.5, 0).astype(np.float32)
    bounds, scores = Bounds.of(table, offsets), vectors @ table.vectors().T + offsets
    numbers, units, margins = round_queries(bounds, vectors)
    sums = np.empty((len(vectors), bounds.tiles.shape[1] * TILE), np.int16)
    for stage in range(margins.shape[1]):
        add_stage(bounds, stage, numbers, np.arange(len(vectors)), sums, np.empty_like(sums))
        highest = (sums[:, : len(vectors)] + margins[:, stage, None]) * units[:, None] + bounds.base
        assert (highest >= scores).all()
    assert (highest - scores).max() < 0.12


ODDITIES = ["none", "ties", "outlying offset", "mostly untrained", "uneven queries", "opposed", "the best are barred"]


@SEARCHES
@pytest.mark.parametrize("oddity", ODDITIES)
def test_a_search_finds_what_a_scan_would(oddity):
    rng, count = np.random.default_rng(0), 25_003
    vectors = rng.standard_normal((count, 80), np.float32) * 0.97 ** np.arange(80, dtype=np.float32) / 4
    offsets, queries = rng.standard_normal(count, np.float32) / 2, rng.standard_normal((70, 80), np.float32)
    candidates = everything = np.arange(count)[None]
    if oddity == "ties":
        vectors, offsets = np.resize(vectors[:7], vectors.shape), offsets * 0
    if oddity == "outlying offset":
        offsets[5] = 1000
    if oddity == "mostly untrained":
        offsets[10_000:] = -100
    if oddity == "uneven queries":
        queries *= np.append(0, np.logspace(-4, 1, 69))[:, None]
    if oddity == "opposed":
        vectors, queries = np.abs(vectors), -np.abs(queries)
    if oddity == "the best are barred":
        offsets[:12_000] += 50
        candidates = everything[:, 12_000:]
    table = ItemTable(vectors, offsets, everything)
    scores = table.scores(queries, everything.repeat(70, 0))
    best = np.argsort(-scores)[:, :4]
    # Of the favoured, one is excluded, one loses its place, and one gains a place.
    excluded = Ragged.from_rectangle(best[:, [0, 1, 1]])
    favoured = Ragged.from_rectangle(np.column_stack([best[:, 1:3], scores.argmin(axis=1)]))
    bonuses = np.tile(np.float32([1, -2000, 2000]), 70)
    scores[favoured.rows, favoured.values] += bonuses
    assert table.can_search(candidates, 10)
    found = table.best(queries, candidates, excluded, 10, favoured, bonuses)
    np.testing.assert_equal(found, select(scores[:, candidates[0]], candidates, excluded, count, 10))


@pytest.mark.parametrize("dim", [31, 64])
def test_the_index_finds_the_best_items_whatever_their_offsets(dim):
    rng = np.random.default_rng(0)
    vectors, queries = (rng.standard_normal((count, dim), np.float32) / dim**0.25 for count in (30_000, 40))
    offsets = np.where(rng.random(30_000) < 0.2, -100, rng.exponential(0.5, 30_000)).astype(np.float32)
    best = np.argsort(-(queries @ vectors.T + offsets))[:, :10]
    found = ItemIndex(vectors, offsets).nearest(queries, 200)
    assert np.mean([np.isin(own, near) for own, near in zip(best, found, strict=True)]) > 0.97


def test_a_searched_batch_gives_the_lists_of_single_queries(folder):
    model = hoplight.load(folder)
    asked = questions(model, 250)
    for hidden in ([], model.recommend(**asked[0])["item"][:2]):
        model.hide_items(hidden)
        together = model.recommend(asked)
        assert not together["item"].is_in(list(hidden)).any()
        for row in range(0, len(asked), 25):
            planted.assert_same_lists(model.recommend(**asked[row]), together.filter(query=row))


def test_approximate_lists_are_nearly_the_exact_ones_and_keep_every_filter(folder):
    exact, model = hoplight.load(folder), hoplight.load(folder, approximate=True)
    asked = questions(model, 30)
    for own in (exact, model):
        own.hide_items(str(item) for item in range(0, ITEMS, 7))
    lists = model.recommend(asked, where="topic!=t1")
    both = lists.join(exact.recommend(asked, where="topic!=t1"), on=["query", "item"])
    assert len(lists) == 600
    assert len(both) >= 570
    np.testing.assert_allclose(both["score"], both["score_right"], rtol=1e-4, atol=1e-4)
    numbers = lists["item"].cast(int)
    assert ((numbers % 7 != 0) & (numbers % TOPICS != 1)).all()
    planted.assert_same_lists(model.recommend(**asked[3], where="topic!=t1"), lists.filter(query=3))
    assert model.copy().pipeline.approximate

    nearest = exact.recommend(**asked[0], k=2000)["item"]
    planted.assert_same_lists(*(own.recommend(**asked[0], exclude=nearest) for own in (model, exact)))


def test_approximate_search_names_the_extra_that_it_needs(folder, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "faiss", None)
    asking = ["recommend", str(folder), "--item", questions(hoplight.load(folder), 1)[0]["session"][0]]
    assert main(asking) == 0
    assert main([*asking, "--approximate"]) == 2
    assert "`ann` extra" in capsys.readouterr().err


@pytest.mark.parametrize("spread", [0, 0.1])
def test_the_index_finds_the_best_wide_unit_vectors_under_slight_offsets(spread):
    rng = np.random.default_rng(0)
    vectors, queries = (rng.standard_normal((count, 768), np.float32) / 768**0.5 for count in (5000, 20))
    offsets = (3 + spread * rng.random(5000)).astype(np.float32)
    best = np.argsort(-(queries @ vectors.T + offsets))[:, :10]
    found = ItemIndex(vectors, offsets).nearest(queries, 200)
    assert np.mean([np.isin(top, near) for top, near in zip(best, found, strict=True)]) > 0.97


@planted.brief_ranker()
def test_autos_candidates_come_from_the_index_too(monkeypatch):
    settings = hoplight.Auto(members=[SETTINGS["srgnn"]], pool=10, ranker="always")
    # Every session returns to its first item, so that even one epoch beats `popular`.
    log = fitted("srgnn").data.table("interactions").select("user", "session", "item")
    log = pl.concat([log, log.unique("session", keep="first", maintain_order=True)]).sort("user", maintain_order=True)
    data = hoplight.Dataset(log, items=pl.DataFrame({"item": np.arange(ITEMS)}))
    exact = hoplight.fit(data, settings, task="next", quiet=True)
    assert "srgnn" in exact.pipeline.ensembles[0].members
    model = hoplight.Recommender(replace(exact.pipeline, approximate=True), exact.metadata)
    searches, nearest = [], ItemIndex.nearest
    monkeypatch.setattr(ItemIndex, "nearest", lambda *arguments: searches.append(1) or nearest(*arguments))
    asked = questions(model, 30)
    assert len(model.recommend(asked).join(exact.recommend(asked), on=["query", "item"])) >= 570
    assert searches


def test_a_search_and_an_index_find_an_item_that_was_appended_after_they_were_built():
    pytest.importorskip("faiss")
    vectors = np.random.default_rng(0).standard_normal((32_000, 64), np.float32)
    nothing, no_bonuses = Ragged.empty(1), np.zeros(0, np.float32)
    everything, more = np.arange(32_000)[None], np.arange(32_001)[None]
    table = ItemTable(vectors, np.zeros(32_000, np.float32), everything)
    query = vectors[7:8]
    assert table.best(query, everything, nothing, 1, nothing, no_bonuses)[0].tolist() == [[7]]
    assert 7 in table.index.nearest(query, 10)
    grown = table.followed_by(2 * query, np.zeros(1, np.float32), more)
    assert grown.best(query, more, nothing, 2, nothing, no_bonuses)[0].tolist() == [[32_000, 7]]
    assert {7, 32_000} < set(grown.index.nearest(query, 10)[0])
    assert table.scores(query, everything).shape == (1, 32_000)
