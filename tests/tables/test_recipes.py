"""Runs the commands that docs/formats.md gives for shops and trackers, on made-up exports."""

import json
import re
import shlex
from pathlib import Path

import pytest

from hoplight.tables import ReadOptions, find_sources, read_tables

PAGE = (Path(__file__).parents[2] / "docs" / "formats.md").read_text("utf-8")
COMMANDS = [shlex.split(words) for words in re.findall(r"hoplight inspect ([^`\n]+)", PAGE)]
SHOPIFY = """Name,Email,Financial Status,Paid at,Total,Created at,Lineitem quantity,Lineitem name,Lineitem sku,Id
#1,ann@example.com,paid,2024-05-01 10:02:00 +0200,9,2024-05-01 10:00:00 +0200,1,Mug,M,71
#1,ann@example.com,,,,2024-05-01 10:00:00 +0200,2,Gift card,,
#1,ann@example.com,,,,2024-05-01 10:00:00 +0200,1,Rug,R,
#2,bob@example.com,refunded,2024-05-02 10:02:00 +0200,9,2024-05-02 10:00:00 +0200,1,Mug,M,72
#2,bob@example.com,,,,2024-05-02 10:00:00 +0200,1,Rug,R,
"""
WOO = """Order Number,Order Status,Order Date,Email (Billing),Customer User ID,SKU,Item #,Item Name,Quantity (- Refund)
1,processing,2024-05-01 10:00,ann@example.com,0,M,1,Mug,1
1,processing,2024-05-01 10:00,ann@example.com,0,R,2,Rug,1
2,failed,2024-05-02 10:00,bob@example.com,0,R,1,Rug,1
"""


def ga4(name, user, device, items):
    session = {"key": "ga_session_id", "value": {"int_value": "17", "string_value": None}}
    return {
        "event_date": "20240501",
        "event_timestamp": "1714557600000000",
        "event_name": name,
        "event_params": [{"key": "page_title", "value": {"string_value": "Home"}}, session],
        "user_id": user,
        "user_pseudo_id": device,
        "device": {"category": "mobile"},
        "items": [{"item_id": item, "item_name": f"The {item}"} for item in items],
    }


def track(name, user, **properties):
    call = {"type": "track", "event": name, "userId": user, "anonymousId": "x", "timestamp": "2024-05-01T10:00:00Z"}
    return call | {"properties": properties}


GA4 = [ga4("page_view", None, "1.1", ""), ga4("view_item", None, "1.1", "M"), ga4("purchase", "ann", "2.2", "MR")]
SEGMENT = [
    track("Product Viewed", None, product_id="M"),
    track("Order Completed", "ann", order_id="o1", products=[{"product_id": "M"}, {"product_id": "R"}]),
]
FILES = {
    "orders_export.csv": SHOPIFY,
    "woo-orders.csv": WOO,
    "ga4.json": "\n".join(map(json.dumps, GA4)),
    "segment.jsonl": "\n".join(map(json.dumps, SEGMENT)),
    "personalize/interactions.csv": "USER_ID,ITEM_ID,TIMESTAMP,EVENT_TYPE,EVENT_VALUE,IMPRESSION\n"
    "ann,M,1714557600,click,,M|R\nann,R,1714557660,rating,4,\n",
    "personalize/items.csv": "ITEM_ID,GENRES,CREATION_TIMESTAMP\nM,a|b,1700000000\nR,a,1700000000\n",
    "personalize/users.csv": "USER_ID,AGE\nann,30\n",
}
ANN = "ann@example.com"
EXPECTED = {
    "orders_export.csv": {
        "user": [ANN] * 3,
        "session": ["#1"] * 3,
        "item": ["M", "Gift card", "R"],
        "weight": [1, 2, 1],
    },
    "woo-orders.csv": {"user": [ANN] * 2, "session": ["1"] * 2, "item": ["M", "R"]},
    "ga4.json": {"user": ["1.1", "ann", "ann"], "item": ["M", "M", "R"], "meaning": [1, 3, 3]},
    "segment.jsonl": {"user": ["ann"] * 3, "item": ["M", "M", "R"], "meaning": [1, 3, 3]},
    "personalize": {"item": ["M", "R"], "event": ["click", "rating"], "rating": [None, 4]},
}


@pytest.mark.parametrize("words", COMMANDS, ids=lambda words: words[0])
def test_a_recipe_reads_its_export(words, tmp_path):
    (tmp_path / "personalize").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    options = ReadOptions(sql=words[2] if "--sql" in words else None)
    found = read_tables(find_sources(tmp_path / words[0], options), options).interactions
    assert found.select(list(EXPECTED[words[0]])).to_dict(as_series=False) == EXPECTED[words[0]]
    assert "time" in found
    if "ga_session_id" in words[-1]:
        assert found["session"].to_list() == ["17"] * 3


def test_every_export_has_a_recipe():
    assert {words[0] for words in COMMANDS} == set(EXPECTED)
