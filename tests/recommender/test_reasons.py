import json

import polars as pl
import pytest

import hoplight
from hoplight.features.evidence import Evidence
from hoplight.recommender.reasons import ReasonWriter
from hoplight.recommender.wording import Wording

DAY = 86_400
SIZE = 60


def dataset(graph=None, schema=None, **columns):
    items = pl.DataFrame({"item": [f"i{at}" for at in range(SIZE)], "title": [f"Title{at}" for at in range(SIZE)]})
    log = pl.DataFrame({"user": [f"u{at % 20}" for at in range(SIZE * 2)], "item": items["item"].to_list() * 2})
    tables = {} if graph is None else {"graph": pl.DataFrame(graph, ["head", "relation", "tail"], orient="row")}
    pairs = {name: pl.Series([value(at // 2) for at in range(SIZE)]) for name, value in columns.items()}
    return hoplight.Dataset(interactions=log, items=items.with_columns(**pairs), schema=schema, **tables)


def explained(model):
    """Why i1 is listed for someone who liked its twin."""
    return model.recommend(history=["i0"], candidates=["i1"], explain=True).row(0, named=True)


def fitted(**tables):
    return hoplight.fit(dataset(**tables), "content", quiet=True)


@pytest.mark.parametrize(
    ("column", "sentence"),
    [
        ("director", "Directed by Name a, like Title0"),
        ("Genres", "More Name a, like Title0"),
        ("fabric_type", "Same fabric type as Title0: Name a"),
    ],
)
def test_a_shared_value_makes_a_sentence_and_a_path(column, sentence):
    row = explained(fitted(**{column: lambda pair: f"Name {chr(97 + pair)}"}))
    assert row["reason"] == sentence
    assert row["paths"][0]["text"] == f"Title0 -{column.lower()}-> Name a <-{column.lower()}- Title1"


@pytest.mark.parametrize(
    ("edges", "sentence"),
    [
        ([("i0", "film.film.directed_by", "m.0b8"), ("m.0b8", "film.director.film", "i1")], "Same director as Title0"),
        ([("i0", "P57", "Ann Lee"), ("i1", "P57", "Ann Lee")], "Linked to Title0 through Ann Lee"),
        ([(one, "subject", "Category:Sea") for one in ("i0", "i1")], "More in Sea, like Title0"),
        ([("i0", "P57", "Q42"), ("i1", "P57", "Q42")], "Similar to Title0"),
        ([("i0", "writer", "Ann Lee"), ("i1", "starring", "Ann Lee")], "Linked to Title0 through Ann Lee"),
    ],
)
def test_codes_in_a_graph_are_not_read_out(edges, sentence):
    assert explained(fitted(graph=edges))["reason"] == sentence


def test_a_value_that_most_items_have_makes_no_two_alike():
    model = fitted(language=lambda pair: "English" if pair < 25 else "Welsh")
    assert explained(model)["reason"] == "Based on your interest in Title0"


PRIVATE = {
    "supplier": lambda pair: f"Secret {pair} Ltd",
    "VendorName": lambda pair: f"Secret {pair} Ltd",
    "stock_status": lambda pair: f"Secret {pair}",
    "margin_band": lambda pair: f"Secret {pair}",
    "weight_kg": lambda pair: 0.5 + pair,
    "featured": lambda pair: pair == 0,
    "code": lambda pair: f"00{pair}",
}


@pytest.mark.parametrize("column", PRIVATE)
def test_a_private_column_shows_in_neither_the_sentence_nor_the_paths(column):
    row = explained(fitted(**{column: PRIVATE[column]}))
    assert row["reason"] == "Similar to Title0"
    assert column.lower() not in json.dumps(row["paths"])


def test_a_public_value_stands_in_for_a_rarer_private_one():
    model = fitted(supplier=PRIVATE["supplier"], brand=lambda pair: f"Brand {pair // 3}")
    assert explained(model)["reason"] == "From Brand 0, like Title0"


def test_the_schema_can_open_a_column_and_close_one():
    columns = {"supplier": PRIVATE["supplier"], "brand": lambda pair: f"Brand {pair // 3}"}
    opened, closed = (fitted(schema=schema, **columns) for schema in ({"public": ["supplier"]}, {"private": ["brand"]}))
    assert explained(opened)["reason"] == "Same supplier as Title0: Secret 0 Ltd"
    assert explained(closed)["reason"] == "Similar to Title0"


@pytest.mark.parametrize(
    ("evidence", "sentence"),
    [
        (Evidence.converted_before(4, 20 * DAY), "You bought this 4 times, about every 3 weeks"),
        (Evidence.converted_before(9, 7.4 * DAY), "You bought this 9 times, about every week"),
        (Evidence.converted_before(2, 3 * DAY), "You bought this twice"),
        (Evidence.converted_before(1), "You bought this before"),
        (Evidence.popular(7), "Popular this week"),
        (Evidence.popular(90), "Popular"),
        (Evidence.popular_among("Country", "France"), "Popular in France"),
        (Evidence.popular_among("income", "low"), "Popular with people like you"),
        (Evidence(1, 1.0, key="goes_with"), "You viewed this recently"),
    ],
)
def test_a_fact_about_the_listed_item_has_a_sentence_and_no_path(evidence, sentence):
    writer = ReasonWriter(dataset(price=float), {}, Wording.read())
    assert writer.reason(1, [evidence]) == {"reason": sentence, "paths": []}


@pytest.mark.parametrize(
    ("second_key", "sentence"),
    [
        ("goes_with", "Customers who bought Title0 and Title1 also bought this"),
        ("similar", "Based on your interest in Title0 and Title1"),
    ],
)
def test_two_ties_share_a_sentence_only_if_it_is_true_of_both(second_key, sentence):
    writer = ReasonWriter(dataset(price=float), {}, Wording.read())
    found = writer.reason(2, [Evidence(0, 1.0, key="goes_with", names="two"), Evidence(1, 1.0, key=second_key)])
    assert found["reason"] == sentence
    assert found["paths"][0]["sentence"] == "Customers who bought Title0 also bought this"


def test_a_site_translates_the_reasons(tmp_path):
    fitted(director=lambda pair: f"{{Name}} {pair}").save(tmp_path / "model")
    (tmp_path / "de.toml").write_text(
        '[reasons]\nshares_value = "{relation} wie bei {item}: {value}"\n[nouns]\ndirector = "Regie"\n'
    )
    model = hoplight.load(tmp_path / "model", wording=tmp_path / "de.toml")
    assert explained(model)["reason"] == explained(model.copy())["reason"] == "Regie wie bei Title0: {Name} 0"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[reasons]\nsimilr = "x"', "Did you mean 'similar'"),
        ('[reasons]\nsimilar = "{item.__class__}"', "It has {item}"),
        ('[reasons]\npopular = "{item}"', "cannot fill"),
        ('[reasons]\nsimilar = "{item"', "stray brace"),
        ("[reasons]\nsimilar = 3", "not text"),
        ('similar = "x"', "no table of wording"),
        ("[reasons", "Give a TOML file"),
    ],
)
def test_faulty_wording_is_refused_when_it_is_read(tmp_path, text, message):
    (tmp_path / "wording.toml").write_text(text)
    with pytest.raises(hoplight.HoplightError, match=message):
        Wording.read(tmp_path / "wording.toml")
