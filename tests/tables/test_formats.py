import contextlib
import gzip
import os
import random
import sys
from datetime import datetime

import pytest

from hoplight.errors import HoplightError
from hoplight.tables import TABLES, ReadOptions, find_sources, read_pairs_to_predict, read_table, read_tables


def read(path, **options):
    return read_tables(find_sources(path), ReadOptions(**options))


def notes(tables):
    return [note for report in tables.report for note in report.notes]


@pytest.mark.parametrize("release", ["ml-100k", "ml-1m", "ml-10m", "ml-latest"])
def test_every_movielens_release_gives_the_same_tables(download, release):
    tables = read(download(release))
    assert tables.interactions.rows() == [
        ("2", "7", datetime(1997, 11, 20, 4, 26, 40), 1.0),
        ("1", "7", datetime(1997, 11, 20, 4, 27, 40), 4.0),
    ]
    film = {"item": "7", "title": "Café Noir (1994)", "genres": ["Comedy", "Drama"], "year": 1994.0}
    assert (tables.items.row(-1, named=True), tables.links) == (film, None)


def test_the_users_encoding_and_files_come_before_the_publishers(download, save):
    folder = download("ml-1m")
    save("7::Café (1994)::Children's\n", "movies.dat")
    assert read(folder, encoding="utf-8").items["title"][0] == "Café (1994)"
    save("\ufeff7::Café (1994)::Drama\n", "movies.dat")
    with pytest.raises(HoplightError, match="--encoding utf-8"):
        read(folder)
    save("item,title\n7,Mine\n", "items.csv")
    assert read(folder).items.rows() == [("7", "Mine")]


def test_a_known_name_with_a_header_is_an_ordinary_file(save):
    assert read(save("item,user\n7,1\n", "u.data")).interactions.rows() == [("1", "7")]


def test_mind(download):
    folder = download("mind")
    tables = read(folder)
    assert tables.interactions.rows() == [("U1", "N1"), ("U1", "N2")]
    assert tables.impressions.row(1) == ("1", "U1", "N3", True, datetime(2019, 11, 12, 18, 11, 30))
    assert tables.impressions["label"].to_list() == [False, True, False, True]
    assert tables.items.rows() == [
        ("N1", '"Elm floods', "A wet day.", ["news"], ["local"]),
        ("N2", 'A hole in one"', None, ["sport"], ["golf"]),
    ]
    assert (tables.mentions.rows(), tables.entities.row(0)) == ([("N1", "Q1", 1, 4)], ("Q1", "Port Elm"))
    assert "Dropped 1 row whose entity is not spelt out in the title." in notes(tables)
    assert read_table("impressions", folder / "behaviors.tsv")[0].equals(tables.impressions)


def test_minds_unlabelled_impressions_can_be_predicted(save):
    given, pairs, _ = read_pairs_to_predict(save("9\tU1\t11/19/2019 1:00:00 PM\tN1\tN3 N4\n", "behaviors.tsv"))
    assert (given["impression"].to_list(), pairs.rows()) == (["9", "9"], [("U1", "N3"), ("U1", "N4")])


def test_recbole(download):
    tables = read(download("recbole"))
    assert tables.interactions.rows() == [("1", "7", True)]
    assert tables.items.to_dicts() == [
        {"item": "7", "title": "Café Noir", "class": ["Comedy", "Drama"], "look": [0.5, 1]}
    ]
    assert (tables.graph.rows(), tables.links.rows()) == ([("m.1", "by", "m.2")], [("7", "m.1")])


def test_kgcn_before_and_after_its_own_script(download, save):
    folder = download("kgcn")
    tables = read(folder)
    assert tables.interactions.to_dicts() == [{"user": "2", "item": "51", "weight": 300}]
    assert (tables.graph.rows(), tables.links.rows()) == ([("0", "music.origin", "9")], [("51", "0")])
    save("0\t0\t1\n0\t1\t0\n", "ratings_final.txt")
    save("0\t0\t2\n", "kg_final.txt")
    tables = read(folder)
    assert tables.interactions.rows() == [("0", "0", True), ("0", "1", False)]
    assert (tables.graph.rows(), tables.links) == ([("0", "0", "2")], None)


def test_ripplenet_with_book_crossing_and_a_graph_in_halves(download):
    tables = read(download("ripplenet"))
    assert tables.interactions.rows() == [("1", "00X", None), ("2", '\\"0é\\"', 8.0)]
    assert (tables.graph["relation"].to_list(), tables.links.rows()) == (["author", "born"], [("00X", "0")])


def test_dkn(download):
    tables, title = read(download("dkn")), "mayor opens port elm bridge"
    assert tables.interactions.rows() == [("0", title, True), ("1", "rain", False)]
    assert tables.items.rows() == [(title, title), ("rain", "rain")]
    assert tables.mentions.rows() == [(title, "5", 12, 20), ("rain", "7", 0, 4)]
    assert tables.entities.row(0) == ("5", "Port of Elm")


def test_diginetica_follows_the_timeframe_across_midnight(download):
    assert read(download("diginetica")).interactions.rows() == [
        ("4", "2", "30", datetime(2016, 5, 1)),
        (None, "1", "10", datetime(2016, 5, 10, 0, 0, 0, 500_000)),
        (None, "1", "20", datetime(2016, 5, 10, 0, 1, 30)),
    ]


def test_diginetica_is_known_by_its_columns(save):
    path = save("Clicks\nitem_id,Session ID,user_id,eventdate,timeframe\nb,1,NA,2016-05-09,9\na,1,7,2016-05-09,5\n")
    assert read(path).interactions.drop("time").rows() == [("7", "1", "a"), (None, "1", "b")]


def test_a_spare_separator_and_old_line_ends(save):
    path = save("1\t7\t4\t1\t\r2\t7\t1\t2\t\r", "u.data")
    assert read(path).interactions.drop("time").rows() == [("1", "7", 4), ("2", "7", 1)]


def test_yoochoose(download):
    tables = read(download("yoochoose"))
    assert (tables.interactions.row(0), tables.items) == (("1", "21", datetime(2014, 4, 7, 10, 51, 9, 277_000)), None)


def test_turtle_labels_become_names(download):
    tables = read(download("rdf"))
    assert tables.graph.drop("head").rows() == [("directed by", "urn:x/Pia_Lund"), ("year", '"2009"'), ("cast", "_:0")]
    assert tables.entities.rows()[:3] == [("urn:x/Up", "Up!"), ("urn:x/Pia_Lund", "Pia Lund"), ('"2009"', "2009")]
    assert "Dropped 1 row whose value is a text of over 100 characters." in notes(tables)


def test_n_triples_keep_relations_apart(save, monkeypatch):
    path = save(gzip.compress(b"<urn:a> <urn:x/by> <urn:b> .\n<urn:a> <urn:y/by> <urn:c> .\n"), "kg.nt.gz")
    assert read_table("graph", path)[0].rows() == [("urn:a", "urn:x/by", "urn:b"), ("urn:a", "urn:y/by", "urn:c")]
    monkeypatch.setitem(sys.modules, "pyoxigraph", None)
    with pytest.raises(HoplightError, match=r"\[rdf\]"):
        read_table("graph", path)


@pytest.mark.parametrize(
    ("table", "name", "text", "message"),
    [
        ("interactions", "ratings.dat", "1::7::4::880000060\n\n2::7\n", "line 3 has 2 fields"),
        ("interactions", "u.data", "1\t7\t-\t880000060\n", "line 1, column 'rating'"),
        ("items", "news.tsv", "N1\ta\tb\tc\td\te\t[{}]\t[]\n", "line 1, column 'title entities'"),
        ("graph", "a.nt", "<urn:a> <urn:r> <urn:b> .\n<urn:a> oops .\n", "line 2"),
    ],
)
def test_a_damaged_download_is_named(save, table, name, text, message):
    with pytest.raises(HoplightError, match=message):
        read_table(table, save(text, name))


def test_line_ends_a_mark_and_gzip_change_nothing(any_download):
    before = read(any_download)
    for path in list(any_download.iterdir()):
        encoding = "latin-1" if b"\xe9" in path.read_bytes() else "utf-8"
        data = path.read_text(encoding).replace("\n", "\r\n\r\n").encode("utf-8-sig")
        path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(data))
        path.unlink()
    after = read(any_download, encoding="utf-8")
    for table in TABLES:
        was, now = getattr(before, table), getattr(after, table)
        assert now is None if was is None else now.equals(was)


def test_damage_of_any_kind_ends_in_a_table_or_a_message(any_download):
    draw, files = random.Random(0), sorted(any_download.iterdir())
    pieces = [b"", b"\t", b"\n", b"\r", b'"', b"::", b",", b";", b"|", b"-", b"[", b"\xff", b"\0", b"9" * 30, b"NA"]
    for _ in range(int(os.environ.get("HOPLIGHT_FUZZ_ROUNDS", 20))):
        path = draw.choice(files)
        whole = data = path.read_bytes()
        for _ in range(draw.randint(1, 3)):
            at = draw.randint(0, len(data))
            data = data[:at] + draw.choice(pieces) + data[at + draw.choice([0, 1, 3, 10, 1000]) :]
        path.write_bytes(data)
        with contextlib.suppress(HoplightError):
            read(any_download)
        path.write_bytes(whole)


def test_turtle_with_relative_names_and_wikidatas_labels(save):
    text = """@prefix : <#> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
    :Up <urn:x/prop/direct/P57> :Q1 . <urn:x/entity/P57> rdfs:label "director"@en .
    :Q1 rdfs:label "Пиа"@ru, "Pia Lund"@mul ."""
    save("user,item\nann,a\n", "interactions.csv")
    tables = read(save(text, "graph.ttl").parent)
    assert (tables.graph["relation"].to_list(), tables.entities["name"][1]) == (["director"], "Pia Lund")


def test_one_comma_does_not_change_how_recboles_lists_are_split(save):
    path = save("item_id:token\tclass:token_seq\n1\ta b\n2\tb, c\n", "a.item")
    assert read_table("items", path)[0]["class"].to_list() == [["a", "b"], ["b", "c"]]


def test_a_dkn_entity_may_start_with_a_digit(save):
    assert read(save("0\ttwenty years\t1\t5:20th Street\n", "raw_train.txt")).entities.rows() == [("5", "20th Street")]
