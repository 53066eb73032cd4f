"""Long tables of id, feature and value."""

import polars as pl

from hoplight.tables.cells import to_ids, to_text
from hoplight.tables.limits import check_cells
from hoplight.tables.names import ROW_NUMBERS, name_key, unique_names
from hoplight.tables.raw import RawTable
from hoplight.tables.roles import suggests
from hoplight.tables.times import as_dates

_MOST_FEATURES = 100
_FEATURE_WORDS = ("feature", "property", "attribute", "key", "field", "featurename", "attributename", "metakey")
_VALUE_WORDS = ("value", "val", "featurevalue", "attributevalue", "metavalue")


def pivot_features(raw: RawTable, key: str) -> None:
    """Rows of id, feature and value -> a column for each feature. With a time column, the latest value counts."""
    others = [name for name in raw.frame.columns if name != key]
    times = [name for name in others if suggests("interactions", "time", name)]
    pair = [name for name in others if name not in times and not ROW_NUMBERS.fullmatch(name)]
    if len(pair) != 2 or len(times) > 1:
        return
    feature, value = pair[::-1] if name_key(pair[0]) in _VALUE_WORDS else pair
    is_named = [name_key(feature) in _FEATURE_WORDS, name_key(value) in _VALUE_WORDS]
    if not all(is_named) and not (any(is_named) and raw.frame[key].drop_nulls().is_duplicated().any()):
        return
    texts = {"feature": to_text(raw, raw.frame[feature]), "value": to_text(raw, raw.frame[value])}
    rows = pl.DataFrame({"key": to_ids(raw, raw.frame[key]), **texts, "position": raw.positions})
    if times:
        latest = pl.col("time").eq_missing(pl.col("time").max().over("key", "feature"))
        rows = rows.with_columns(time=as_dates(to_text(raw, raw.frame[times[0]]))).filter(latest).drop("time")
    rows = rows.drop_nulls()
    counts = rows.group_by("feature", maintain_order=True).len().sort("len", descending=True, maintain_order=True)
    features = counts["feature"].head(_MOST_FEATURES)
    raw.count(counts.height - len(features), f"Left out {{}}, beyond the {_MOST_FEATURES} commonest.", "feature")
    cells = rows.filter(pl.col("feature").is_in(features.implode()))
    cells = cells.group_by("key", "feature", maintain_order=True).agg(pl.col("value").str.join("|"))
    wide = rows.unique("key", keep="first", maintain_order=True).select("key", "position")
    check_cells(raw, wide.height * len(features))
    columns = [wide["key"]]
    for name in features:
        values = cells.filter(pl.col("feature") == name)
        columns.append(wide.join(values, on="key", how="left", maintain_order="left")["value"])
    raw.frame = pl.DataFrame(dict(zip(unique_names([key, *features]), columns, strict=True)))
    raw.positions = wide["position"]
    raw.notes.append(f"Gave each {feature!r} its own column, of its {value!r}.")
