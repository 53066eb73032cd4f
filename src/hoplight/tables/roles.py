"""Which column plays which role."""

import re
from collections.abc import Iterable, Mapping
from functools import cache

from hoplight.errors import HoplightError, unknown_name
from hoplight.query import QUERY_FIELDS, SUBJECTS
from hoplight.tables.raw import RawTable
from hoplight.tables.records import ReadOptions

TO_PREDICT = "pairs to predict"
ROLES = {
    "interactions": ("user", "session", "item", "time", "event", "rating", "label", "weight", "event_id"),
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

# What ids are ids of. With a suffix (`movieId`) such a word beats the bare word (`movie`), which may hold a name.
_THINGS = {
    "user": "user customer client member visitor account reader reviewer shopper buyer",
    "session": "session visit basket cart order invoice transaction",
    "item": "item product movie film book article news track song video game anime recipe business stock",
    "impression": "impression request",
    "entity": "entity node",
    "head": "head subject source",
    "relation": "relation predicate",
    "tail": "tail object target",
    "related": "related relateditem relatedproduct similar similaritem",
}
_ID_SUFFIXES = ("id", "no", "nr", "number", "code", "key")
_SYNONYMS = {
    "user": "uid",
    "item": "iid sku asin isbn",
    "time": "timestamp datetime ts eventtime eventtimestamp unixtime unixreviewtime",
    "rating": "ratings stars starrating bookrating userrating",
    "label": "click clicked isclick liked",
    "weight": "quantity qty count plays playcount clicks",
    "title": "name itemname itemtitle productname producttitle movietitle booktitle headline",
    "text": "description productdescription abstract summary overview",
    "name": "entityname label title",
    "relation": "relationship",
    "start": "begin",
    "event": "eventtype eventname action actiontype behavior behaviour behaviortype behaviourtype interactiontype",
    "event_id": "eventuuid messageid insertid",
}
_LAST_RESORTS = {
    "interactions.time": "date eventdate invoicedate orderdate purchasedate transactiondate createdat ratedat",
    "interactions.user": "username",
    "impressions.time": "date eventdate createdat",
    "items.item": "id",
    "users.user": "id",
    "candidates.item": "id",
    "entities.entity": "id",
}
_RATING_OR_WEIGHT = ("score", "value")


def name_key(header: str) -> str:
    """A header without its letter case, spacing, remark in brackets or `:token` type."""
    return re.sub(r":(token|float)(_seq)?$|\(.*\)$|[\W_]", "", header.strip().casefold())


@cache
def _names(table: str, role: str) -> tuple[set[str], ...]:
    """The name keys that suggest a role, surest first."""
    things = _THINGS.get(role, "").split()
    if (table, role) == ("queries", "session"):
        return {role}, set(), set()  # It is a list of items here, which `session_id` is not.
    return (
        {name_key(role)},
        {thing + suffix for thing in things for suffix in _ID_SUFFIXES} | set(_SYNONYMS.get(role, "").split()),
        {*things, *_LAST_RESORTS.get(f"{table}.{role}", "").split()},
    )


def suggests(table: str, role: str, header: str) -> bool:
    return any(name_key(header) in names for names in _names(table, role))


def chosen_column(options: ReadOptions, table: str, role: str) -> str | None:
    return options.columns.get(f"{table}.{role}", options.columns.get(role))


def _chosen(raw: RawTable, role: str) -> str | None:
    return chosen_column(raw.options, raw.table, role)


def named_roles(raw: RawTable, cells: Iterable[str]) -> set[str]:
    """The roles that a row would name, were it the header."""
    keys = {name_key(cell) for cell in cells} - {""}
    return {
        role
        for role in ROLES[raw.table]
        if name_key(_chosen(raw, role) or "") in keys or any(keys & names for names in _names(raw.table, role))
    }


def names_enough(raw: RawTable, cells: Iterable[str]) -> bool:
    roles = named_roles(raw, cells)
    return all(roles.intersection(group) for group in NEEDS[raw.table])


def matching(name: str, headers: list[str]) -> list[str]:
    """The headers that a name given by the user can mean."""
    return [name] if name in headers else [header for header in headers if name_key(header) == name_key(name)]


def check_role_names(columns: Mapping[str, str]) -> None:
    for key in columns:
        table, _, role = key.rpartition(".")
        if table and table not in ROLES:
            raise unknown_name("table", table, [name for name in ROLES if name != TO_PREDICT])
        known = ROLES[table] if table else tuple(dict.fromkeys(role for roles in ROLES.values() for role in roles))
        if role not in known:
            raise HoplightError(f"--column {key}={columns[key]}: {unknown_name('role', role, known)}")


def assign_roles(raw: RawTable) -> dict[str, str]:
    """Role -> header, in the order of the table's roles. The user's choices come first, then the surest names."""
    headers, found = raw.frame.columns, dict[str, str]()

    def take(role: str, candidates: list[str]) -> None:
        if len(candidates) > 1:
            raise raw.error(
                f"{' and '.join(map(repr, candidates))} could each be the {role}. Choose one with --column {role}=NAME."
            )
        if candidates:
            found[role] = candidates[0]

    for role in ROLES[raw.table]:
        if chosen := _chosen(raw, role):
            take(role, matching(chosen, headers))
            if role not in found and f"{raw.table}.{role}" in raw.options.columns:
                raise raw.error(f"--column {raw.table}.{role}={chosen}: {unknown_name('column', chosen, headers)}")
    for sureness in range(3):
        for role in ROLES[raw.table]:
            if role not in found and _chosen(raw, role) != "":
                names = _names(raw.table, role)[sureness]
                take(role, [name for name in headers if name_key(name) in names and name not in found.values()])
                if role in found and sureness:
                    raw.notes.append(f"Took column {found[role]!r} as the {role}.")

    for group in NEEDS[raw.table]:
        if not found.keys() & group:
            raise raw.error(
                f"no column holds the {' or '.join(group)}. The columns are: {', '.join(headers) or '(none)'}. "
                f"Name the right one with --column {group[0]}=NAME."
            )
    if raw.table == "interactions" and not any(
        role in found or _chosen(raw, role) == "" for role in ("rating", "weight")
    ):
        for name in headers:
            if name_key(name) in _RATING_OR_WEIGHT and name not in found.values():
                raise raw.error(
                    f"{name!r} could be a rating or a weight. Pass --column rating={name} or --column weight={name}, "
                    "or --column rating= to leave it out."
                )
    return {role: found[role] for role in ROLES[raw.table] if role in found}
