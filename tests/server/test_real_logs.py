"""Event kinds, live popularity and the schema, through a real server."""

import polars as pl

import hoplight
from tests.logs.shop import background, fit, row, staples
from tests.store.shop import wait_for


def first(site, **query):
    return site.call("recommend", k=1, **query)["items"][0]["item"]


def test_live_events_move_what_is_popular_on_every_host(serve, folder):
    fit([*background(), row("u0", "sleeper", 0)]).save(folder)
    one, other = serve(), serve()
    assert first(other, user="stranger") != "sleeper"
    one.call("events", events=[{"user": "bot", "item": "i1"}] * 500)
    one.call("events", events=[{"user": f"v{n}", "item": "i2", "event": "dislike"} for n in range(500)])
    one.call("events", events=[{"user": f"v{n}", "item": "sleeper", "event": "purchase"} for n in range(200)])
    wait_for(lambda: {first(site, user="stranger") for site in (one, other)} == {"sleeper"})


def test_live_kinds_count_as_stored_ones_do(serve, folder):
    fit(staples(), "repeat").save(folder)
    site = serve()
    site.call("events", events=[{"user": "new", "item": "i5", "event": "add_to_cart"}])
    assert first(site, user="new") == "i5"
    site.call("events", events=[{"user": "u1", "item": "staple1", "event": "refund"}])
    assert first(site, user="u1") == "staple1"
    site.call("events", events=[{"user": "u1", "item": "staple1", "event": "refund", "weight": 9}])
    assert "staple1" not in [one["item"] for one in site.call("recommend", user="u1", k=100)["items"]]


def test_the_server_reads_by_the_models_schema(serve, folder):
    log = pl.DataFrame(background()).with_columns(pl.col("user").str.slice(1), session="user")
    items = log.select("item").unique().with_columns(genres=pl.format("Drama, Genre{}", pl.col("item").str.tail(1)))
    data = hoplight.Dataset(log, items=items, missing=["user=0"])
    hoplight.fit(data, "content", quiet=True).save(folder)
    site = serve()
    site.call("items", items=[{"item": "new", "genres": "Western, Drama"}])
    assert first(site, user="1", where="genres=Western") == "new"
    site.call("events", events=[{"user": "0", "session": "s", "item": "i1"}])
    assert site.call("recommend", user="0")["source"] == "fallback:popular"
    assert site.call("recommend", user="7.0") == site.call("recommend", user="7")
