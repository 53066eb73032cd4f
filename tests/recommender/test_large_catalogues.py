"""Catalogues large enough to be rounded to bytes, screened, and indexed."""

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
from hoplight.nn.contenders import contenders
from hoplight.nn.grades import SLACK, Grader, can_grade
from hoplight.nn.item_index import ItemIndex
from hoplight.nn.item_table import ItemTable
from tests import planted

ITEMS, TOPICS = 21_000, 70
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


@pytest.mark.parametrize("count", [2, 9])
@pytest.mark.parametrize("step", [1, 2, 500])
def test_every_route_through_a_table_gives_the_same_scores(count, step):
    torch.manual_seed(0)
    vectors, offsets, queries = torch.randn(40_000, 64) / 4, torch.randn(40_000), torch.randn(count, 64) / 4
    everything = np.arange(40_000)[None]
    table, wanted = ItemTable(vectors, offsets, everything), everything if step == 1 else everything[:, ::step]
    scores = table.scores(queries, wanted)
    torch.testing.assert_close(scores, table.scores(queries, wanted.repeat(count, 0)), rtol=1e-5, atol=1e-5)
    torch.testing.assert_close(scores, (queries @ vectors.T + offsets)[:, ::step], rtol=0, atol=0.02)
    if table.can_find_contenders(wanted, 10):
        best = wanted[0, scores.topk(13).indices.numpy()]
        listed = table.contenders(queries, wanted, Ragged.from_rectangle(best[:, :3]), 10)
        assert np.isin(listed[listed != -1], wanted).all()
        assert Ragged.from_rectangle(listed).holds(best).tolist() == [[False] * 3 + [True] * 10] * count


@pytest.mark.parametrize("seed", range(20))
def test_contenders_hold_all_that_is_within_the_slack_of_the_best(seed):
    rng = np.random.default_rng(seed)
    width, k = rng.integers(1, 1500), int(rng.integers(1, 30))
    grades = rng.integers(rng.choice([2, 200, 256]), size=(4, width)).astype(np.uint8)
    excluded = rng.integers(width, size=(4, 6))
    listed, is_unclear = contenders(grades.copy(), Ragged.from_rectangle(excluded), k)
    for row, items, barred in zip(grades[~is_unclear], listed[~is_unclear], excluded[~is_unclear], strict=True):
        floor = np.sort(np.delete(row, barred))[-k] - SLACK
        assert set(items) >= set(np.flatnonzero(row >= floor)) - set(barred)
        assert set(items).isdisjoint(barred)


@pytest.mark.skipif(not can_grade(), reason="This processor has no product of bytes.")
@pytest.mark.parametrize("dim", [1, 2, 31, 128, 1024])
def test_no_sum_of_bytes_overflows(dim):
    rng = np.random.default_rng(0)
    some = np.vstack([rng.standard_normal((30, dim)), np.ones(dim), np.eye(3, dim), np.eye(1, dim) + np.eye(1, dim, 1)])
    vectors = np.vstack([some, -some], dtype=np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
    grading = Grader(vectors).for_queries(vectors, np.zeros(70, np.float32), np.arange(1, 70))
    grades = grading.of(np.arange(70))
    assert not grades[:, [0, *range(70, 96)]].any()
    cosines = (vectors @ vectors[1:].T).clip(0)
    best = np.median(grades[cosines.max(axis=1) > 0.999, 1:70].max(axis=1))
    assert best > 60
    # Equal numbers are all rounded the same way, which is far coarser than for learned vectors.
    assert np.abs(grades[:, 1:70] - best * cosines).max() < 0.2 * best


@pytest.mark.parametrize("oddity", ["none", "ties", "outlying offset", "mostly untrained", "uneven queries", "opposed"])
def test_a_tables_contenders_hold_the_exact_best(oddity):
    torch.manual_seed(0)
    vectors, offsets, queries = torch.randn(32_003, 64) / 8, torch.randn(32_003) / 2, torch.randn(400, 64)
    if oddity == "ties":
        vectors, offsets = vectors[:7].repeat(4572, 1)[:32_003], offsets * 0
    if oddity == "outlying offset":
        offsets[5] = 1000
    if oddity == "mostly untrained":
        offsets[10_000:] = -100
    if oddity == "uneven queries":
        queries *= torch.logspace(-4, 1, 400)[:, None]
    if oddity == "opposed":
        vectors, queries = vectors.abs(), -queries.abs()
    everything = np.arange(32_003)[None]
    table = ItemTable(vectors, offsets, everything)
    if not table.can_find_contenders(everything, 10):
        pytest.skip("This processor has no product of bytes.")
    scores = table.scores(queries, everything)
    listed = torch.from_numpy(table.contenders(queries, everything, Ragged.empty(400), 10))
    found = scores.gather(1, listed.clamp(min=0)).masked_fill(listed < 0, -torch.inf)
    torch.testing.assert_close(found.topk(10).values, scores.topk(10).values)


@pytest.mark.parametrize("dim", [31, 64])
def test_the_index_finds_the_best_items_whatever_their_offsets(dim):
    rng = np.random.default_rng(0)
    vectors, queries = (rng.standard_normal((count, dim), np.float32) / dim**0.25 for count in (30_000, 40))
    offsets = np.where(rng.random(30_000) < 0.2, -100, rng.exponential(0.5, 30_000)).astype(np.float32)
    best = np.argsort(-(queries @ vectors.T + offsets))[:, :10]
    found = ItemIndex(vectors, offsets).nearest(queries, 200)
    assert np.mean([np.isin(own, near) for own, near in zip(best, found, strict=True)]) > 0.97


def test_a_screened_batch_gives_the_lists_of_single_queries(folder):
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
