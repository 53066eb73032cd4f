"""A site with a known click model, which learns from its own lists."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import hoplight
from hoplight.cli import main
from hoplight.recommender.appeal import Appeal
from hoplight.server.options import Options
from tests.server.site import in_thread
from tests.store.shop import wait_for

OLD = {f"old-{number}": 0.2 - 0.005 * number for number in range(20)}
NEW = {"new-0": 0.03, "new-1": 0.03, "gem": 0.6, "new-3": 0.03, "new-4": 0.03}
ATTENTION = [1.0, 0.8, 0.65, 0.55, 0.5]
START = datetime.now(UTC) - timedelta(days=15)


def earlier_log(rng):
    rows = [
        (f"u{user}", item, START + timedelta(hours=rng.uniform(0, 7 * 24)))
        for user in range(200)
        for item, rate in OLD.items()
        if rng.random() < rate
    ]
    return pl.DataFrame(rows, ["user", "item", "time"], orient="row")


def week(folder, explore, name="popular", seed=0, visits=80):
    """The head of a stranger's list after seven days, with an update after each."""
    rng = np.random.default_rng(seed)
    model, config = folder / "model", folder / "site.toml"
    hoplight.fit(hoplight.Dataset(earlier_log(rng)), name, quiet=True, out=model)
    config.write_text(f"[placements.home]\nk = 5\nexplore = {explore}")
    with in_thread(Options(model, port=0, config=config)) as site:
        site.call("items", items=[{"item": item} for item in NEW])
        for day in range(7):
            events = []
            for visit in range(visits):
                user = f"u{rng.integers(200)}" if visit % 2 else f"day-{day}-{visit}"
                answer = site.call("recommend", placement="home", user=user)
                time = START + timedelta(days=7 + day + visit / visits)
                events += [
                    {"user": user, "item": entry["item"], "request_id": answer["request_id"], "time": time.isoformat()}
                    for entry, attention in zip(answer["items"], ATTENTION, strict=True)
                    if rng.random() < attention * (OLD | NEW)[entry["item"]]
                ]
            site.call("events", events=events)
            site.get("/v1/results", params={"placement": "home"})
            before = site.health()["version"]
            assert main(["update", str(model), "--quiet"]) == 0
            wait_for(lambda before=before: site.health()["version"] != before)
    return hoplight.load(model).recommend(history=[], k=5)["item"].to_list()


@pytest.mark.parametrize(("explore", "found"), [(0.1, {"gem"}), (0.0, set())])
def test_only_a_week_with_exploration_finds_the_good_new_item(explore, found, tmp_path, monkeypatch):
    monkeypatch.setattr("hoplight.server.service._POLL_SECONDS", 0.05)
    # Lists are counted at the end of each day alone, so that what sinks does not depend on the machine's speed.
    monkeypatch.setattr("hoplight.server.bookkeeper._COUNT_SECONDS", 3600)
    assert set(week(tmp_path, explore)) & NEW.keys() == found


def test_appeal_allows_for_position():
    """Items 0 and 1 are equally good, and one is mostly shown at the top. Item 2 is passed over there."""
    truth = np.array([1, 1, 0.3, 1.3, 1.3])
    items, positions = np.repeat(np.arange(5), 2), np.tile([0, 1], 5)
    shown = np.array([9000, 500, 500, 9000, 9000, 500, 3000, 3000, 3000, 3000])
    clicks = shown * np.array([0.2, 0.02])[positions] * truth[items]
    factors = Appeal.fitted(items, positions, shown, clicks).factors(6)
    assert factors[0] == pytest.approx(factors[1], rel=0.02)
    assert factors[3] / factors[0] == pytest.approx(1.3, rel=0.02)
    assert factors[[2, 5]].tolist() == [0.5, 1]


@pytest.mark.parametrize("command", ["update", "fit"])
def test_an_item_that_everyone_passes_over_loses_its_place(command, tmp_path):
    rng = np.random.default_rng(0)
    earlier_log(rng).write_csv(tmp_path / "log.csv")
    model = tmp_path / "model"
    fitting = ["fit", str(tmp_path / "log.csv"), "--model", "popular", "--out", str(model), "--quiet"]
    assert main(fitting) == 0
    (tmp_path / "site.toml").write_text("[placements.home]\nk = 3")
    dud, *others = hoplight.load(model).recommend(history=[], k=3)["item"]
    with in_thread(Options(model, port=0, config=tmp_path / "site.toml")) as site:
        for visit in range(40):
            answer = site.call("recommend", placement="home", pin=[{"item": dud, "rank": 1 + visit % 3}])
            site.tell(f"v{visit}", *others, event="click", request_id=answer["request_id"])
    assert main(fitting if command == "fit" else ["update", str(model), "--quiet"]) == 0
    learned = hoplight.load(model)
    found = learned.recommend(history=[], k=20, explain=True)
    assert found["item"].index_of(dud) > 1
    assert found.filter(item=dud)["rules"][0].to_list() == ["×0.5, since it is often passed over in lists"]
    pairs = found.select("item", history=pl.lit([], pl.List(pl.String)), user=pl.lit("stranger"))
    assert learned.predict(pairs)["prediction"].is_sorted(descending=True)
