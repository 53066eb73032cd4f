import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx

import hoplight
from hoplight.store import default_place, open_store
from tests.store.shop import wait_for


def test_ten_swaps_under_load_fail_nothing_and_a_kill_loses_nothing(process, folder, serve):
    site, acknowledged, versions, killed = process.site, [], set(), threading.Event()
    numbers = itertools.count()

    def visit():
        try:
            for number in numbers:
                user = f"secret-{number}"
                site.tell(user, "oil-1", id=number)
                acknowledged.append(number)
                answer = site.call("recommend", user=user, k=1)
                assert (answer["items"][0]["item"], answer["skipped"]) == ("oil-5", [])
                versions.add(answer["version"])
        except httpx.TransportError:
            assert killed.is_set()

    with ThreadPoolExecutor(4) as pool:
        visitors = [pool.submit(visit) for _ in range(4)]
        try:
            model = hoplight.load(folder, store="none")
            for _ in range(10):
                model = hoplight.update(model, store=default_place(folder), quiet=True)
                model.save(folder)
                wait_for(lambda v=model.metadata.version: v in versions or any(one.done() for one in visitors))
            site.call("items", items=[{"item": "last", "aisle": "odd"}])
            site.post("/v1/recommend", json={"user": "secret-0", "k": 0})
            site.history("secret-0")
        finally:
            killed.set()
            process.kill()
            process.wait()
        for visitor in visitors:
            visitor.result()

    with open_store(default_place(folder)) as store:
        stored = [event.user for event in store.events(0, store.end())]
    assert len(acknowledged) > 10
    assert set(stored) >= {f"secret-{number}" for number in acknowledged}
    restarted = serve()
    assert restarted.history(f"secret-{acknowledged[-1]}") == ["oil-1"]
    assert restarted.tell("again", "oil-1", id=acknowledged[-1]) == {"accepted": 0, "duplicates": 1}
    assert restarted.items(history=[], candidates=["last"]) == ["last"]
    assert len(hoplight.update(model, store=default_place(folder), quiet=True).data.events) == 97 + len(stored)
    log = process.log.read_text()
    assert log.count("Now serving version") == 10
    assert "secret" not in log
    assert "oil-1" not in log
