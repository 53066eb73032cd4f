import functools
import io
import math
from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hoplight
from hoplight.cli import main
from hoplight.recommender import reranking
from hoplight.recommender.reranking import Feedback
from tests import planted

ITEMS = planted.tables()["items"].with_columns(in_stock=pl.col("year") % 3 > 0)
FACTS = {row["item"]: row for row in ITEMS.to_dicts()}
CONDITIONS = {
    "genre=g1": lambda item: item["genre"] == "g1",
    "year>2000": lambda item: item["year"] > 2000,
    "in_stock=true": lambda item: item["in_stock"],
    "year=1995": lambda item: item["year"] == 1995,
}


@functools.cache
def fitted(name="itemknn"):
    return planted.fit(name, planted.tables() | {"items": ITEMS})


def items(model="itemknn", **request):
    return fitted(model).recommend(**request)["item"].to_list()


def by_hand(model, user, length, where, boosts, pins, caps):
    """The rules as the manual words them, on the whole ranking."""
    ranking = model.recommend(user=user, k=1000, where=where)
    ensemble = model.pipeline.fallback if user == "stranger" else model.pipeline.ensembles[0]
    worth = dict(zip(ranking["item"], model.predictor.log_odds(ensemble, ranking["score"].to_numpy()), strict=True))
    for item in worth:
        worth[item] += sum(math.log(factor) for text, factor in boosts if CONDITIONS[text](FACTS[item]))
    pins = {rank: item for rank, item in pins.items() if item in worth}
    listed = list(pins.values())
    for item in sorted(worth, key=worth.get, reverse=True):
        fits = all(sum(FACTS[one][name] == FACTS[item][name] for one in listed) < most for name, most in caps.items())
        if fits and item not in listed and len(listed) < length:
            listed.append(item)
    result = listed[len(pins) :]
    for rank, item in sorted(pins.items()):
        result.insert(rank - 1, item)
    return result, worth


@settings(derandomize=True, deadline=None, max_examples=80, database=None)
@given(
    st.sampled_from(["u0", "u1", "stranger"]),
    st.integers(3, 6),
    st.sampled_from([0, 0, 4, 30]),
    st.sampled_from([[], ["in_stock=true"], ["year=1995"]]),
    st.lists(st.tuples(st.sampled_from(list(CONDITIONS)), st.sampled_from([0.001, 0.6, 1.5, 7, 1e6])), max_size=3),
    st.lists(st.sampled_from(list(FACTS)), max_size=3, unique=True),
    st.dictionaries(st.sampled_from(["genre", "in_stock"]), st.integers(1, 20)),
)
def test_the_rules_do_what_a_plain_reading_does(user, k, offset, where, boosts, pinned, caps):
    pins = dict(zip([3, 1, 2], pinned, strict=False))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reranking, "_LEAST_DEPTH", 1)
        found = fitted().recommend(
            user=user,
            k=k,
            offset=offset,
            where=where,
            boost=[{"where": text, "factor": factor} for text, factor in boosts],
            pin=[{"item": item, "rank": rank} for rank, item in pins.items()],
            at_most=[f"{name}={most}" for name, most in caps.items()],
        )
    expected, worth = by_hand(fitted(), user, offset + k, where, boosts, pins, caps)
    assert [worth[item] for item in found["item"]] == pytest.approx([worth[item] for item in expected[offset:]])
    assert found["rank"].to_list() == list(range(offset + 1, len(expected) + 1))
    scores = dict(fitted().recommend(user=user, k=1000).select("item", "score").rows())
    ranked = found.filter(~pl.col("item").is_in(pinned))
    assert ranked["score"].to_list() == pytest.approx([scores[item] for item in ranked["item"]], abs=1e-5)
    assert found["score"].is_finite().all()


@pytest.mark.parametrize("name", ["itemknn", "auto"])
def test_pages_follow_one_another_alone_and_in_a_batch(name):
    rules = {"boost": "year>2000:3", "pin": "i90=2", "at_most": "genre=9", "diversity": 0.3, "k": 10}
    pages = [items(name, user="u1", offset=offset, **rules) for offset in range(0, 70, 10)]
    whole = [item for page in pages for item in page]
    assert len(whole) == len(set(whole)) == 9 * planted.TOPICS - 1  # The user has had half of one topic.
    assert whole[:20] == items(name, user="u1", **rules | {"k": 20})
    batch = fitted(name).recommend([{"user": "u0"}, {"item": "i3"}, {"user": "u1"}, {}], offset=10, **rules)
    assert batch.filter(query=2)["item"].to_list() == pages[1]


def test_filters_and_hidden_items_win_over_pins_and_boosts():
    model = fitted().copy()
    model.hide_items(["i40"])
    rules = {"pin": ["i40=1", "i41=2", "i42=3", "gone=4"], "boost": "genre=g2:1e9"}
    found = model.recommend(user="u0", exclude=["i41"], where="year!=2000", **rules)
    assert len(found) == 10
    assert {"i40", "i41", "i42"}.isdisjoint(found["item"])
    assert found["skipped"][0].to_list() == ["gone"]


@pytest.mark.parametrize("described", [True, False])
def test_diversity_keeps_five_colours_of_one_bag_apart(described):
    rng = np.random.default_rng(0)
    things = ["canvas tote bag", "steel water bottle", "wool winter scarf", "oak desk lamp", "clay flower pot"]
    colours = ["red", "green", "blue", "black", "white"]
    names = [[f"{colour} {thing}" for colour in colours] for thing in things]
    likes = [
        (user, item)
        for user in range(200)
        for family, share in zip(names, [0.5, 0.4, 0.35, 0.3, 0.3], strict=True)
        if rng.random() < share
        for item in family
        if rng.random() < 0.9
    ]
    titles = pl.DataFrame({"title": [name for family in names for name in family]}).with_columns(
        item=pl.col("title").str.replace_all(" ", "_")
    )
    log = pl.DataFrame(likes, ["user", "item"], orient="row").with_columns(pl.col("item").str.replace_all(" ", "_"))
    model = hoplight.fit(hoplight.Dataset(log, items=titles if described else None), "popular", quiet=True)

    def families(**rules):
        return Counter(item.split("_")[-1] for item in model.recommend(history=[], k=5, **rules)["item"])

    assert families() == families(diversity=0) == {"bag": 5}
    assert len(families(diversity=0.3)) == 5


def test_each_effect_is_explained_apart_from_the_reason():
    rules = {"boost": "year>2000:2", "pin": "i90=1", "at_most": "genre=3", "diversity": 0.6}
    found = fitted().recommend(user="u0", explain=True, **rules)
    assert found.select("item", "reason", "rules").row(0) == ("i90", "Featured", ["pinned at 1"])
    for item, effects in found.select("item", "rules").rows()[1:]:
        assert ("boosted ×2 by year>2000" in effects) == (FACTS[item]["year"] > 2000)
    assert {"moved up by the cap genre=3", "moved up by diversity 0.6"} <= set(found["rules"].explode())
    assert "rules" not in fitted().recommend(user="u0", explain=True).columns


def test_trials_keep_to_the_rules_and_come_as_often_as_their_chances_say():
    model, size = fitted(), 4000
    options = {"k": 6, "where": "in_stock=true", "at_most": "genre=4", "pin": "i22=2"}
    ranked = items(user="u0", **options)
    feedback = Feedback([{}] * size, 0.2, np.random.default_rng(0))
    result = model.answer({"user": ["u0"] * size}, size, options, feedback=feedback)
    lists = [[entry["item"] for entry in answer["items"]] for answer in result.to_answers()]
    allowed = set(items(user="u0", k=1000, where="in_stock=true"))
    for listed in lists:
        assert listed[1] == "i22"
        assert len(allowed.intersection(listed)) == 6
        assert max(Counter(FACTS[item]["genre"] for item in listed).values()) <= 4
    firsts = Counter((listed[0], chances[0]) for listed, chances in zip(lists, result.chances(), strict=True))
    for (item, chance), count in firsts.items():
        assert abs(count - size * chance) < 4 * math.sqrt(size * chance) + 2, item
    assert firsts[ranked[0], 0.8] > 0.75 * size
    assert all(FACTS[item]["year"] == 2005 for (item, _), _ in firsts.most_common(6)[1:])


def test_the_command_line_takes_the_same_rules(tmp_path, capfd):
    fitted().copy().save(tmp_path / "model")
    words = ["--boost", "year>2000:3", "--pin", "i90=7", "--at-most", "genre=3", "--at-most", "in_stock=6"]
    words += ["--diversity", "0.2", "--offset", "5", "-k", "5", "--explain"]
    assert main(["recommend", str(tmp_path / "model"), "--user", "u0", *words]) == 0
    rules = {"boost": [{"where": "year>2000", "factor": 3}], "pin": [{"item": "i90", "rank": 7}], "diversity": 0.2}
    expected = items(user="u0", k=5, offset=5, at_most=["genre=3", "in_stock=6"], **rules)
    assert pl.read_csv(io.StringIO(capfd.readouterr().out))["item"].to_list() == expected


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"boost": "year>2000:0"}, "must be above 0"),
        ({"boost": "year>2000:nan"}, "must be above 0"),
        ({"boost": [{"where": "year>2000", "factor": math.inf}]}, "must be above 0"),
        ({"boost": "year>2000"}, "Cannot read the boost"),
        ({"boost": "yaer>2000:2"}, "Did you mean 'year'"),
        ({"boost": ["year>2000:2"] * 21}, "at most 20"),
        ({"pin": "i1=11"}, "outside the list"),
        ({"pin": [{"item": "i1", "rank": 0}]}, "outside the list"),
        ({"pin": ["i1=1", "i2=1"]}, "repeats an item or a rank"),
        ({"pin": "i1"}, "Cannot read the pin"),
        ({"at_most": ["genre=1", "genre=0"]}, "Cannot read the cap"),
        ({"diversity": math.nan}, "from 0 to 1"),
        ({"offset": -1}, "0 or more"),
        ({"where": "in_stock=maybe"}, "in_stock is true or false"),
    ],
)
def test_a_bad_rule_names_its_cause(rules, message):
    with pytest.raises(hoplight.HoplightError, match=message):
        fitted().recommend(user="u0", **rules)


def test_pins_and_trials_keep_to_what_was_seen_where_only_that_is_asked_for():
    again = items(user="u0", only_seen=True)
    feedback = Feedback([{}], 1.0, np.random.default_rng(0))
    options = {"only_seen": True, "pin": ["i90=1", f"{again[-1]}=2"]}
    found = fitted().answer({"user": ["u0"]}, 1, options, feedback=feedback).to_frame()
    assert found["item"].to_list() == [again[0], again[-1], *again[1:-1]]
