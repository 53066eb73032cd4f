"""What counts as interest once returns and refusals are taken into account."""

import numpy as np
import polars as pl
import pytest

import hoplight
from hoplight.data.kinds import Kind, settle
from tests.logs.shop import background, dataset, fit, listed, row


def positives(*events):
    rows = [row("u", "a", when, *event[:1], weight=event[1]) for when, event in enumerate(events)]
    table = dataset([*rows, row("v", "b", 50, weight=1)]).table("interactions")
    return table["positive"].to_list()[:-1]


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([("view", 1), ("purchase", 1), ("refund", 1)], [False, False, False]),
        ([("purchase", 3), ("purchase", -1)], [True, False]),
        ([("purchase", 1), ("purchase", 2), ("purchase", -2)], [True, False, False]),
        ([("purchase", 1), ("return", 1), ("purchase", 1)], [False, False, True]),
        ([("cart", 1), ("purchase", 1), ("remove_from_cart", 1)], [False, True, False]),
        ([("view", 1), ("cart", 1), ("remove_from_cart", 1)], [True, False, False]),
        ([("view", 1), ("dislike", 1), ("view", 1)], [False, False, False]),
        ([("play", 1), ("skip", 1), ("like", 1)], [True, False, True]),
        ([("impression", 1)], [False]),
    ],
)
def test_an_undo_or_a_refusal_takes_back_what_came_before(events, expected):
    assert positives(*events) == expected


def test_returns_never_take_back_more_than_was_bought():
    rng = np.random.default_rng(0)
    owners, items = rng.integers(40, size=(2, 6000))
    kinds = rng.choice([Kind.CONVERSION, Kind.CONVERSION, Kind.UNDO], 6000).astype(np.int8)
    quantities = rng.integers(1, 5, 6000).astype(np.float64)
    stock = np.zeros((40, 40))
    for owner, item, kind, quantity in zip(owners, items, kinds, quantities, strict=True):
        stock[owner, item] = max(0, stock[owner, item] + (quantity if kind == Kind.CONVERSION else -quantity))
    settled, left, _ = settle(owners, items, np.arange(6000), kinds, quantities)
    standing = np.bincount(owners * 40 + items, left * (settled == Kind.CONVERSION), 1600)
    assert standing.tolist() == stock.ravel().tolist()


def test_a_return_from_before_the_log_is_counted_and_not_offered_again():
    rows = [*background(), row("u0", "old", 3, "refund"), *(row(f"u{n}", "old", 69) for n in range(1, 60))]
    assert any("1 returns of what the log has no earlier" in note for note in dataset(rows).report[0].notes)
    model = fit(rows, "popular")
    assert listed(model, user="u70", k=1) == ["old"]
    assert "old" not in listed(model, user="u0", k=100)


def test_the_table_has_raw_ids_and_every_row():
    rows = [row("007", "a", 0, "View", country="FR"), row("007", "a", 1, "dislike", country="FR"), row("8", "b", 2)]
    table = dataset(rows).table("interactions")
    assert table.select("user", "item", "event", "meaning", "positive").rows() == [
        ("007", "a", "view", "view", False),
        ("007", "a", "dislike", "negative", False),
        ("8", "b", "purchase", "conversion", True),
    ]
    assert dataset(rows).table("items")["item"].to_list() == ["a", "b"]
    with pytest.raises(hoplight.HoplightError, match="Did you mean 'items'"):
        dataset(rows).table("itms")


def test_the_target_is_the_strongest_kind_with_enough_rows_unless_one_is_named():
    views = [one | {"event": "view"} for one in background()]
    carts = [one | {"event": "cart"} for one in background(each=1, seed=1)]
    assert dataset([*views, *carts, row("u1", "i1", 5)]).events.policy.target == ("cart",)
    assert dataset([*views, *carts, *background(each=1, seed=2)]).events.policy.target == ("purchase",)
    assert fit([*views, *carts], "popular", target="View").data.events.policy.target == ("view",)
    with pytest.raises(hoplight.HoplightError, match="target event"):
        fit(views, "popular", target="buy")


def test_how_much_a_kind_says_is_learned():
    """Here a wish list leads to a purchase and a cart does not, whatever one might expect."""
    rows = background()
    for user in range(60):
        rows += [row(f"u{user}", f"w{user}", 10, "wishlist"), row(f"u{user}", f"w{user}", 11)]
        rows += [row(f"u{user}", f"c{user}", 10, "cart")]
    rows += [row("u70", "w1", 69, "wishlist"), row("u70", "c1", 69, "cart")]
    model = fit(rows, hoplight.Repeat(popularity=0))
    lists = model.recommend(user="u70", k=2, explain=True)
    assert lists.select("item", "reason").rows() == [("w1", "You saved this"), ("c1", "You added this to your cart")]


def test_a_saved_model_keeps_its_policy_and_an_update_keeps_it_too(tmp_path):
    fit(background(), "itemknn", repeats=True).save(tmp_path / "model")
    later = hoplight.Dataset(pl.DataFrame([row("u0", "i1", 80, "Add to cart")]))
    policy = hoplight.update(hoplight.load(tmp_path / "model"), later, quiet=True).data.events.policy
    assert (policy.allows_repeats, policy.target, list(policy.meanings)) == (
        True,
        ("purchase",),
        ["purchase", "add_to_cart"],
    )
