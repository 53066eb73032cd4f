"""Taking rows into a catalogue, by the cheapest way that they allow: revising, appending, or merging whole tables."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from hoplight.data.additions import entities_of, is_about, rows_with
from hoplight.data.appending import appended
from hoplight.data.arrays import Bools, Ints
from hoplight.data.catalogue import Catalogue, latest_of, relations_in, titles_among
from hoplight.data.id_index import indexed_if_large

Revisable: TypeAlias = Callable[[Catalogue, str], bool]
"""Whether a column's values may change while the graph stays as it is."""
Sources: TypeAlias = Mapping[str, pl.DataFrame]

# Indexing again then costs at most ten times an item's share for each one added, and no index is far out of date.
_MOST_ADDED_SHARE = 0.1


def nothing_revisable(catalogue: Catalogue, column: str) -> bool:
    return False


def extended(
    catalogue: Catalogue,
    items: pl.DataFrame,
    times: pl.DataFrame,
    sources: Sources,
    is_revisable: Revisable = nothing_revisable,
) -> Catalogue:
    """With new items after the old, which keep their numbers. A value given for an old item replaces its own.

    `items` must have the catalogue's types, as `in_own_types` gives them, and `times` the same rows. The result is a
    revision if they differ from the catalogue's only in columns that are revisable.
    """
    items = _without_empty_columns(items)
    codes = catalogue.items.encode(items["item"])
    is_new = codes < 0
    known, known_codes = items.filter(~is_new), codes[~is_new]
    differing = _differing(catalogue, known, known_codes)
    can_revise = differing is not None and all(is_revisable(catalogue, name) for name in differing)
    further = _further_rows(catalogue, items["item"].filter(is_new), sources) if can_revise else None
    if further is None:
        return _merged(catalogue, items, times, sources, is_new)
    revised = _revised(catalogue, known.select(differing), times.filter(~is_new), known_codes)
    return _appended(revised, items.filter(is_new), times.filter(is_new), further) if is_new.any() else revised


def _without_empty_columns(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.select(column for column in rows if column.count() or column.name == "item")


def _differing(catalogue: Catalogue, items: pl.DataFrame, codes: Ints) -> list[str] | None:
    """The columns in which these known items get other values. None if there is a new column, or a first title."""
    if not set(items.columns) <= set(catalogue.table.columns):
        return None
    known = catalogue.table.select(items.columns)[codes]
    if "title" in items.columns and (known["title"].is_null() & items["title"].is_not_null()).any():
        return None
    return [new.name for new in items if (new.is_not_null() & new.ne_missing(known[new.name])).any()]


def _further_rows(catalogue: Catalogue, new_items: pl.Series, sources: Sources) -> Sources | None:
    """The rows to append to the graph's tables. None if they change what is indexed, or the new items are too many."""
    if new_items.is_empty():
        return None if sources else {}
    if len(catalogue) + len(new_items) > (1 + _MOST_ADDED_SHARE) * len(_indexed(catalogue)):
        return None
    further = dict(sources)
    if "entities" in further:
        further["entities"] = _unheard(catalogue, "entities", further["entities"])
    others = None
    if "graph" in further:
        is_own = is_about(entities_of(new_items, {**catalogue.sources, **sources}))
        others = _unheard(catalogue, "graph", further["graph"].filter(~is_own))
        further["graph"] = pl.concat([further["graph"].filter(is_own), others])
    return None if _change_known_nodes(catalogue, further, others) else further


def _indexed(catalogue: Catalogue) -> Catalogue:
    return catalogue.origin if catalogue.indexed is None else catalogue.indexed


def _unheard(catalogue: Catalogue, name: str, rows: pl.DataFrame) -> pl.DataFrame:
    """Those that the catalogue's table of this name lacks."""
    if name not in catalogue.sources or rows.is_empty():
        return rows
    key = rows.to_series()
    return rows.join(rows_with(catalogue.sources[name], key.name, key), on=rows.columns, how="anti")


def _change_known_nodes(catalogue: Catalogue, sources: Sources, triples: pl.DataFrame | None) -> bool:
    """Whether these rows link a known item or name a known entity, or the `triples` join two of those."""

    def are_indexed(entities: pl.Series) -> Bools:
        return _indexed(catalogue).entity_nodes(entities) >= 0

    if "links" in sources and "links" not in catalogue.sources:
        return True
    for name in sources.keys() & {"links", "mentions"}:
        if (catalogue.items.encode(sources[name]["item"]) >= 0).any():
            return True
    if "entities" in sources and len(named := sources["entities"]["entity"]):
        has_names = "entities" in catalogue.sources and len(rows_with(catalogue.sources["entities"], "entity", named))
        if has_names or are_indexed(named).any():
            return True
    if triples is None or triples.is_empty():
        return False
    return bool((are_indexed(triples["head"]) & are_indexed(triples["tail"])).any())


def _revised(catalogue: Catalogue, values: pl.DataFrame, times: pl.DataFrame, codes: Ints) -> Catalogue:
    times = _without_empty_columns(times)
    if not values.width and times.width == 1:
        return catalogue
    all_times = catalogue.times.with_columns(_replaced(catalogue.times, times.drop("item"), codes))
    revised = catalogue.revised(_replaced(catalogue.table, values, codes), all_times)
    return revised.knowing(latest_time=max(catalogue.latest_time, latest_of(times)))


def _replaced(table: pl.DataFrame, values: pl.DataFrame, codes: Ints) -> pl.DataFrame:
    """The whole columns that `values` names, with each value that it gives at its row's code."""
    columns = []
    for given in values:
        known = table[given.name] if given.name in table.columns else given.clear(len(table))
        places = np.arange(len(table), dtype=np.uint32)
        places[codes[given.is_not_null().to_numpy()]] = len(table) + np.arange(given.count())
        columns.append(pl.concat([known, given.drop_nulls()]).rechunk()[pl.Series(places)])
    return pl.DataFrame(columns)


def _appended(catalogue: Catalogue, items: pl.DataFrame, times: pl.DataFrame, sources: Sources) -> Catalogue:
    """With these new items, for which it lengthens what has been worked out about the others."""
    times = _without_empty_columns(times)
    table = appended(catalogue.table, items)
    added = table.slice(len(catalogue))
    known: dict[str, Any] = {
        "items": indexed_if_large(catalogue.items).extended(items["item"]),
        "latest_time": max(catalogue.latest_time, latest_of(times)),
        "given_relations": catalogue.given_relations | relations_in(sources),
        "coded_columns": {name: one.extended(added[name]) for name, one in catalogue.coded_columns.copy().items()},
    }
    if catalogue.has_features:
        known["has_features"] = True
    longer = {name: appended(catalogue.sources.get(name, rows.clear()), rows) for name, rows in sources.items()}
    grown = Catalogue(
        table,
        {**catalogue.sources, **longer},
        catalogue.founders,
        appended(catalogue.times, times),
        revisions=catalogue.revisions,
        indexed=_indexed(catalogue),
    )
    names = added["title"].fill_null(added["item"]).alias("name")
    # An entity names any item of its own that has no title.
    if "entities" in grown.sources and added["title"].has_nulls():
        names = grown.addition(len(catalogue)).graph.nodes["name"].head(len(added))
    titles = titles_among(names, added["item"])
    return grown.knowing(**known, names=appended(catalogue.names, names), titles=appended(catalogue.titles, titles))


def _merged(
    catalogue: Catalogue, items: pl.DataFrame, times: pl.DataFrame, sources: Sources, is_new: Bools
) -> Catalogue:
    table = _updated(catalogue.table, items, is_new)
    times = _updated(catalogue.times, times, is_new)
    merged = _merged_sources(catalogue, sources)
    has_same_graph = all(name in catalogue.sources and merged[name].equals(catalogue.sources[name]) for name in sources)
    if has_same_graph and table.equals(catalogue.table):
        return catalogue if times.equals(catalogue.times) else catalogue.revised(pl.DataFrame(), times)
    return Catalogue(table, merged, catalogue.founders, times).knowing(items=catalogue.items.extended(items["item"]))


def _updated(table: pl.DataFrame, rows: pl.DataFrame, is_new: Bools) -> pl.DataFrame:
    added = (pl.lit(None, kind).alias(name) for name, kind in rows.schema.items() if name not in table.columns)
    table = table.with_columns(added)
    if rows.width > 1 and not is_new.all():
        table = table.update(rows, on="item")
    return pl.concat([table, rows.filter(is_new)], how="diagonal").rechunk()


def _merged_sources(catalogue: Catalogue, sources: Sources) -> Sources:
    merged = dict(catalogue.sources)
    if "links" in sources and "links" not in merged:
        unlinked = catalogue.table.select("item").join(sources["links"], on="item", how="anti")
        merged["links"] = unlinked.with_columns(entity="item")
    for name, rows in sources.items():
        both = pl.concat([merged.get(name, rows.clear()), rows], how="diagonal")
        merged[name] = both.unique("entity" if name == "entities" else None, keep="last", maintain_order=True)
    return merged
