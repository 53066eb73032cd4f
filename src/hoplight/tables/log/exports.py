"""The items table inside a flat export, where every event repeats its item's title, category and so on."""

import re
from dataclasses import replace

import polars as pl

from hoplight.tables.cells import to_text
from hoplight.tables.columns import Column
from hoplight.tables.names import name_key, unique_names
from hoplight.tables.raw import RawTable
from hoplight.tables.roles import chosen_column, matching, suggests

EXPORTED_ROLES = ("title", "text")
_SAMPLE_ROWS = 100_000
_AGREEMENT = 0.9  # Real exports hold typos, renamed products and remarks such as "damaged".
_AGREEMENT_IF_NAMED = 0.5
_EXPLAINED = 0.5
_LONGEST_TITLE = 100
_NOT_A_UNIT_PRICE = {"total", "subtotal", "order", "shipping", "extended", "basket", "cart"}
_ITEM_WORDS = ("category", "subcategory", "genre", "genres", "brand", "tags", "author", "artist")


def item_columns(raw: RawTable, item: str, new: list[str], others: list[str]) -> list[str]:
    """Those of the new columns whose value follows from the item, and any other that the user has chosen."""
    given = filter(None, (_chosen(raw, role) for role in EXPORTED_ROLES))
    asked = {header for name in given for header in matching(name, others)}
    sample = pl.DataFrame([raw.frame[name] for name in (item, *new)]).gather_every(raw.frame.height // _SAMPLE_ROWS + 1)
    following = [name for name in new if _is_price(raw, sample[name]) or _follows_item(raw, sample[item], sample[name])]
    return [name for name in others if name in asked or name in following]


def items_of(raw: RawTable, items: pl.Series, columns: list[str]) -> RawTable:
    """One row an item, with the commonest value in each column."""
    firsts = items.arg_unique()
    frame = items.gather(firsts).to_frame("item")
    table = raw.derive("items", frame, raw.positions.gather(firsts))
    # `properties.brand` is the item's `brand`.
    fields = [name.rpartition(".")[2] if re.fullmatch(r"(\w+\.)+[a-zA-Z]\w*", name) else name for name in columns]
    for name, field in zip(columns, unique_names(["item", *fields])[1:], strict=True):
        counts = _value_counts(raw, items, raw.frame[name])
        commonest = counts.sort("rows", descending=True, maintain_order=True).unique("item", keep="first")
        overruled = int(counts["rows"].sum()) - int(commonest["rows"].sum())
        table.count(overruled, f"Kept each item's commonest {name!r}, from which {{}} differed.")
        frame = frame.join(
            commonest.select("item", pl.col("value").alias(field)), "item", "left", maintain_order="left"
        )
    chosen = _title_and_text(raw, frame)
    table.notes += [f"Took column {name!r} as the {role}." for role, name in chosen.items() if name not in ("", role)]
    return replace(table, frame=frame, options=replace(raw.options, columns={"item": "item", **chosen}))


def _title_and_text(raw: RawTable, items: pl.DataFrame) -> dict[str, str]:
    """Settled here, since two columns that could each be the title need not stop the events from being read."""
    chosen = {role: name for role in EXPORTED_ROLES if (name := _chosen(raw, role)) is not None}
    for role in EXPORTED_ROLES:
        named = [name for name in items.columns if suggests("items", role, name) and name not in chosen.values()]
        if role not in chosen and named:
            chosen[role] = min(named, key=lambda name: name_key(name) != role)
    # In a shop's export, a short Description is what the item is called.
    if "title" not in chosen and _chosen(raw, "text") is None and "text" in chosen and _is_short(items[chosen["text"]]):
        return {"title": chosen["text"], "text": ""}
    return chosen


def _chosen(raw: RawTable, role: str) -> str | None:
    chosen = chosen_column(raw.options, "items", role)
    declared: str | None = raw.options.section("items").get("columns", {}).get(role)
    return declared if chosen is None and declared in ("", *raw.frame.columns) else chosen


def _is_price(raw: RawTable, cells: pl.Series) -> bool:
    """A line's price moves with offers and quantities, and the item still has a usual one."""
    column = Column(raw, cells)
    is_named = name_key(cells.name).endswith("price") and not _NOT_A_UNIT_PRICE.intersection(column.words)
    return is_named and not name_key(cells.name).startswith("total") and column.numbers is not None


def _is_short(text: pl.Series) -> bool:
    return bool((text.str.len_chars() <= _LONGEST_TITLE).sum() >= _AGREEMENT * text.count())


def _value_counts(raw: RawTable, items: pl.Series, cells: pl.Series) -> pl.DataFrame:
    pairs = pl.DataFrame({"item": items, "value": to_text(raw, cells)}).drop_nulls()
    return pairs.group_by("item", "value", maintain_order=True).len("rows")


def _follows_item(raw: RawTable, items: pl.Series, cells: pl.Series) -> bool:
    if cells.dtype in (pl.Binary, pl.Duration, pl.Object):
        return False
    counts = _value_counts(raw, items, cells)
    if counts.is_empty():
        return False
    rows = int(counts["rows"].sum())
    commonest = counts.group_by("item").agg(pl.col("rows").max())["rows"]
    # An item's first row agrees with itself, so only its further rows are evidence.
    further = rows - len(commonest)
    misses = rows - int(commonest.sum())
    if name_key(cells.name) in _ITEM_WORDS or any(suggests("items", role, cells.name) for role in EXPORTED_ROLES):
        return misses <= (1 - _AGREEMENT_IF_NAMED) * further if further else name_key(cells.name) != "name"
    # A customer's country that is nearly always the same agrees with every item, and is explained by none.
    blind_misses = rows - counts.group_by("value").agg(pl.col("rows").sum()).select(pl.max("rows")).item()
    return further > 0 and misses <= (1 - _AGREEMENT) * further and bool(misses < (1 - _EXPLAINED) * blind_misses)
