"""Added items are padded in, and score as if the models had been computed again."""

import polars as pl
import pytest

from hoplight.features.base import Statistics
from tests import planted

NEW = pl.DataFrame({"item": ["late", "later"], "title": planted.WORDS[:2], "genre": ["g0", "g1"]})
QUERIES = [{"user": "u1"}, {"history": ["late", "i3"]}, {"user": "u2", "history": ["later"]}]


@pytest.mark.parametrize(
    ("name", "has_blank_items"),
    [("popular", False), *((name, True) for name in ("popular", "repeat", "itemknn", "ease", "rules", "auto"))],
)
def test_added_items_score_as_after_computing_everything_again(name, has_blank_items):
    tables = planted.tables()
    tables["users"] = pl.DataFrame({"user": [f"u{n}" for n in range(150)], "city": [f"c{n % 6}" for n in range(150)]})
    if not has_blank_items:
        tables["items"] = tables["items"].join(tables["interactions"], "item", "semi")
    fitted = planted.fit(name, tables)
    before = fitted.recommend(user="u1", k=200)
    grown = fitted.copy()
    grown.add_items(NEW)
    afresh = grown.copy()
    for ensemble in (*afresh.pipeline.ensembles, *afresh.pipeline.fallbacks):
        for member in ensemble.members.values():
            member.compute()
        ensemble.statistics = ensemble.statistics and Statistics(afresh.data, ensemble.task)
    found, expected = (model.recommend(QUERIES, k=200).sort("query", "item") for model in (grown, afresh))
    assert found["item"].equals(expected["item"])
    assert found["score"].to_list() == pytest.approx(expected["score"].to_list(), abs=1e-3)
    assert fitted.recommend(user="u1", k=200).equals(before)
