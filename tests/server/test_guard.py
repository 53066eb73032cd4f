import socket
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import islice

import pytest

from hoplight.cli import main
from hoplight.server import answers

TOKEN = "0123456789abcdef"
QUERY = {"user": "tea-fan-0"}


def test_a_token_guards_everything_but_the_page_and_its_health(serve):
    site = serve(token=TOKEN)
    for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": TOKEN}):
        assert site.post("/v1/recommend", json=QUERY, headers=headers).status_code == 401
    assert {site.get(path).status_code for path in ("/metrics", "/v1/model", "/v1/history?user=u")} == {401}
    assert {
        site.get(path).status_code for path in ("/", "/explorer/main.js", "/health", "/ready", "/openapi.json")
    } == {200}
    headers = {"Authorization": f"Bearer {TOKEN}", "Host": "shop.example"}
    assert site.post("/v1/recommend", json=QUERY, headers=headers).status_code == 200
    assert site.get("/openapi.json").json()["paths"]["/v1/events"]["post"]["security"] == [{"token": []}]


def test_other_sites_can_neither_read_nor_write(site):
    events = {"events": [{"user": "u", "item": "tea-1"}]}
    for headers in (
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "other.example", "Sec-Fetch-Site": "same-origin"},
    ):
        assert site.post("/v1/events", json=events, headers=headers).status_code == 403
        assert site.get("/v1/history?user=tea-fan-0", headers=headers).status_code == 403
    assert site.post("/v1/events", json=events, headers={"Content-Type": "text/plain"}).status_code == 415
    assert site.history("u") == []
    own = site.post("/v1/events", json=events, headers={"Origin": str(site.base_url).rstrip("/")})
    assert own.status_code == 200
    assert "access-control-allow-origin" not in own.headers


def test_a_large_body_is_refused_whether_or_not_it_says_its_size(serve):
    site, body = serve(max_body=100), b'{"user": "' + b"u" * 100 + b'"}'
    for content in (body, iter([body[:60], body[60:]])):
        response = site.post("/v1/recommend", content=content, headers={"Content-Type": "application/json"})
        assert response.status_code == 413
        assert "--max-body" in response.json()["error"]


def test_overload_is_refused_while_the_model_is_busy_and_the_rest_share_batches(serve, monkeypatch):
    site, free, batches, recommend = serve(queue=4), threading.Event(), [], answers.recommend

    def stalled(jobs):
        free.wait(60)
        batches.append(len(jobs))
        recommend(jobs)

    monkeypatch.setattr(answers, "recommend", stalled)
    with ThreadPoolExecutor(10) as pool:
        calls = as_completed([pool.submit(site.post, "/v1/recommend", json={"item": "tea-1"}) for _ in range(10)])
        refused = [call.result() for call in islice(calls, 6)]
        assert site.health()["status"] == "ok"
        free.set()
        assert [call.result().status_code for call in calls] == [200] * 4
    assert {(one.status_code, one.headers["Retry-After"]) for one in refused} == {(503, "1")}
    assert (sum(batches), len(batches) <= 2) == (4, True)


def test_a_fault_is_logged_without_the_history(site, monkeypatch, caplog):
    def broken(requests):
        raise KeyError(requests[0].fields["user"])

    monkeypatch.setattr(answers, "answer_alike", broken)
    assert site.post("/v1/recommend", json=QUERY).status_code == 500
    assert "KeyError" in caplog.text
    assert "tea-fan-0" not in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["model", "--host", "0.0.0.0"], "needs a token"),
        (["model", "--token", "short"], "16 or more"),
        (["model", "--store", "model/events.sqlite"], "outside the model folder"),
        (["absent"], "There is no model at absent"),
        (["model", "--port", "TAKEN"], "Choose another --port"),
    ],
)
def test_a_server_that_should_not_start_says_why(folder, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(folder.parent)
    monkeypatch.setattr("hoplight.server.run._tune_process", lambda: None)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = [] if "--port" in arguments else ["--port", "0"]
        assert main(["serve", *(one.replace("TAKEN", str(taken.getsockname()[1])) for one in arguments), *port]) == 2
    assert message in capsys.readouterr().err
    assert not list(folder.parent.rglob("*.sqlite"))
