"""Roles come from values, and a doubt is a question."""

import random
from datetime import datetime, timedelta

import polars as pl
import pytest

from hoplight import Dataset
from hoplight.errors import HoplightError
from hoplight.tables import ReadOptions, read_tables

DRAW = random.Random(0)
ROWS = range(60)
ORDERS = [row // 3 for row in ROWS]
PEOPLE = [f"c{order % 7}" for order in ORDERS]
GOODS = [f"g{good}" for _ in range(20) for good in DRAW.sample(range(9), 3)]
STARS = [DRAW.randint(1, 5) for _ in ROWS]
MOMENTS = [datetime(2023, 5, 1, 9, 30) + timedelta(days=order) for order in ORDERS]
LINES = [row % 3 + 1 for row in ROWS]
BASE = {"customer_id": PEOPLE, "order_id": ORDERS, "product_id": GOODS}


def of_good(values):
    return [values[int(good[1:]) % len(values)] for good in GOODS]


def read(log, **options):
    return read_tables({"interactions": pl.DataFrame(log)}, ReadOptions(**options))


def roles(columns, **options):
    return read(columns, **options).schema["interactions"]["columns"]


@pytest.mark.parametrize("name", ["Item #", "Item No", "item"])
@pytest.mark.parametrize("step", [1, 10])
def test_a_line_number_is_not_the_item(name, step):
    log = {"customer": PEOPLE, "order": ORDERS, name: [line * step for line in LINES], "Material SKU": GOODS}
    assert roles(log)["item"] == "Material SKU"


@pytest.mark.parametrize("name", ["aid", "artist", "game-title", "itemDescription", "ti_sku", "app_name", "Gericht"])
def test_an_item_of_any_name_is_what_owners_share(name):
    log = {"user_id": PEOPLE, "row": [f"r{row}" for row in ROWS], "kind": of_good(["a", "b"]), name: GOODS}
    assert roles(log)["item"] == name


def test_two_unnamed_columns_that_could_be_the_item_are_a_question():
    with pytest.raises(HoplightError, match="--column item="):
        read({"user_id": PEOPLE, "dish": GOODS, "venue": DRAW.choices("abcdefghijk", k=60)})


def test_columns_that_say_the_same_are_no_tie():
    found = roles(BASE | {"order_number": [order // 7 + 1 for order in ORDERS], "sku": [f"S{good}" for good in GOODS]})
    assert (found["session"], found["item"]) == ("order_id", "product_id")


def test_a_column_filled_on_few_rows_is_not_the_session():
    log = {"visitorid": PEOPLE, "itemid": GOODS, "transactionid": [row if row % 10 == 0 else None for row in ROWS]}
    assert "session" not in roles(log)


def test_an_order_of_any_name_is_one_buyer_at_one_moment():
    log = {"Ref": [f"#{order}" for order in ORDERS], "Mail": [f"{one}@example.com" for one in PEOPLE], "sku": GOODS}
    found = roles(log | {"Bestelldatum": MOMENTS})
    assert found == {"user": "Mail", "session": "Ref", "item": "sku", "time": "Bestelldatum"}


def test_a_column_that_looks_like_a_person_is_a_question():
    log = {"order_id": ORDERS, "sku": GOODS, "store_id": [order % 3 for order in ORDERS]}
    assert "user" not in roles(log)
    with pytest.raises(HoplightError, match="--column user=loyalty_card_no"):
        read(log | {"loyalty_card_no": PEOPLE})
    assert "user" not in read(log | {"loyalty_card_no": PEOPLE}, columns={"user": ""}).interactions


@pytest.mark.parametrize("spell", [str, lambda moment: int(moment.timestamp()), lambda moment: f"{moment:%d.%m.%Y}"])
def test_the_events_own_dates_are_the_time_whatever_they_are_called(spell):
    others = {
        "on sale": of_good([datetime(2020, month, 1) for month in range(1, 10)]),
        "shipped": [moment + timedelta(days=4) for moment in MOMENTS],
        "member": [datetime(2019, 1, 1 + int(one[1:])) for one in PEOPLE],
    }
    assert roles(BASE | others | {"when": [spell(moment) for moment in MOMENTS]})["time"] == "when"


def test_two_different_times_are_a_question():
    with pytest.raises(HoplightError, match="'booked' and 'travelled' could each be the time"):
        read(BASE | {"booked": MOMENTS, "travelled": [moment + timedelta(days=30) for moment in MOMENTS]})


def test_a_day_joins_a_clock_of_any_name():
    log = BASE | {
        "Tag": [f"{moment:%Y-%m-%d}" for moment in MOMENTS],
        "Uhr": "09:30",
        "length": of_good(["03:10", "04:55"]),
    }
    assert read(log).interactions["time"].to_list() == MOMENTS


@pytest.mark.parametrize(("name", "values"), [("rating", [4.3, 3.9, 2.2]), ("stars", [4, 5, 2]), ("weight", [0, 1, 2])])
def test_a_figure_that_each_item_keeps_is_the_items(name, values):
    tables = read(BASE | {name: of_good(values)})
    assert tables.interactions.columns == ["user", "session", "item"]
    assert name in tables.items.columns


@pytest.mark.parametrize("name", ["overall", "review_rating", "label"])
def test_stars_are_a_rating(name):
    assert roles(BASE | {name: STARS, "average_rating": of_good([4.1, 3.2])})["rating"] == name


def test_small_numbers_that_nothing_explains_are_a_question():
    with pytest.raises(HoplightError, match="--column rating=Note or --column weight=Note"):
        read(BASE | {"Note": STARS})
    assert len(roles(BASE | {"pos": LINES, "n": LINES, "day_of_week": STARS})) == 3


def test_a_record_label_is_an_attribute():
    assert "label" in read(BASE | {"label": of_good(["Oak Records", "Tin", "Elm"])}).items.columns


def test_events_are_known_by_their_values_and_an_unknown_one_is_a_question():
    kinds = DRAW.choices(["view", "addToCart", "buy"], k=60)
    assert roles(BASE | {"what": kinds, "type": of_good(["watch", "cart"])})["event"] == "what"
    with pytest.raises(HoplightError, match="--event meh=MEANING"):
        read(BASE | {"what": [*kinds[1:], "Meh"]})


def test_an_events_value_is_a_rating_only_for_rating_events():
    log = {"user": "u", "item": ["a", "b"], "event_type": ["Rate", "Watch"], "event_value": [2.0, 0.75]}
    assert read(log).interactions["rating"].to_list() == [2, None]


@pytest.mark.parametrize(
    ("name", "void", "standing"),
    [
        ("Order Status", "wc-cancelled", "wc-processing"),
        ("state", "Payment failed", "partially_refunded"),
        ("stage", "refunded", "delivered"),
        ("Cancelled at", "2023-06-01", None),
        ("is_returned", "1", "0"),
    ],
)
@pytest.mark.parametrize("on_first_line_only", [False, True])
def test_void_orders_are_dropped_whole(name, void, standing, on_first_line_only):
    cells = [None if on_first_line_only and row % 3 else void if row < 6 else standing for row in ROWS]
    tables = read(BASE | {name: cells})
    assert tables.interactions["item"].to_list() == GOODS[6:]
    assert "Dropped 6 rows of orders that were cancelled, refunded or failed." in tables.report[0].notes


def test_an_unknown_status_is_a_question_and_a_credit_note_stays():
    log = BASE | {"status": ["disputed", "refunded", *["paid"] * 58], "qty": [1, -1, *[1] * 58]}
    with pytest.raises(HoplightError, match="--event disputed=undo"):
        read(log)
    assert read(log, events={"disputed": "undo"}).interactions["weight"].to_list() == [-1, *[1] * 58]


def test_an_anonymous_id_stands_in_for_a_missing_user():
    log = {"userId": [None, "7", None], "anonymousId": ["x1", "x1", "7"], "sku": ["a", "b", "c"]}
    assert read(log).interactions["user"].to_list() == ["7", "7", "anonymous:7"]


def test_a_name_stands_in_for_a_missing_sku():
    log = {"email": "a@example.com", "Line sku": ["S1", None, None], "Lineitem name": ["Mug", "Mug", "Card"]}
    assert read(log).interactions["item"].to_list() == ["S1", "S1", "Card"]


@pytest.mark.parametrize("guest", ["0", "-1", "NULL", "guest", "(not set)", "\\N"])
def test_a_guest_that_holds_many_people_is_nobody(guest):
    users = [guest if order % 2 else str(order + 1) for order in ORDERS]
    assert read(BASE | {"customer_id": users}).interactions["user"].null_count() == 30


def test_a_zero_is_a_user_unless_it_is_crowded_and_then_a_question_where_rows_would_be_lost():
    assert read({"user": ORDERS, "item": GOODS}).interactions["user"].null_count() == 0
    log = {"user": [order * (order % 2) for order in ORDERS], "item": GOODS}
    with pytest.raises(HoplightError, match="--missing user=0"):
        read(log)
    assert [len(read(log, missing=[marker]).interactions) for marker in ("user=0", "user=")] == [30, 60]


def test_an_address_is_the_user_where_guests_share_an_id():
    log = BASE | {
        "customer_id": [int(one[1:]) // 5 for one in PEOPLE],
        "mail": [f"{one}@example.com" for one in PEOPLE],
    }
    assert roles(log)["user"] == "mail"


@pytest.mark.parametrize(
    ("ratings", "unrated"),
    [
        ([0, 0, 0, 8, 10, 3], 3),
        ([-1, 7, 9, 10, 2, 8], 1),
        ([0, 1, 2, 3, 4, 5], 0),
        ([-1, 1, 1, -1, 0, 1], 0),
        (["NaN", "NULL", "4", "5", "1", "3"], 2),
    ],
)
def test_placeholders_among_ratings(ratings, unrated):
    assert read({"user": "u", "item": range(6), "rating": ratings}).interactions["rating"].null_count() == unrated


def test_a_scale_that_a_stray_value_would_set_is_a_question():
    log = BASE | {"rating": [99, *STARS[1:]]}
    with pytest.raises(HoplightError, match="--column weight=rating"):
        read(log)
    assert read(log, missing=["rating=99"]).interactions["rating"].max() == 5
    assert "rating" not in read(log, columns={"weight": "rating"}).interactions


def test_a_lines_price_gives_the_item_its_usual_one():
    log = {"user": list("abcde"), "item": list("xxxyy"), "UnitPrice": [2.5, 1.0, 2.5, 4.0, 3.0], "total_price": 9.5}
    assert read(log).items.rows() == [("x", 2.5), ("y", 4.0)]


def test_a_list_of_what_was_on_screen_gives_impressions():
    shown = read({"user": ["u", "v"], "item": ["a", "b"], "event": "click", "IMPRESSION": ["b|a", None]}).impressions
    assert shown.drop("impression", "meaning").rows() == [("u", "b", False, None), ("u", "a", True, "click")]


@pytest.mark.parametrize("timed", [True, False])
def test_a_click_on_what_was_on_screen_counts_once(timed):
    log = {"user": ["u", "u", "v"], "item": ["a", "a", "b"], "event": "click", "IMPRESSION": ["b|a", "a|c", None]}
    data = Dataset(pl.DataFrame(log | ({"time": MOMENTS[::3][:3]} if timed else {})))
    assert data.events.liked.sum() == len(data.table("interactions")) == 3
    shown = data.table("impressions").group_by("impression").agg(pl.col("item").sort().str.join(), pl.sum("label"))
    assert sorted(shown.drop("impression").rows()) == [("ab", 1), ("ac", 1)]


def test_a_click_that_two_tables_give_at_one_time_counts_once():
    clicks = pl.DataFrame({"user": 1, "item": [7, 7], "time": MOMENTS[::3][:2]})
    shown = pl.DataFrame({"impression": 1, "user": 1, "item": [7, 8], "label": [1, 0], "time": MOMENTS[3]})
    assert Dataset(clicks, impressions=shown).events.liked.sum() == 2
    assert Dataset(clicks.drop("time"), impressions=shown.drop("time")).events.liked.sum() == 3


@pytest.mark.parametrize(
    ("columns", "time"),
    [
        ({"DAY": [700 - 9 * order for order in ORDERS], "WEEK_NO": [100 - order for order in ORDERS]}, "DAY"),
        ({"day": ORDERS}, "day"),
        ({"order_number": [order // 7 + 1 for order in ORDERS]}, "order_number"),
        ({"day_of_week": [order % 5 for order in ORDERS]}, None),
        ({"release_day": [700 - order for order in ORDERS]}, None),
        ({"week": of_good([60, 70, 80, 90])}, None),
    ],
)
def test_a_count_of_days_or_orders_is_the_time_where_there_are_no_dates(columns, time):
    assert roles(BASE | columns).get("time") == time
    assert roles(BASE | columns | {"when": MOMENTS})["time"] == "when"


def test_a_day_that_may_start_again_each_month_is_a_question():
    log = BASE | {"day": [order * 5 % 28 + 1 for order in ORDERS]}
    with pytest.raises(HoplightError, match=r"'day' could be the time\. Pass --column time=day"):
        read(log)
    assert "time" not in read(log, columns={"time": ""}).interactions


def test_a_time_in_the_far_future_is_refused():
    with pytest.raises(HoplightError, match=r"row 1, column 'time'.*year 9999"):
        read({"user": "u", "item": ["a", "b"], "time": ["2024-01-01", "9999-12-31"]})


def test_an_id_that_each_line_has_to_itself_is_neither_item_nor_session():
    found = roles(BASE | {"item_id": ROWS, "transaction_id": ROWS})
    assert (found["item"], found["session"]) == ("product_id", "order_id")


def test_a_flag_of_refusal_is_no_like():
    assert read({"user": "u", "item": ["a", "b"], "is_skipped": [1, 0]}).interactions["label"].to_list() == [
        False,
        True,
    ]


def test_a_status_in_unknown_words_is_a_question():
    with pytest.raises(HoplightError, match="--event storniert=undo"):
        read(BASE | {"Status": ["storniert"] * 3 + ["bezahlt"] * 57})


def test_a_bad_cell_does_not_lose_its_column():
    with pytest.raises(HoplightError, match="row 1, column 'qty'"):
        read({"user": "u", "item": ["a", "b"], "qty": ["2", "two"]})


def test_a_column_that_follows_from_the_user_and_the_item_is_about_both():
    countries = ["FR" if person < "c3" else "ES" for person in PEOPLE]
    tables = read({"user": PEOPLE, "item": list(map(str.__add__, countries, GOODS)), "country": countries})
    assert (tables.interactions["attribute:country"].to_list(), tables.items.columns) == (
        countries,
        ["item", "country"],
    )


def test_items_that_seldom_recur_explain_nothing():
    draw = random.Random(1)
    log = {
        "reviewerID": [f"r{row % 3950}" for row in range(4000)],
        "asin": [f"a{row % 3960}" for row in range(4000)],
        "overall": draw.choices([5, 4, 1], [8, 1, 1], k=4000),
        "what": draw.choices(["view", "buy"], [199, 1], k=4000),
        "colour": draw.choices("abc", k=4000),
        "when": [datetime(2020, 1, 1) + timedelta(hours=row) for row in range(4000)],
    }
    assert read(log).interactions.columns == ["user", "item", "time", "event", "rating", "meaning"]


def test_the_end_of_a_loan_cancels_nothing():
    assert "cancelled" not in roles(BASE | {"date": MOMENTS, "return_date": MOMENTS, "qty_refunded": 0})
