"""What was on screen beside each event, and the clicks that the interactions and the impressions both hold."""

import polars as pl

from hoplight.tables.raw import RawTable
from hoplight.tables.rows import with_text_ids


def add_impressions(raw: RawTable, rows: pl.DataFrame) -> None:
    """From each row's `shown` items and its `position` in the source. The row's own item keeps its kind of event."""
    moment = pl.col("time").dt.epoch("us").fill_null(pl.col("position")) if "time" in rows else pl.col("position")
    lists = with_text_ids(rows.filter(pl.col("shown").list.len() > 0, pl.col("user").is_not_null()))
    cells = lists.with_columns(impression=pl.concat_str("user", "item", moment, separator="@")).explode("shown")
    is_own = pl.col("shown") == pl.col("item")
    impressions = cells.select(
        "impression",
        "user",
        pl.col("shown").alias("item"),
        is_own.alias("label"),
        *(["time"] if "time" in rows else []),
        *(pl.when(is_own).then(name) for name in ("event", "meaning") if name in rows),
    )
    raw.add("impressions", impressions, cells["position"]).is_clean = True


def with_clicks_once(
    interactions: pl.DataFrame, impressions: pl.DataFrame, is_one_source: bool
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A click that both tables hold is one event. It stays among the interactions, and takes its `impression` along.

    Tables from different sources need times to show that two rows are the same click.
    """
    keys = [name for name in ("user", "item", "time", "event") if name in interactions and name in impressions]
    if "user" not in keys or not (is_one_source or "time" in keys):
        return interactions, impressions

    def clicks(rows: pl.DataFrame, name: str) -> pl.DataFrame:
        is_click = rows["label"].fill_null(True) if "label" in rows else True
        numbered = with_text_ids(rows.select(keys)).with_row_index(name).filter(is_click)
        return numbered.with_columns(repeat=pl.int_range(pl.len()).over(keys))

    twins = clicks(interactions, "interaction").join(clicks(impressions, "shown"), [*keys, "repeat"])
    if twins.is_empty():
        return interactions, impressions
    ids = pl.repeat(None, interactions.height, dtype=pl.String, eager=True)
    ids.scatter(twins["interaction"], impressions["impression"].gather(twins["shown"]))
    other_labels = pl.col("label") if "label" in interactions else None
    label = pl.when(ids.is_not_null()).then(True).otherwise(other_labels)
    is_twin = pl.int_range(pl.len()).is_in(twins["shown"].implode())
    return interactions.with_columns(impression=ids, label=label), impressions.filter(~is_twin)
