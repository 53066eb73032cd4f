import functools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import hoplight
from hoplight.data.ragged import Ragged
from hoplight.nn.top_k import select
from hoplight.recommender.calibration import Calibration
from tests import planted

model = functools.cache(lambda: planted.fit("itemknn"))


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.integers(0, 2**32), st.integers(1, 4000), st.integers(1, 40), st.integers(1, 5000), st.booleans())
def test_selection_is_a_filtered_sort(seed, width, k, levels, is_padded):
    rng = np.random.default_rng(seed)
    scores, candidates = rng.integers(levels, size=(3, width)).astype(np.float32), rng.permutation(4000)[None, :width]
    candidates[(rng.random((1, width)) < 0.7) & is_padded] = -1
    excluded = Ragged.from_lengths(np.array([0, 50, 4000]), np.append(rng.integers(4000, size=50), np.arange(4000)))
    items, best = select(scores, candidates, excluded, 4000, k)
    for row in range(3):
        barred = {-1, *excluded[row]}
        allowed = {item: score for item, score in zip(candidates[0], scores[row], strict=True) if item not in barred}
        chosen = items[row][items[row] >= 0]
        assert (
            [allowed[item] for item in chosen]
            == best[row, : len(chosen)].tolist()
            == sorted(allowed.values(), reverse=True)[:k]
        )
    assert np.array_equal(select(scores[:, ::-1], candidates[:, ::-1], excluded, 4000, k)[0], items)


@pytest.mark.parametrize(
    ("where", "count"),
    [
        ("genre=g1", 16),
        ("Genre = G1|g2", 32),
        ("genre!=g1", 80),
        ("year<1992", 12),
        ("year=1990|1991", 12),
        ("maker=m0-0", 6),
        ("genre=none", 0),
    ],
)
def test_conditions(where, count):
    assert len(model().recommend(history=[], k=1000, where=where)) == count


def test_a_cap_keeps_the_best_of_each_value():
    everything, capped = model().recommend(user="u0", k=1000), model().recommend(user="u0", k=12, at_most="genre=2")
    expected = everything.with_columns(topic=pl.col("item").str.slice(1).cast(int) // 16).filter(
        pl.int_range(pl.len()).over("topic") < 2
    )
    assert capped["item"].equals(expected["item"])
    assert len(model().recommend(user="u0", k=50, at_most="genre=1")) == 6


def test_hidden_items_stay_out_of_lists_through_a_save(tmp_path):
    own = planted.fit("itemknn")
    best = own.recommend(user="u0")["item"][0]
    own.hide_items([best])
    own.save(tmp_path)
    loaded = hoplight.load(tmp_path)
    assert best not in loaded.recommend(user="u0", k=1000)["item"]
    loaded.hide_items([best], hidden=False)
    assert loaded.recommend(user="u0")["item"][0] == best


@pytest.mark.parametrize("name", ["itemknn", "rules", "popular", "ease"])
def test_a_plain_list_skips_the_pipeline_and_equals_its_list(name, monkeypatch):
    fitted = planted.fit(name, task="feed")
    fitted.add_items(pl.DataFrame({"item": ["i1", "new"], "title": ["Renamed", "New"]}))
    fitted.amend(masked_users=["u5"])
    plain = [{"user": f"u{user}"} for user in range(6, 20)]
    plain += [{"item": "i1"}, {"session": ["i1", "i2", "i1"]}, {"basket": ["i3", "i4"], "user": None}]
    others = [{"user": "u5"}, {"user": "stranger"}, {"item": "unknown"}, {"session": ["i1", "unknown"]}]
    others += [{"basket": ["i1", None]}, {"session": []}, {"user": "u1", "item": "i1"}]
    requests = [one | {"k": k} for one in plain + others for k in (1, 10, 500)]
    in_full = [fitted.recommend([one], k=k) for one in plain + others for k in (1, 10, 500)]
    answered = []
    monkeypatch.setattr(fitted, "answer", lambda *given, real=fitted.answer: answered.append(given[0]) or real(*given))
    for request, expected in zip(requests, in_full, strict=True):
        assert_frame_equal(fitted.recommend(**request), expected, check_exact=True)
    assert len(answered) == 3 * len(others)
    assert_frame_equal(fitted.recommend(item="new"), fitted.recommend([{"item": "new"}]))
    fitted.hide_items(in_full[0]["item"])
    assert fitted.recommend(**requests[0])["item"][0] != in_full[0]["item"][0]


@pytest.mark.parametrize(("task", "lists_clicks"), [("feed", False), ("next", True)])
def test_auto_lists_what_was_just_clicked_only_if_it_learned_sessions(task, lists_clicks):
    fitted = planted.fit("auto", only=task, members=("itemknn",), ranker="never")
    session = ["i1", "i2", "i3"]

    def listed_clicks(**options):
        return set(fitted.recommend(session=session, k=1000, **options)["item"]) & set(session)

    assert listed_clicks() == (set(session) if lists_clicks else set())
    assert set(session) <= set(model().recommend(session=session, k=1000)["item"])
    assert listed_clicks(include_seen=True) == listed_clicks(only_seen=True) == set(session)


def test_queries_come_as_frames_files_or_mappings(tmp_path):
    rows = [
        {"user": "u1", "history": None, "ratings": None},
        {"user": None, "history": ["i1", "i20"], "ratings": [4.5, 1]},
    ]
    (tmp_path / "queries.csv").write_text("User;History;Ratings\nu1;;\n;i1|i20;4,5|1\n")
    expected = model().recommend(rows)
    assert all(model().recommend(source).equals(expected) for source in (pd.DataFrame(rows), tmp_path / "queries.csv"))
    assert {planted.topic_of(item) for item in expected.filter(query=1)["item"]} == {0}
    assert model().recommend([]).schema == expected.schema


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({}, "Say what to recommend for"),
        ({"user": "u1", "k": 0}, "k must be"),
        ({"user": "u1", "where": "genr=g1"}, "Did you mean 'genre'"),
        ({"user": "u1", "where": "genre"}, "Cannot read the condition"),
        ({"user": "u1", "where": "genre>1"}, "does not hold numbers"),
        ({"user": "u1", "where": "year>old"}, "Compare it with a number"),
        ({"user": "u1", "at_most": "genre"}, "Cannot read the cap"),
        ({"user": "u1", "only_seen": True, "include_seen": False}, "Give one of the two"),
        ({"user": "u1", "at": "soon"}, "Cannot read the time"),
        ({"user_attributes": ["France"]}, "NAME=VALUE"),
        ({"item": "i1", "context": "genre=g1"}, "takes no context"),
        ({"history": ["i1"], "ratings": [1, 2]}, "2 ratings for 1 history items"),
        ({"history": ["i1"] * 1_000_001}, "at most 1,000,000"),
        ({"queries": [{"usr": "u1"}]}, "Did you mean 'user'"),
        ({"queries": [{"user": "u1"}], "user": "u2"}, "either queries or a user"),
    ],
)
def test_a_bad_query_names_its_cause(query, message):
    with pytest.raises(hoplight.HoplightError, match=message):
        model().recommend(**query)


def test_calibration_recovers_true_probabilities_and_keeps_the_order():
    rng = np.random.default_rng(0)
    scores = np.sort(rng.normal(40, 7, 20_000))
    truth = 1 / (1 + np.exp(-(scores - 45) / 5))
    plain = np.ones(len(scores)), np.zeros(len(scores))
    probabilities = Calibration.fitted(scores, rng.random(len(scores)) < truth, *plain)(scores)
    assert np.abs(probabilities - truth).max() < 0.03
    assert (np.diff(Calibration.fitted(scores, rng.random(len(scores)) > truth, *plain)(scores)) > 0).all()
