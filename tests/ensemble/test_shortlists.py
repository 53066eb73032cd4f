import numpy as np
import pytest

from hoplight.ensemble import candidates
from tests import planted


@pytest.mark.parametrize("name", ["popular", "repeat", "itemknn", "rules", "spop"])
@pytest.mark.parametrize("k", [1, 10])
def test_a_shortlist_gives_the_lists_of_a_scan(name, k, monkeypatch):
    model = planted.fit(name)
    rng = np.random.default_rng(0)
    items = model.data.catalogue.items.ids.to_numpy()
    queries = [
        {"user": user, "exclude": rng.choice(items, rng.integers(60), replace=False).tolist()}
        for user in model.data.users.ids
    ]
    scanned = model.recommend(queries, k=k)

    for limit in ("_LEAST_NARROWED", "_ITEMS_SCANNED_FOR_ONE_LISTED", "_SCORES_IN_A_QUICK_SCAN", "_SPARE"):
        monkeypatch.setattr(candidates, limit, 0)
    member, shortlists = model.pipeline.best_member, []
    shortlist = member.shortlist
    monkeypatch.setattr(member, "shortlist", lambda *asked: shortlists.append(shortlist(*asked)) or shortlists[-1])
    narrowed = model.recommend(queries, k=k)
    assert shortlists[0].lengths.min() < len(items)
    assert narrowed.select("query", "item").equals(scanned.select("query", "item"))
