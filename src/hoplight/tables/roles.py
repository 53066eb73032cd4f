"""The roles of each table, and what a column's name says about its role."""

from collections.abc import Iterable, Mapping
from enum import IntEnum
from functools import lru_cache

from hoplight.errors import HoplightError, unknown_name
from hoplight.query import QUERY_FIELDS, SUBJECTS
from hoplight.tables.names import ID_WORDS, name_key, subject_of, words_of
from hoplight.tables.raw import RawTable
from hoplight.tables.records import TABLES, ReadOptions

TO_PREDICT = "pairs to predict"
LOG_IDS = ("user", "session", "item")
HELPER_ROLES = ("anonymous", "item_name", "date", "status", "cancelled", "refused", "shown")
"""Columns of a log that complete or drop its rows, and are not in the clean table."""
ROLES = {
    "interactions": (
        "user",
        "session",
        "item",
        "time",
        "event",
        "rating",
        "label",
        "weight",
        "event_id",
        *HELPER_ROLES,
    ),
    "users": ("user",),
    "items": ("item", "title", "text"),
    "graph": ("head", "relation", "tail"),
    "links": ("item", "entity"),
    "entities": ("entity", "name"),
    "mentions": ("item", "entity", "start", "end"),
    "impressions": ("impression", "user", "item", "label", "time"),
    "pairs": ("item", "related"),
    "queries": tuple(QUERY_FIELDS),
    "candidates": ("item",),
    TO_PREDICT: ("user", "history", "ratings", "item"),
}
# A table needs one role out of each group.
NEEDS: dict[str, list[tuple[str, ...]]] = {
    **{table: [(role,) for role in roles] for table, roles in ROLES.items()},
    "interactions": [("item",), ("user", "session")],
    "items": [("item",)],
    "impressions": [("impression",), ("user",), ("item",), ("label",)],
    "queries": [SUBJECTS],
    TO_PREDICT: [("item",), ("user", "history")],
}


class Fit(IntEnum):
    """How surely a name points to a role."""

    NONE = 0
    QUALIFIED = 1
    """A known name after other words: `parent_asin`."""
    BARE = 2
    """A word such as `movie`, whose column may hold names."""
    KNOWN = 3
    """`movieId`, `sku`."""
    OWN = 4


# What ids are ids of.
_THINGS = {
    "user": "user customer client member visitor account reader reviewer shopper buyer household listener player "
    "subscriber person patron viewer",
    "session": "session visit basket cart order invoice transaction receipt",
    "item": "item product movie film book article news track song video game anime recipe business stock",
    "impression": "impression request",
    "entity": "entity node",
    "head": "head subject source",
    "relation": "relation predicate",
    "tail": "tail object target",
    "related": "related relateditem relatedproduct similar similaritem",
}
_SYNONYMS = {
    "user": "uid",
    "item": "iid sku asin isbn",
    "time": "timestamp datetime ts eventtime eventtimestamp unixtime unixreviewtime",
    "rating": "ratings stars star starrating bookrating userrating overall",
    "label": "click clicked isclick liked",
    "weight": "quantity qty count plays playcount clicks units",
    "title": "name itemname itemtitle productname producttitle movietitle booktitle headline",
    "text": "description productdescription abstract summary overview",
    "name": "entityname label title",
    "relation": "relationship",
    "start": "begin",
    "event": "eventtype eventname action actiontype behavior behaviour behaviortype behaviourtype interactiontype",
    "event_id": "eventuuid messageid insertid",
    "anonymous": "anonymousid anonid userpseudoid pseudoid cookieid",
    "shown": "impression impressions",
}
_LAST_RESORTS = {
    "interactions.time": "date eventdate invoicedate orderdate purchasedate transactiondate createdat ratedat",
    "interactions.user": "username",
    "interactions.item": "items products",
    "impressions.time": "date eventdate createdat",
    "items.item": "id",
    "users.user": "id",
    "candidates.item": "id",
    "entities.entity": "id",
}
# The last words that keep their meaning after others.
_ENDINGS = {
    "user": "uid",
    "session": "session",
    "item": "sku asin isbn",
    "time": "time timestamp datetime date ts",
    "rating": "rating stars",
    "weight": "quantity qty",
}


@lru_cache(maxsize=1024)
def _names(table: str, role: str) -> dict[str, Fit]:
    things = _THINGS.get(role, "").split()
    if (table, role) == ("queries", "session"):
        return {role: Fit.OWN}  # It is a list of items here, which `session_id` is not.
    return (
        dict.fromkeys([*things, *_LAST_RESORTS.get(f"{table}.{role}", "").split()], Fit.BARE)
        | dict.fromkeys([thing + word for thing in things for word in ID_WORDS], Fit.KNOWN)
        | dict.fromkeys(_SYNONYMS.get(role, "").split(), Fit.KNOWN)
        | {name_key(role): Fit.OWN}
    )


@lru_cache(maxsize=65_536)
def name_fit(table: str, role: str, header: str) -> Fit:
    names, words = _names(table, role), words_of(header)
    if fit := names.get(name_key(header)):
        return fit
    if role == "title" and len(words) > 1 and words[-1] in ("name", "title"):
        return Fit.QUALIFIED if words[-2].removesuffix("s").endswith(tuple(_THINGS["item"].split())) else Fit.NONE
    if table in ("items", "users") and role == ROLES[table][0]:
        return min(name_fit("interactions", role, header), Fit.QUALIFIED)
    if table != "interactions" or not words:
        return Fit.NONE
    if "." in header and (fit := names.get(name_key(header.rpartition(".")[2]))):  # A field of a nested record.
        return min(fit, Fit.KNOWN)
    subject = subject_of(header)
    is_id_of_thing = words[-1] in ID_WORDS and role in _THINGS and is_thing(role, subject)
    return Fit.QUALIFIED if is_id_of_thing or subject in _ENDINGS.get(role, "").split() else Fit.NONE


def suggests(table: str, role: str, header: str) -> bool:
    return name_fit(table, role, header) > Fit.NONE


def is_thing(role: str, word: str) -> bool:
    """Whether the word, or its singular, is what the role's ids are ids of."""
    return bool({word, word.removesuffix("s"), word.removesuffix("es")} & {*_THINGS[role].split()})


def chosen_column(options: ReadOptions, table: str, role: str) -> str | None:
    chosen = options.columns.get(role)
    if chosen and chosen.isdecimal() and table in TABLES[1:] and role in ROLES["interactions"]:
        chosen = None  # A position in the log says nothing about other tables.
    return options.columns.get(f"{table}.{role}", chosen)


def named_roles(raw: RawTable, cells: Iterable[str], least: Fit = Fit.BARE) -> set[str]:
    """The roles that a row would name, were it the header."""
    names = [cell for cell in cells if name_key(cell) and not name_key(cell).isdecimal()]
    keys = set(map(name_key, names))
    declared = raw.declared.get("columns", {})
    return {
        role
        for role in ROLES[raw.table]
        if name_key(chosen_column(raw.options, raw.table, role) or declared.get(role, "")) in keys
        or any(name_fit(raw.table, role, name) >= least for name in names)
    }


def names_enough(raw: RawTable, cells: Iterable[str]) -> bool:
    roles = named_roles(raw, cells, Fit.QUALIFIED)
    return all(roles.intersection(group) for group in NEEDS[raw.table])


def matching(name: str, headers: list[str]) -> list[str]:
    """The headers that a name or a position given by the user can mean."""
    if name in headers:
        return [name]
    if name.isdecimal() and len(name) < 6:
        return headers[int(name) - 1 : int(name)]
    return [header for header in headers if name_key(header) == name_key(name)]


def check_role_names(columns: Mapping[str, str]) -> None:
    for key in columns:
        table, _, role = key.rpartition(".")
        if table and table not in ROLES:
            raise unknown_name("table", table, [name for name in ROLES if name != TO_PREDICT])
        known = ROLES[table] if table else tuple(dict.fromkeys(role for roles in ROLES.values() for role in roles))
        if role not in known:
            raise HoplightError(f"--column {key}={columns[key]}: {unknown_name('role', role, known)}")
