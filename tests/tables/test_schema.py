import contextlib
import json
import tomllib
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hoplight
from hoplight.cli import main
from hoplight.errors import HoplightError
from hoplight.tables import ReadOptions, read_tables

HEADER = "Wer;Order No;Was;Tag;Art;Genres;Note\n"
LOG = HEADER + "".join(
    f"{'NULL' if order % 2 else order};{order};{item};{order + 10}.05.2024;zap;{genres};x{order}{item}\n"
    for order in range(8)
    for item, genres in (("a", "Drama, Crime"), ("b", "Crime"))
)
OPTIONS = ["--column", "user=Wer", "--column", "event=Art", "--event", "zap=conversion"]


@pytest.fixture
def shop(save, tmp_path):
    save(LOG, "sales.csv")
    assert main(["inspect", str(tmp_path), *OPTIONS, "--write-schema", str(tmp_path / "hoplight.toml")]) == 0
    return tmp_path


def test_the_file_holds_every_choice_and_is_found_in_its_folder(shop):
    written = tomllib.loads((shop / "hoplight.toml").read_text("utf-8"))
    assert (written["date_order"], written["events"]) == ("day-first", {"zap": "conversion"})
    log = written["interactions"]
    assert log["columns"] == {"user": "Wer", "session": "Order No", "item": "Was", "time": "Tag", "event": "Art"}
    assert (log["missing"]["user"], log["attributes"]) == (["NULL"], {"Genres": "item", "Note": "ignored"})
    assert json.loads(json.dumps(hoplight.Dataset.read(shop).schema)) == written


def test_an_edit_counts_and_an_option_comes_before_it(shop):
    file = shop / "hoplight.toml"
    file.write_text('public = ["genres"]\n' + file.read_text().replace('time = "Tag"', 'time = ""'), "utf-8-sig")
    data = hoplight.Dataset.read(shop)
    assert (data.events.has("time"), data.schema["public"]) == (False, ["genres"])
    assert hoplight.Dataset.read(shop, columns={"time": "Tag"}).events.has("time")


def test_an_update_reads_by_the_models_schema(shop, tmp_path_factory, capfd):
    later = tmp_path_factory.mktemp("later")
    model, day = str(later / "model"), later / "day.csv"
    assert main(["fit", str(shop), "--model", "popular", "--out", model, "--quiet"]) == 0
    day.write_text(HEADER + "NULL;90;c;01.06.2024;zap;Noir, War;3\n")
    assert main(["update", model, str(day)]) == 0
    data = hoplight.load(model).data
    last = data.table("interactions").row(-1, named=True)
    assert (last["user"], last["item"], last["time"]) == (None, "c", datetime(2024, 6, 1))
    assert data.table("items")["genres"].to_list()[-1] == ["Noir", "War"]

    day.write_text(HEADER.replace("Wer", "Kunde") + "5;91;c;01.06.2024;zap;Noir;3\n")
    assert main(["update", model, str(day)]) == 2
    assert "takes the user from column 'Wer'" in capfd.readouterr().err
    day.write_text("user,item,event\n5,a,zip\n")
    assert main(["update", model, str(day), "--event", "zip=view"]) == 0
    assert main(["update", model, str(day)]) == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[interaction.columns]", "interaction is not a key"),
        ("[interactions.columns]\nusr = 'a'", "Did you mean 'user'"),
        ("[items.attributes]\na = 'money'", r"items\.attributes\.a is wrong"),
        ("[events]\na = 'good'", "no meaning 'good'"),
        ("missing = 'NA'", "missing is wrong"),
        ("user = ", "line 1|end of document"),
    ],
)
def test_a_bad_schema_is_named(save, text, message):
    with pytest.raises(HoplightError, match=f"a.toml.*({message})"):
        read_tables({"interactions": save(LOG)}, ReadOptions(schema=save(text, "a.toml")))


KEYS = (
    "interactions items columns missing attributes user item time rating date has_header sql events separator encoding"
)
WORDS = st.sampled_from(
    [*KEYS.split(), "Wer", "Was", "Tag", "Genres", "number", "vector", "", "1", "0", "*", '"', "\n"]
)
VALUES = st.recursive(
    WORDS | st.booleans() | st.integers(-1, 9),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner),
)
NAMES = st.dictionaries(st.sampled_from(["user", "item", "time", "rating", "date", "status", "shown"]), WORDS)
SCHEMAS = st.dictionaries(WORDS, VALUES, max_size=2) | st.fixed_dictionaries(
    {"interactions": st.fixed_dictionaries({"columns": NAMES}, optional={"has_header": st.booleans()})},
    optional={"separator": WORDS, "encoding": WORDS, "items": st.just({"attributes": {"Genres": "date"}})},
)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(SCHEMAS)
def test_any_schema_ends_in_tables_or_a_message(tmp_path_factory, schema):
    path = tmp_path_factory.getbasetemp() / "any-schema.csv"
    path.write_text(LOG)
    with contextlib.suppress(HoplightError):
        assert read_tables({"interactions": path}, ReadOptions(schema=schema)).interactions.height
