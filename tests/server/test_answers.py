from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

import hoplight
from hoplight.server import answers
from hoplight.server.answers import ListRequest
from hoplight.server.batching import Job
from hoplight.server.reading import LiveEvents
from tests.store.shop import MARKUP, ODD_ID, ODD_USER, fit_shop

QUERIES = [
    {"user": "tea-fan-0"},
    {"user": "tea-fan-0", "history": ["jam-1"], "k": 3, "explain": True},
    {"session": ["oil-1", "oil-2"], "exclude": ["oil-2"]},
    {"item": "tea-1", "context": "maker=maker 1", "k": 4},
    {"user": "jam-fan-1", "where": ["aisle=tea|oil"], "at_most": "maker=1"},
    {"history": ["tea-1"], "candidates": ["jam-1", "tea-1", "tea-2"], "include_seen": True},
    {"user": "stranger", "where": "aisle=jam"},
]


def test_http_gives_the_answers_that_python_gives_alone_or_in_a_crowd(site, folder):
    model = hoplight.load(folder)
    with ThreadPoolExecutor(14) as pool:
        found = list(pool.map(lambda query: site.call("recommend", **query), QUERIES * 4))
    for query, answer in zip(QUERIES * 4, found, strict=True):
        expected = model.recommend(**query)
        assert answer["items"] == expected.drop("query", "rank", "source", "skipped").to_dicts()
        assert (answer["source"], answer["version"]) == (expected["source"][0], model.metadata.version)


def test_unknown_ids_are_named_even_when_the_list_is_empty(site):
    stranger = site.call("recommend", user="stranger", history=[404])
    assert (stranger["source"], stranger["skipped"]) == ("fallback:popular", ["stranger", "404"])
    empty = site.call("recommend", history=["tea-1", "gone"], candidates=[])
    assert (empty["items"], empty["source"], empty["skipped"]) == ([], None, ["gone"])


def test_odd_ids_and_titles_pass_through(site):
    assert site.items(user=ODD_USER, k=1) == ["sum"]
    (entry,) = site.call("recommend", item="sum", k=1)["items"]
    assert (entry["item"], entry["title"]) == (ODD_ID, MARKUP)
    assert site.history(ODD_USER) == [ODD_ID]
    assert site.delete("/v1/history", params={"user": ODD_USER}).json() == {"erased": 0}
    assert site.history(ODD_USER) == []


@pytest.mark.parametrize(("name", "kind"), [("content", "probability"), ("bias", "rating")])
def test_predictions_match_python(serve, folder, name, kind):
    model = fit_shop(name, rated=True)
    model.save(folder)
    pairs = pl.DataFrame({"user": ["tea-fan-0", "tea-fan-0", "stranger"], "item": ["tea-5", "gone", "jam-1"]})
    answer = serve().call("predict", pairs=pairs.to_dicts())
    assert answer["kind"] == kind
    assert answer["predictions"] == model.predict(pairs).drop("user").to_dicts()


def test_bad_input_names_its_field(site):
    event = {"user": "u", "item": "tea-1"}
    cases = [
        ("recommend", {}, "body"),
        ("recommend", {"usr": "u"}, "usr"),
        ("recommend", {"user": " "}, "user"),
        ("recommend", {"user": "u", "k": 0}, "k"),
        ("recommend", {"user": "u", "k": 500, "explain": True}, "k"),
        ("recommend", {"history": ["a", 1.5]}, "history[1]"),
        ("recommend", {"history": ["a"], "ratings": [1, 2]}, "ratings"),
        ("recommend", {"user": "u", "at": "soon"}, "at"),
        ("predict", {"pairs": [event], "kind": "rating"}, "kind"),
        ("events", {"events": [event, {**event, "event": "poke"}]}, "events[1].event"),
        ("recommend", {"user": "u", "where": "isle=tea"}, "where"),
        ("recommend", {"user": "u", "at_most": "maker"}, "at_most"),
        ("predict", {"pairs": [event, {"item": "a"}]}, "pairs[1]"),
        ("events", {"events": [event, {"user": "u"}]}, "events[1].item"),
        ("events", {"events": [event, {**event, "time": "2999-01-01"}]}, "events[1].time"),
        ("items", {}, "body"),
        ("items", {"items": [{"item": "a", "^x$": 1}]}, "items[0].^x$"),
        ("items", {"items": [{"title": "No id"}]}, "items[0].item"),
    ]
    for route, body, field in cases:
        response = site.post(f"/v1/{route}", json=body)
        assert (response.status_code, response.json()["field"]) == (422, field), body
    for text in ('{"user": ', '{"user": "\\ud800"}', '{"history": ["a"], "ratings": [NaN]}', '{"\\ud800": 1}'):
        assert site.post("/v1/recommend", content=text, headers={"Content-Type": "application/json"}).status_code == 422
    assert site.history("u") == []


def test_a_bad_query_does_not_spoil_its_batch():
    model = fit_shop("itemknn")
    good, bad = {"item": "tea-1"}, {"item": "tea-1", "context": "aisle=tea"}
    first, refused, last = jobs = [Job(ListRequest(fields, LiveEvents(model))) for fields in (good, bad, good)]
    answers.recommend(jobs)
    assert refused.error.field == "context"
    assert first.reply == last.reply
    assert [entry["item"] for entry in first.reply["items"]] == model.recommend(item="tea-1")["item"].to_list()


def test_unknown_ids_are_named_once_and_a_frame_holds_the_first_hundred(site, folder):
    unknown = [f"gone-{number}" for number in range(5000)]
    assert site.call("recommend", user="tea-fan-0", exclude=unknown * 2)["skipped"] == unknown
    assert hoplight.load(folder).recommend(user="tea-fan-0", exclude=unknown)["skipped"][0].to_list() == unknown[:100]


def test_predictions_that_need_too_many_events_are_refused(site, monkeypatch):
    monkeypatch.setattr("hoplight.server.reading.MOST_EVENTS_IN_A_REQUEST", 30)
    monkeypatch.setattr("hoplight.server.answers.MOST_HISTORY_ITEMS", 30)
    for user in "ab":
        site.tell(user, *["tea-1"] * 20)
    assert len(site.call("predict", pairs=[{"user": "a", "item": "jam-1"}] * 1000)["predictions"]) == 1000
    for askers in ([{"user": "a"}, {"user": "b"}], [{"user": "a", "history": [item]} for item in ("oil-1", "oil-2")]):
        refused = site.post("/v1/predict", json={"pairs": [{**asker, "item": "jam-1"} for asker in askers]})
        assert (refused.status_code, refused.json()["field"]) == (422, "pairs")


def test_metrics_count_requests_by_route(site):
    site.items(user="stranger")
    site.tell("u", "tea-1", "tea-2")
    site.get("/private-path")
    text = site.get("/metrics").text
    assert 'hoplight_request_seconds_count{route="/v1/recommend",status="200"} 1.0' in text
    assert "hoplight_events_total 2.0" in text
    assert "hoplight_fallbacks_total 1.0" in text
    assert "private-path" not in text
