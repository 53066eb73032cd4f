import functools

import numpy as np
import polars as pl
import pytest
import torch
from sklearn.metrics import roc_auc_score

import hoplight
from hoplight.models.dkn.examples import Impressions
from tests import planted

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


@functools.cache
def news():
    """Each article names one person, once. Only the graph says which of three clubs that person belongs to."""
    rng, count = np.random.default_rng(0), 600
    items = pl.DataFrame({"item": range(count), "title": [f"Person{at} speaks out" for at in range(count)]})
    entities = pl.DataFrame(
        {"entity": [f"p{at}" for at in range(count)], "name": [f"Person{at}" for at in range(count)]}
    )
    graph = pl.DataFrame(
        {"head": entities["entity"], "relation": "plays_for", "tail": [f"club{at % 3}" for at in range(count)]}
    )
    log = pl.DataFrame(
        [(user, 3 * at + user % 3) for user in range(150) for at in rng.choice(100, 6, replace=False)],
        schema=["user", "item"],
        orient="row",
    )

    def shown(first, impressions):
        rows = [
            (at, at % 150, item, at) for at in range(impressions) for item in first + rng.choice(150, 8, replace=False)
        ]
        frame = pl.DataFrame(rows, schema=["impression", "user", "item", "time"], orient="row")
        rates = np.where(frame["item"] % 3 == frame["user"] % 3, 0.6, 0.05)
        return frame.with_columns(label=rng.random(len(frame)) < rates)

    return (
        {"interactions": log, "items": items, "entities": entities, "graph": graph, "impressions": shown(300, 700)},
        shown(450, 400),
        shown(300, 400),
    )


@functools.cache
def predicted(**options):
    given, test, _ = news()
    model = planted.fit("dkn", given, epochs=3, **options)
    return model, test["label"].to_numpy(), model.predict(test.drop("label"))["prediction"].to_numpy()


def test_learns_a_preference_that_only_the_graph_reveals():
    assert roc_auc_score(*predicted()[1:]) > 0.75
    assert roc_auc_score(*predicted(knowledge="none")[1:]) < 0.55


def test_the_paper_preset_learns_it_through_the_entity_channels():
    given, test, _ = news()
    small = {"dim": 32, "entity_dim": 8, "filters": 16, "windows": (1, 2), "embedding": "transe"}
    model = hoplight.fit(hoplight.Dataset(**given), hoplight.DKN(preset="paper", patience=10, **small), quiet=True)
    assert roc_auc_score(test["label"], model.predict(test.drop("label"))["prediction"]) > 0.75


def test_where_titles_say_nothing_the_click_rates_decide():
    rng, given = np.random.default_rng(0), news()[0]
    appeals, shown = rng.uniform(0.1, 0.5, 600), given["impressions"]
    labels = rng.random(len(shown)) < appeals[shown["item"]]
    given = given | {"impressions": shown.with_columns(label=labels)}
    pairs = pl.DataFrame({"user": rng.integers(150, size=150), "item": range(300, 450)})

    def agreement(**options):
        predictions = planted.fit("dkn", given, knowledge="none", **options).predict(pairs)["prediction"]
        return np.corrcoef(predictions, appeals[300:450])[0, 1]

    assert agreement() > max(0.7, agreement(trust=1))
    assert predicted()[0].settings.trust > 0.1


@pytest.mark.parametrize("where", [(), "shelf=0"])
def test_the_shortlist_finds_what_only_the_matches_favour(where):
    rng, count = np.random.default_rng(0), 3000
    items = pl.DataFrame({"item": range(count), "title": [f"w{at % 500} news" for at in range(count)]})
    given = {
        "items": items.with_columns(shelf=(pl.col("item") // 500 % 2).cast(pl.String)),
        "interactions": pl.DataFrame({"user": rng.integers(50, size=400), "item": rng.integers(count, size=400)}),
    }
    model = planted.fit("dkn", given)
    network = model.pipeline.best_member.network
    network.load_state_dict(network.state_dict() | {"match_weights": torch.full((4,), 20.0), "scale": torch.zeros(())})
    namesakes = model.recommend(history=[7], k=2 if where else 5, where=where)["item"].cast(int)
    assert (namesakes % 500 == 7).all()


def test_a_new_item_finds_its_audience_with_the_network_silent():
    model = planted.fit("dkn", epochs=1, matches=False)
    network = model.pipeline.best_member.network
    weights = network.state_dict()
    network.load_state_dict(weights | {name: 0 * weights[name] for name in ("scale", "judge.weight")})
    new = [planted.item_id(topic, planted.PER_TOPIC - 1) for topic in range(planted.TOPICS)]
    histories = [{"history": [planted.item_id(topic, 0), planted.item_id(topic, 1)]} for topic in range(planted.TOPICS)]
    assert model.recommend(histories, k=1, candidates=new)["item"].to_list() == new


def test_probabilities_are_calibrated():
    later = news()[2]
    labels, probabilities = (
        later["label"].to_numpy(),
        predicted()[0].predict(later.drop("label"))["prediction"].to_numpy(),
    )
    for chosen in (probabilities < 0.25, probabilities >= 0.25):
        # The calibration rests on about 200 held-out rows of the likelier kind, so this is three standard errors.
        assert probabilities[chosen].mean() == pytest.approx(labels[chosen].mean(), abs=0.1)


def test_an_added_headline_is_linked_and_scored_at_once(tmp_path):
    predicted()[0].save(tmp_path)
    model = hoplight.load(tmp_path)
    model.add_items(
        pl.DataFrame({"item": ["a", "b", "c"], "title": [f"Person{at} speaks out" for at in (450, 451, 452)]})
    )
    assert model.recommend([{"user": user} for user in range(3)], candidates=["a", "b", "c"], k=1)[
        "item"
    ].to_list() == ["a", "b", "c"]
    assert (
        model.recommend(history=[450], candidates=["a"], explain=True)["reason"][0]
        == "About Person450, like Person450 speaks out"
    )


@pytest.mark.parametrize("way", ["clicks_with_negatives", "rows"])
def test_a_history_holds_earlier_clicks_only(way):
    shown = pl.DataFrame(
        {
            "impression": [1, 1, 2, 2, 3, 3],
            "user": "u",
            "item": list("bxcydz"),
            "label": [1, 0] * 3,
            "time": [1, 1, 2, 2, 3, 3],
        }
    )
    data = hoplight.Dataset(pl.DataFrame({"user": ["u"], "item": ["a"]}), impressions=shown.reverse())
    impressions, rng, ids = Impressions(data.events, 10, None), np.random.default_rng(0), data.catalogue.items.ids
    (batch,) = (
        impressions.clicks_with_negatives(3, 10, rng) if way == "clicks_with_negatives" else impressions.rows(10, rng)
    )
    rows = [
        [
            "".join(ids.gather(part))
            for part in (batch.histories[at], batch.items[at][batch.clicked[at]], batch.items[at][batch.refused[at]])
        ]
        for at in range(3)
    ]
    assert sorted(rows) == [["a", "b", "x"], ["ab", "c", "y"], ["abc", "d", "z"]]


@pytest.mark.parametrize("name", ["dkn", "multisage", "content"])
def test_a_pretrained_encoder_knows_words_that_the_data_does_not(name, tmp_path):
    given = planted.tables()
    data = hoplight.Dataset(given["interactions"], items=given["items"].select("item", "title"))
    hoplight.fit(data, planted.quick(name), text_encoder=ENCODER, quiet=True).save(tmp_path)
    model = hoplight.load(tmp_path)
    titles = [
        "Astronauts launch a spacecraft",
        "Footballer scores in cup match",
        "Cellist plays classical concerto",
        "Baking a cake in the kitchen",
    ]
    model.add_items(pl.DataFrame({"item": list("abcd"), "title": titles}))
    assert model.recommend([{"user": f"u{user}"} for user in range(4)], candidates=list("abcd"), k=1)[
        "item"
    ].to_list() == list("abcd")


def test_an_encoder_that_cannot_be_opened_is_named(tmp_path):
    with pytest.raises(hoplight.HoplightError, match="Cannot open the text encoder"):
        hoplight.fit(hoplight.Dataset(**planted.tables(users=6)), "content", text_encoder=str(tmp_path), quiet=True)
