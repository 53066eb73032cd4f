from datetime import datetime, timedelta

import polars as pl
import pytest
from cyclopts import App

from hoplight.cli.prepare import prepare as command
from hoplight.errors import HoplightError
from hoplight.tables import find_sources, read_tables
from hoplight.workflows.prepare import prepare
from hoplight.workflows.recipe import Recipe

START = datetime(2024, 1, 1)
RATINGS = pl.DataFrame(
    [(user, (user + step) % 10, 5 if step else 1, 10 * step + user) for user in range(10) for step in range(4)],
    schema=["user", "item", "rating", "time"],
    orient="row",
)


def clicks(*sessions):
    """Each session is its day and its items, one a letter and one a minute."""
    rows = [
        (number, item, START + timedelta(days=day, minutes=minute))
        for number, (day, items) in enumerate(sessions)
        for minute, item in enumerate(items)
    ]
    return pl.DataFrame(rows, schema=["session", "item", "time"], orient="row")


@pytest.fixture
def run(tmp_path_factory):
    def run(interactions, test=None, tables=None, **steps):
        out = tmp_path_factory.mktemp("split")
        given = read_tables({"interactions": interactions, **(tables or {})})
        notes = prepare(given, out, Recipe(**steps), test and read_tables(test))
        return read_tables(find_sources(out / "train")), pl.read_parquet(out / "test.parquet"), notes, out

    return run


def spelt(rows):
    return rows.group_by("session", maintain_order=True).agg(pl.col("item").str.join())["item"].to_list()


def test_srgnn_filters_once_and_tests_on_prefixes(run):
    log = clicks((0, "abc"), (1, "r"), (1, "ar"), (2, "cb"), (3, "ab"), (4, "anbc"), (5, "nn"))
    train, test, notes, _ = run(log, sessions=True, min_length=2, min_item_count=2, test_days=2, whole_days=True)
    assert spelt(train.interactions) == ["abc", "cb"]
    assert test.rows() == [(["a"], "b"), (["a", "b"], "c")]
    assert notes[:5] == [
        "Dropped 1 row of sessions with fewer than 2 rows.",
        "Dropped 1 row of items with fewer than 2 rows.",
        "Dropped 1 row of sessions with fewer than 2 rows left.",
        "Dropped 2 rows on the cut between training and test.",
        "Dropped 3 rows from test whose item is not in training.",
    ]


def test_the_last_fraction_counts_examples_and_keeps_every_candidate(run):
    log = clicks((0, "xyz"), (1, "abcde"), (2, "abc"), (9, "abc"), (9.5, "xy"))
    train, test, _, _ = run(log, sessions=True, test_days=0.5, last_fraction=0.5)
    assert (spelt(train.interactions), len(train.items)) == (["abc", "abc"], 8)
    assert test.rows() == [(["a"], "b"), (["a", "b"], "c"), (["x"], "y")]


def test_negatives_are_linked_items_that_the_user_never_rated(run):
    links = {"links": pl.DataFrame({"item": range(1, 12), "entity": range(11)})}
    steps = {"linked_only": True, "min_rating": 4, "negatives": 1, "test_share": 0.2, "validation_share": 0.2}
    train, test, _, out = run(RATINGS, tables=links, **steps)
    rows = pl.concat([train.interactions, test, pl.read_parquet(out / "validation.parquet")]).cast(pl.Int64)
    likes, refusals = rows.filter(label=1), rows.filter(label=0)
    assert (len(train.interactions), len(test), rows.n_unique(["user", "item"])) == (34, 10, 54)
    assert sorted(likes["user"]) == sorted(refusals["user"])
    assert refusals.join(RATINGS, on=["user", "item"]).is_empty()
    assert 0 not in rows["item"]
    assert refusals["item"].max() > 9
    assert run(RATINGS, tables=links, **steps)[1].equals(test)
    assert not run(RATINGS, tables=links, **steps, seed=1)[1].equals(test)


def test_a_user_runs_out_of_negatives(run):
    train, test, _, _ = run(RATINGS, negatives=50, test_share=0.5)
    assert pl.concat([train.interactions, test]).n_unique(["user", "item"]) == 100


def test_a_random_split_is_fixed_by_its_seed(run):
    test = run(pl.DataFrame({"user": "u", "item": range(10)}), test_share=0.3, seed=1234)[1]
    assert test["item"].to_list() == ["2", "7", "9"]


def test_each_users_latest_rows(run):
    test = run(RATINGS, test_latest=0.3)[1]
    assert test.select("user", "item").rows() == [(str(user), str((user + 3) % 10)) for user in range(10)]


def test_users_with_no_like_in_training_can_be_dropped(run):
    rows = pl.DataFrame({"user": [*"uvuv"], "item": [*"aabb"], "label": [1, 0, 1, 1], "time": [1, 2, 3, 4]})
    train, test, _, _ = run(rows, test_latest=0.5, known_users_only=True)
    assert train.interactions["user"].to_list() == test["user"].to_list() == ["u"]


def test_impressions_split_by_day_and_later_clicks_stay_out(run):
    days = [START, START + timedelta(days=5)]
    shown = pl.DataFrame({"impression": [1, 2], "user": "u", "item": [*"ab"], "label": 1, "time": days})
    train, test, _, _ = run(shown.select("user", "item", "time"), tables={"impressions": shown}, test_days=1)
    assert [part["item"].to_list() for part in (train.interactions, train.impressions, test)] == [["a"], ["a"], ["b"]]


def test_a_publishers_test_part_brings_items_and_histories_but_no_answers(run):
    def part(user, history, shown):
        return {
            "interactions": pl.DataFrame({"user": user, "item": [*history]}),
            "impressions": pl.DataFrame({"impression": [1], "user": user, "item": shown, "label": 1}),
            "items": pl.DataFrame({"item": [*history, shown]}),
        }

    train, test, _, _ = run(None, test=part("u", "ac", "d"), tables=part("u", "a", "b"))
    assert [rows["item"].str.join()[0] for rows in (train.interactions, train.impressions, test)] == ["ac", "b", "d"]
    assert train.items["item"].to_list() == [*"abcd"]


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ({}, "Give one of"),
        ({"test_share": 20}, "between 0 and 1"),
        ({"test_days": 1, "negatives": 1}, "needs --test-share"),
        ({"test_days": 1, "sessions": True}, "needs a session column"),
        ({"test_share": 0.5, "linked_only": True}, "--links"),
        ({"test_share": 0.5, "min_rating": 6, "negatives": 1}, "No rows are left.*Dropped 40 rows rated below 6"),
    ],
)
def test_a_recipe_that_cannot_work_says_why(run, steps, message):
    with pytest.raises(HoplightError, match=message):
        run(RATINGS, **steps)


def test_the_command_writes_once_and_replaces_nothing(tmp_path, capsys):
    (tmp_path / "u.data").write_text(RATINGS.write_csv(separator="\t", include_header=False))
    app = App(default_command=command, result_action="return_value")
    arguments = [str(tmp_path), "--min-rating", "4", "--test-share", "0.1", "--out"]
    app([*arguments, str(tmp_path / "split")])
    assert "Wrote 27 rows" in capsys.readouterr().err
    for taken in ("split", "u.data"):
        with pytest.raises(HoplightError, match="replaces nothing"):
            app([*arguments, str(tmp_path / taken)])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["split", "u.data"]


def lines(template, header=""):
    return header + "".join(template.format(*row, day=row[0] + 10) + "\n" for row in RATINGS.rows())


LINKS = {"item_index2entity_id_rehashed.txt": lines("{1}\t{1}"), "kg_rehashed.txt": "1\tby\t20\n"}
RIPPLENET = "--linked-only --negatives 1 --test-share 0.2 --validation-share 0.2 --known-users-only"


@pytest.mark.parametrize(
    ("files", "arguments", "sizes"),
    [
        (
            {"BX-Book-Ratings.csv": lines('"{}";"{}";"0"', '"User-ID";"ISBN";"Book-Rating"\n'), **LINKS},
            f". {RIPPLENET}",
            (48, 16),
        ),
        ({"ratings.dat": lines("{}::{}::{}::{}"), **LINKS}, f". --min-rating 4 {RIPPLENET}", (36, 12)),
        ({"u1.base": lines("{}\t{}\t{}\t{}"), "u1.test": "1\t9\t4\t99\n"}, "u1.base --test u1.test", (40, 1)),
        (
            {"yoochoose-clicks.dat": lines("{0},2014-04-{day}T10:0{0}:{3:02}.000Z,{1},0")},
            ". --sessions --min-length 2 --min-item-count 4 --test-days 1 --last-fraction 0.25",
            (8, 3),
        ),
    ],
)
def test_the_documented_commands_run_on_downloads(tmp_path, monkeypatch, files, arguments, sizes):
    monkeypatch.chdir(tmp_path)
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    App(default_command=command, result_action="return_value")(f"{arguments} --out split --quiet")
    assert tuple(len(pl.read_parquet(f"split/{name}.parquet")) for name in ("train/interactions", "test")) == sizes
