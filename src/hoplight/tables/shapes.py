"""Layouts whose rows are not yet one event each. Only those that leave no doubt: the rest is for SQL."""

import polars as pl

from hoplight.tables.cells import to_lists, to_text
from hoplight.tables.columns import Column, sample_of
from hoplight.tables.limits import check_cells, check_width
from hoplight.tables.names import ROW_NUMBERS, name_key, unique_names
from hoplight.tables.raw import POSITION, RawTable
from hoplight.tables.roles import ROLES, Fit, chosen_column, matching, name_fit, suggests

_LEAST_MATRIX_COLUMNS = 3


def as_event_rows(raw: RawTable) -> None:
    unnest(raw)
    item = _item_column(raw)
    if item is not None:
        _explode_item_lists(raw, item)
    elif not raw.has_header and not raw.options.columns:
        _unpivot_baskets(raw)
    elif raw.has_header:
        _unpivot_matrix(raw)


def flatten(raw: RawTable) -> None:
    """The fields of nested records become columns, such as `properties.product_id`."""
    while any(dtype == pl.Struct for dtype in raw.frame.dtypes):
        columns = [column for cells in raw.frame for column in _fields_of(cells)]
        check_width(raw, len(columns))
        raw.frame = pl.DataFrame(dict(zip(unique_names(column.name for column in columns), columns, strict=True)))


def _fields_of(cells: pl.Series) -> list[pl.Series]:
    if cells.dtype != pl.Struct:
        return [cells]
    return [field.alias(f"{cells.name}.{field.name}") for field in cells.struct.unnest()]


def unnest(raw: RawTable) -> None:
    """Also gives a row to each record of the list that holds the items, such as an order's lines."""
    flatten(raw)
    while (name := _list_of_events(raw)) is not None:
        _explode(raw, [name])
        raw.notes.append(f"Gave each record of {name!r} its own row.")
        flatten(raw)
        # Segment has properties.product_id for a view, and properties.products[].product_id for an order.
        outer = name.rpartition(".")[0]
        for inner in [field for field in raw.frame.columns if outer and field.startswith(f"{name}.")]:
            if (twin := outer + inner.removeprefix(name)) in raw.frame.columns:
                merged = to_text(raw, raw.frame[inner]).fill_null(to_text(raw, raw.frame[twin]))
                raw.frame = raw.frame.with_columns(merged.alias(twin)).drop(inner)


def _item_column(raw: RawTable) -> str | None:
    chosen = chosen_column(raw.options, raw.table, "item") or raw.declared.get("columns", {}).get("item")
    if chosen and (found := matching(chosen, raw.frame.columns)):
        return found[0]
    best = max(raw.frame.columns, key=lambda name: name_fit(raw.table, "item", name), default=None)
    return best if best is not None and suggests(raw.table, "item", best) else None


def _list_of_events(raw: RawTable) -> str | None:
    lists = {
        name: [f"{name}.{field.name}" for field in dtype.inner.fields]
        for name, dtype in raw.frame.schema.items()
        if isinstance(dtype, pl.List) and isinstance(dtype.inner, pl.Struct)
    }
    item = _item_column(raw) if lists else None
    lacks_item = item is None or item in lists
    chosen = chosen_column(raw.options, raw.table, "item")
    for name, fields in lists.items():
        names_items = chosen in fields or any(name_fit(raw.table, "item", field) >= Fit.KNOWN for field in fields)
        # A list beside the row's own item, such as related products, is not what happened.
        if names_items and (item is None or item in lists or _never_together(raw.frame[name], raw.frame[item])):
            return name
    if lacks_item and (item in lists or len(lists) == 1):
        return item or next(iter(lists))
    return None


def _never_together(lists: pl.Series, items: pl.Series) -> bool:
    return not ((lists.list.len() > 0) & items.is_not_null()).any()


def _explode(raw: RawTable, names: list[str]) -> None:
    check_cells(raw, int(raw.frame[names[0]].list.len().sum()) * raw.frame.width)
    raw.reshape(lambda frame: frame.explode(names, empty_as_null=True))


def _explode_item_lists(raw: RawTable, item: str) -> None:
    """A list of items in each row, perhaps beside lists of their times or events."""
    is_plural = name_key(item).endswith(("items", "products", "ids"))
    pattern = r"^\[.*\]$|[|,]" if is_plural else r"^\[.*,.*\]$"

    def holds_lists(cells: pl.Series) -> bool:
        start = cells.head(100).drop_nulls()
        is_text_list = cells.dtype == pl.String and start.str.contains(pattern).sum() > len(start) / 3
        return bool(is_text_list) or isinstance(cells.dtype, pl.List | pl.Array)

    if not holds_lists(raw.frame[item]):
        return

    def as_lists(cells: pl.Series) -> pl.Series:
        if isinstance(cells.dtype, pl.List | pl.Array):
            return cells.cast(pl.List(cells.dtype.inner))
        return to_lists(raw, cells, ",")

    lists = {cells.name: as_lists(cells) for cells in raw.frame if holds_lists(cells)}
    parallel = [name for name, cells in lists.items() if cells.list.len().eq_missing(lists[item].list.len()).all()]
    raw.frame = raw.frame.with_columns(lists[name] for name in parallel)
    if raw.frame.width == len(parallel):
        raw.frame = raw.frame.with_columns(session=raw.positions)
    _explode(raw, parallel)
    raw.notes.append(f"Gave each item of {item!r} its own row.")


def _unpivot_baskets(raw: RawTable) -> None:
    """Lines of different lengths, whose values may stand in any place."""
    sample = sample_of(raw.frame)
    if sample.width < 2:
        return
    lengths = sample.select(pl.sum_horizontal(pl.all().is_not_null())).to_series()
    first, second, *rest = (to_text(raw, cells).drop_nulls() for cells in sample)
    is_ragged = lengths.filter(lengths > 0).n_unique() > 1
    # In a table, a column's values are of one kind that the next column does not share.
    later = pl.concat([column.alias("") for column in rest or [first]])
    if not is_ragged or second.is_in(later.implode()).sum() < len(second) / 4:
        return
    if len(first) >= 10 and first.is_unique().all():
        raw.reshape(lambda frame: _cells_of(frame.rename({"1": "user"}), "user").select("user", POSITION, item="value"))
        raw.notes.append("Read each line as a user and their items.")
    elif first.is_in(second.implode()).any() and sample.width > 2:
        raw.reshape(lambda frame: _cells_of(frame).select(POSITION, session=POSITION, item="value"))
        raw.notes.append("Read each line as a basket of items.")


def _unpivot_matrix(raw: RawTable) -> None:
    """A row for each user, and a column of ratings or counts for each item."""
    if raw.frame.width <= _LEAST_MATRIX_COLUMNS:
        return
    owner, *items = raw.frame.columns
    role = next((role for role in ("user", "session") if suggests(raw.table, role, owner)), None)
    if role is None and not ROW_NUMBERS.fullmatch(owner) and name_key(owner) != "id":
        return
    if any(name_fit(raw.table, other, name) >= Fit.KNOWN for name in items for other in ROLES[raw.table]):
        return
    columns = [Column(raw, cells) for cells in raw.frame.head(1000).drop(owner)]
    is_scored = all(
        not column.filled or column.is_flag or (column.numbers is not None and column.dates is None)
        for column in columns
    )
    if not is_scored or to_text(raw, raw.frame[owner]).drop_nulls().is_duplicated().any():
        return
    cells = pl.DataFrame({str(place): to_text(raw, raw.frame[name]) for place, name in enumerate(items)})
    rows = _cells_of(cells.with_columns(raw.frame[owner].alias("owner"), raw.positions.alias(POSITION)), "owner")
    rows = rows.filter(~pl.col("value").str.contains(r"(?i)^(0+([.,]0+)?|false|no|n/?a|nan)$"))
    item = pl.Series("item", items).gather(rows["variable"].cast(pl.UInt32))
    raw.frame = pl.DataFrame([rows["owner"].alias(role or "user"), item])
    raw.positions = rows[POSITION]
    if rows["value"].n_unique() > 1:
        numbers = rows["value"].str.replace(",", ".").cast(pl.Float64, strict=False)
        is_counts = (numbers > 10).any() or (numbers == 1).sum() > len(numbers) / 2
        raw.frame = raw.frame.with_columns(rows["value"].alias("weight" if is_counts else "rating"))
    raw.notes.append(f"Read the table as a matrix, with the columns {', '.join(raw.frame.columns)}.")


def _cells_of(frame: pl.DataFrame, *kept: str) -> pl.DataFrame:
    """`variable` and `value` for each filled cell, row by row."""
    return frame.unpivot(index=[*kept, POSITION]).drop_nulls("value").sort(POSITION, maintain_order=True)
