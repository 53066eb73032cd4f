"""What every model must do, whatever it is."""

import json
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import polars as pl
import pytest

from hoplight.data.dataset import Dataset
from hoplight.ensemble.storage import stored
from hoplight.models.base.settings import Settings
from hoplight.recommender.recommender import Recommender
from hoplight.testing import planted
from hoplight.testing.planted import PER_TOPIC, TOPICS, assert_same_lists, item_id, topic_of
from hoplight.workflows.fit import fit
from hoplight.workflows.load import load
from hoplight.workflows.update import update

_ODD_ITEMS = {"i0": "0", "i1": "007", "i2": "7", "i3": str(2**53), "i4": str(2**53 + 1), "i5": "null"}
_USERS = 150


def _users(count: int) -> list[dict[str, Any]]:
    return [{"user": f"u{user}"} for user in range(count)]


def _on_topic(lists: pl.DataFrame) -> float:
    """The share of listed items that have the topic of their query, where query `n` is about topic `n`."""
    return float(np.mean([topic_of(item) == query % TOPICS for query, item in lists.select("query", "item").rows()]))


def _awkward_data() -> Dataset:
    """Awkward ids, a graph with holes, a user who has seen everything, and one who rated an item twice."""
    given = planted.tables(users=60)
    log = given["interactions"].with_columns(pl.col("user").str.slice(1).cast(pl.Int64))
    everything = given["items"].select(user=900, session=pl.lit("all"), item="item", rating=5, time=1_600_000_000)
    extra = [
        (901, "a", "i20", 2, 1_600_000_001),
        (901, "b", "i20", 5, 1_600_000_002),
        (902, "c", "loner", 5, 1_600_000_003),
        (900, "all", "loner", 5, 1_600_000_000),
        (0, "d", None, 5, 1),
    ]
    log = pl.concat([log, everything.cast(log.schema), pl.DataFrame(extra, schema=log.schema, orient="row")])
    links = pl.DataFrame({"item": ["0", "007", "i20", "i21"], "entity": ["NA", "NA", "i20", "i21"]})
    odd_edge = pl.DataFrame({"head": ["NA"], "relation": "maker", "tail": "m"})
    graph = pl.concat([given["graph"].filter(pl.col("head").is_in(["i20", "i21"])), odd_edge])
    log, items = (table.with_columns(pl.col("item").replace(_ODD_ITEMS)) for table in (log, given["items"]))
    return Dataset(log, items=items, graph=graph, links=links)


class ModelContract:
    """Subclass it under a name that starts with `Test`, and set `settings` to small, quick ones.

    Attributes:
        settings: The model to test.
        learns_taste: Whether its lists follow a user's taste, as those of `popular` do not.
        ranks_new_items: Whether it scores an item with no events from what the item is.
        explains: Whether it gives evidence for nearly every item that it lists.
    """

    settings: ClassVar[Settings]
    learns_taste: ClassVar[bool] = True
    ranks_new_items: ClassVar[bool] = False
    explains: ClassVar[bool] = False

    @pytest.fixture(scope="class")
    @classmethod
    def model(cls) -> Recommender:
        return fit(Dataset(**planted.tables(_USERS)), cls.settings, quiet=True)

    @pytest.fixture(scope="class")
    @classmethod
    def awkward(cls) -> Recommender:
        return fit(_awkward_data(), cls.settings, quiet=True)

    def test_learns_a_planted_signal_that_popularity_cannot(self, model: Recommender) -> None:
        share = _on_topic(model.recommend(_users(60), k=3))
        assert share > 0.75 if self.learns_taste else share < 0.3

    def test_answers_a_history_that_it_never_saw(self, model: Recommender) -> None:
        if not self.learns_taste:
            pytest.skip("it does not go by taste")
        histories = [{"history": [item_id(topic, place) for place in (1, 3, 5, 7, 9)]} for topic in range(TOPICS)]
        lists = model.recommend(histories, k=3)
        assert set(lists["source"]) == {self.settings.name}
        assert _on_topic(lists) > 0.6

    def test_ranks_new_and_added_items_from_what_they_are(self, model: Recommender) -> None:
        if not self.ranks_new_items:
            pytest.skip("it needs events")
        model = model.copy()
        added = [f"a{topic}" for topic in range(TOPICS)]
        genres = [f"g{topic}" for topic in range(TOPICS)]
        model.add_items(pl.DataFrame({"item": added, "title": planted.WORDS, "genre": genres}))
        for candidates in ([item_id(topic, PER_TOPIC - 1) for topic in range(TOPICS)], added):
            best = model.recommend(_users(36), k=1, candidates=candidates).select("query", "item")
            assert np.mean([item == candidates[query % TOPICS] for query, item in best.rows()]) > 0.8

    def test_grows_without_forgetting(self, model: Recommender, tmp_path: Path) -> None:
        news = {"user": "newcomer", "session": "n", "item": ["i1", "i3", "i5", "fresh"], "rating": 5, "time": 1.8e9}
        items = pl.DataFrame({"item": ["fresh"], "title": "rocket comet", "genre": "g0", "colour": "red"})
        update(model, Dataset(pl.DataFrame(news), items=items), quiet=True).save(tmp_path)
        after = load(tmp_path)
        after.add_items(pl.DataFrame({"item": ["later"]}))
        everything = after.recommend(user="newcomer", k=1000)
        assert set(everything["source"]) == {self.settings.name}
        assert len(everything) == len(model.data.catalogue) + 2 - 4
        assert everything["score"].is_finite().all()
        assert model.recommend(user="newcomer")["skipped"][0].to_list() == ["newcomer"]
        assert not self.learns_taste or _on_topic(after.recommend(_users(30), k=3, exclude=["fresh", "later"])) > 0.7

    def test_ids_are_opaque_text(self, awkward: Recommender, tmp_path: Path) -> None:
        awkward.save(tmp_path)
        lists = load(tmp_path).recommend(user=0, k=1000, include_seen=True)
        assert set(_ODD_ITEMS.values()) <= {json.loads(line)["item"] for line in lists.write_ndjson().splitlines()}
        assert set(lists["source"]) == {self.settings.name}
        assert awkward.recommend(user=1).equals(awkward.recommend(user="1"))
        assert awkward.recommend(history=[0])["skipped"][0] is None

    def test_the_latest_rating_counts(self, awkward: Recommender) -> None:
        assert awkward.recommend(user=901)["source"][0] == self.settings.name

    def test_items_outside_the_graph_and_items_that_share_an_entity_work(self, awkward: Recommender) -> None:
        assert len(awkward.recommend(user=902)) == 10
        lists = awkward.recommend(user=901, candidates=["loner", "0", "007"])
        assert sorted(lists["item"]) == ["0", "007", "loner"]
        assert lists["score"].is_finite().all()

    def test_someone_who_has_seen_everything_gets_an_empty_list(self, awkward: Recommender) -> None:
        lists = awkward.recommend([{"user": 1}, {"user": 900}, {"user": 2}], explain=True)
        assert lists["query"].to_list() == [0] * 10 + [2] * 10

    def test_a_large_k_gives_every_unseen_item_once(self, model: Recommender) -> None:
        """That holds for the latest items too, which `fit` held out."""
        log = planted.tables(_USERS)["interactions"]
        lists = model.recommend(_users(_USERS), k=10**6)
        for user in (0, 77, _USERS - 1):
            listed = lists.filter(query=user)
            assert sorted(listed["item"]) == sorted(
                {*model.data.catalogue.items.ids} - {*log.filter(user=f"u{user}")["item"]}
            )
            assert listed["rank"].to_list() == list(range(1, len(listed) + 1))
            assert listed["score"].is_sorted(descending=True)

    @pytest.mark.parametrize("user", ["u3", "stranger"])
    def test_filters_apply_before_the_cut(self, model: Recommender, user: str) -> None:
        best = model.recommend(user=user, k=5)
        assert_same_lists(model.recommend(user=user, k=3, exclude=best["item"][:2]), best[2:])
        assert best["source"][0].startswith("fallback:") == (user == "stranger" and self.settings.is_personal)
        filtered = model.recommend(user=user, k=3, where=["genre=g1", "year>=1995"])
        assert [(topic_of(item), int(item[1:]) % PER_TOPIC >= 5) for item in filtered["item"]] == [(1, True)] * 3

    def test_unknown_ids_are_named_and_skipped(self, model: Recommender) -> None:
        partly = model.recommend(history=["i3", "nothing"])
        assert_same_lists(partly, model.recommend(history=["i3"]))
        assert partly["skipped"][0].to_list() == ["nothing"]
        for history in (["nothing"], []):
            lists = model.recommend(history=history)
            assert len(lists) == 10
            assert lists["source"][0].startswith("fallback:") == self.settings.is_personal

    def test_a_query_gets_one_answer_alone_or_in_a_batch(self, model: Recommender) -> None:
        long = [f"i{at % 80}" for at in range(400)]
        queries: list[Any] = [
            {"session": ["i1", "i2"]},
            {"session": long},
            {"user": "u7"},
            {"session": ["i40"]},
            {"item": "i50"},
            {"history": long[:30]},
            {"user": "u8", "history": ["i70"]},
        ]
        together = model.recommend(queries)
        for number, query in enumerate(queries):
            alone = model.recommend(**query)
            assert len(alone) == 10
            assert_same_lists(alone, together.filter(query=number))
        assert together.equals(model.recommend(queries))

    def test_what_was_seen_is_left_out_by_kind_of_query(self, model: Recommender) -> None:
        def lists_it(**query: Any) -> bool:
            return "i3" in model.recommend(**query, k=1000)["item"]

        assert not lists_it(history=["i3"])
        assert not lists_it(item="i3")
        assert lists_it(session=["i3"]) == model.pipeline.repeats_clicks
        assert lists_it(history=["i3"], include_seen=True)
        assert lists_it(item="i3", include_seen=True)
        assert not lists_it(session=["i3"], include_seen=False)

    def test_the_same_seed_gives_the_same_model(self, model: Recommender) -> None:
        again = fit(Dataset(**planted.tables(_USERS)), self.settings, quiet=True)
        first, second = (stored({"main": one.pipeline.ensembles[0]})[1] for one in (model, again))
        assert first.keys() == second.keys()
        assert all(np.array_equal(first[name], second[name]) for name in first)

    def test_answers_alike_once_saved(self, model: Recommender, tmp_path: Path) -> None:
        queries: list[Any] = [{"user": "u1"}, {"session": ["i1", "i2"]}, {"item": "i40"}, {"history": ["i5", "i60"]}]
        model.save(tmp_path)
        assert load(tmp_path).recommend(queries, explain=True).equals(model.recommend(queries, explain=True))

    def test_recommend_and_predict_rank_alike(self, model: Recommender) -> None:
        lists = model.recommend(user="u5", k=1000)
        predictions = model.predict(lists.select(user=pl.lit("u5"), item="item"))["prediction"].to_numpy()
        low, high = (1, 5) if model.pipeline.prediction_task.predicts_ratings else (0, 1)
        assert np.diff(predictions).max() < 1e-4
        assert low <= predictions.min() <= predictions.max() <= high

    def test_predict_keeps_rows_and_marks_unknown_ids(self, model: Recommender) -> None:
        pairs = pl.DataFrame({"note": ["a", "b", "c"], "user": ["u1", "nobody", "u1"], "item": ["i1", "i1", "nothing"]})
        rows = model.predict(pairs)
        assert rows.select(pairs.columns).equals(pairs)
        assert rows["prediction"].is_finite().all()
        assert rows["source"].str.starts_with("fallback:").to_list() == [False, self.settings.is_personal, True]

    def test_reasons_are_true(self, model: Recommender) -> None:
        given = planted.tables(_USERS)
        genres = given["items"].select("item", relation=pl.lit("genre"), tail="genre=" + pl.col("genre"))
        triples = {*given["graph"].rows(), *genres.rows()}
        years = dict(given["items"].select("item", "year").rows())

        def exists(head: str, relation: str, tail: str) -> bool:
            if relation != "year":
                return (head, relation, tail) in triples
            ends = [int(end) for end in tail.removeprefix("year=").split(" to ")]
            return bool(ends[0] <= years[head] <= ends[-1])

        lists = model.recommend(_users(TOPICS), k=5, explain=True)
        assert (lists["reason"] != "").all()
        assert not self.explains or (lists["paths"].list.len() > 0).to_numpy().mean() > 0.9
        for query, item, paths in lists.select("query", "item", "paths").rows():
            liked = set(given["interactions"].filter(pl.col("rating") >= 3, user=f"u{query}")["item"])
            for path in paths:
                assert path["item"] in liked
                assert path["weight"] > 0
                nodes = [path["item"], *(step["node"] for step in path["steps"])]
                assert not path["steps"] or nodes[-1] == item
                for start, step in zip(nodes, path["steps"], strict=False):
                    head, tail = (start, step["node"]) if step["forward"] else (step["node"], start)
                    assert exists(head, step["relation"], tail)

    def test_the_smallest_data_can_be_fitted(self) -> None:
        log = {"user": [*"aab"], "session": [*"112"], "item": [*"xyx"], "rating": [5, 4, 5], "time": [1, 2, 3]}
        items = pl.DataFrame({"item": [*"xyz"], "title": ["red hat", "red cap", None]})
        model = fit(Dataset(pl.DataFrame(log), items=items), self.settings, quiet=True)
        assert sorted(model.recommend(user="b", explain=True)["item"]) == ["y", "z"]
