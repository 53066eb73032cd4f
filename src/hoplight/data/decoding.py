"""From numbered data back to tables with raw ids."""

import polars as pl

from hoplight.data.catalogue import Catalogue
from hoplight.data.event_rows import GROUPS
from hoplight.data.events import Events
from hoplight.data.people import People
from hoplight.data.vocabulary import Vocabulary
from hoplight.tables.meanings import Meaning
from hoplight.tables.people import ATTRIBUTE
from hoplight.tables.roles import ROLES


def table_of(
    name: str, catalogue: Catalogue, users: Vocabulary, events: Events, pairs: pl.DataFrame, people: People
) -> pl.DataFrame:
    """A table that was not given has its roles' columns, and no rows."""
    if name in ("interactions", "impressions"):
        return _log(name, catalogue.items, users, events)
    if name == "items":
        return catalogue.table
    if name == "pairs":
        return pl.DataFrame({side.name: catalogue.items.ids.gather(side) for side in pairs})
    if name == "users" and len(people.facts):
        values = people.facts.group_by("user", "name", maintain_order=True).agg("value")
        return values.pivot("name", index="user", values="value")
    return catalogue.sources.get(name, pl.DataFrame(schema=dict.fromkeys(ROLES[name], pl.String)))


def _log(name: str, items: Vocabulary, users: Vocabulary, events: Events) -> pl.DataFrame:
    rows = events.rows.cast({pl.Categorical: pl.String}).with_columns(
        *(events.raw_ids(group) for group in GROUPS),
        user=users.ids.gather(events.rows["user"].replace(-1, None)),
        item=items.ids.gather(events.rows["item"]),
        positive=events.liked,
    )
    if "meaning" in rows.columns:
        words = {int(meaning): meaning.word for meaning in Meaning}
        rows = rows.with_columns(pl.col("meaning").replace_strict(words, default=None, return_dtype=pl.String))
    is_shown = pl.col("impression").is_not_null()
    names_an_event = pl.col("event").is_not_null() if "event" in rows.columns else pl.lit(False)
    rows = rows.filter(is_shown if name == "impressions" else ~is_shown | names_an_event)
    filled = [
        role for role in (*ROLES[name], "meaning") if role in rows.columns and (role == "item" or rows[role].count())
    ]
    attributes = {column.removeprefix(ATTRIBUTE): column for column in rows.columns if column.startswith(ATTRIBUTE)}
    unclashing = {plain: column for plain, column in attributes.items() if plain not in (*filled, "positive")}
    return rows.select(*filled, "positive", **unclashing)
