"""From an export of any layout to the clean interactions table."""

import polars as pl

from hoplight.tables.assignment import Assignment, as_option
from hoplight.tables.cells import to_labels, to_lists, trim
from hoplight.tables.log.events import in_time_order, with_latest_ratings, with_weights, without_retries
from hoplight.tables.log.exports import item_columns, items_of
from hoplight.tables.log.identities import find_item, find_named_owners, find_unnamed_owners
from hoplight.tables.log.impressions import add_impressions
from hoplight.tables.log.moments import find_time, join_date_and_clock
from hoplight.tables.log.orders import void_rows
from hoplight.tables.log.placeholders import blank_placeholders, settle_ratings
from hoplight.tables.log.signals import find_events, find_strengths
from hoplight.tables.log.stand_ins import fill_from_stand_ins
from hoplight.tables.meanings import RATING_EVENTS, snake_case, with_meanings
from hoplight.tables.names import ROW_NUMBERS, subject_of
from hoplight.tables.people import as_attributes, person_columns
from hoplight.tables.raw import RawTable
from hoplight.tables.roles import HELPER_ROLES, LOG_IDS
from hoplight.tables.rows import (
    drop_repeated_headers,
    drop_totals,
    drop_unusable,
    listed,
    note_ignored,
    typed,
    with_text_ids,
)


def clean_log(raw: RawTable, may_hold_items: bool) -> pl.DataFrame:
    """Leaves the items of a flat export, and any impressions, in `raw.companions`."""
    rows = _typed_rows(raw, may_hold_items)
    raw.frame = pl.DataFrame()  # From here on only `rows` holds the cells, and each step frees what it replaces.
    if "weight" in rows:
        rows = with_weights(raw, rows)
    if "event_id" in rows:
        rows = without_retries(raw, rows)
    if "event" in rows:
        rows = with_meanings(raw, rows)
    rows = in_time_order(raw, rows)
    if "rating" in rows and "user" in rows:
        rows = with_latest_ratings(raw, rows)
    if "shown" in rows:
        add_impressions(raw, rows)
    return rows.drop("shown", "position", strict=False)


def _typed_rows(raw: RawTable, may_hold_items: bool) -> pl.DataFrame:
    drop_repeated_headers(raw)
    if raw.is_grid and raw.frame.height and None in raw.frame.row(-1):  # No sum is made of dates or names.
        drop_totals(raw, raw.frame.columns[0])
    assignment = _assign_roles(raw)
    roles = assignment.finish()
    trim(raw, roles.values())
    if "date" in roles and "time" in roles:
        join_date_and_clock(raw, roles["date"], roles["time"])
    blank_placeholders(raw, roles)
    fill_from_stand_ins(raw, roles)
    own_roles = {role: name for role, name in roles.items() if role not in HELPER_ROLES}
    drop_unusable(raw, own_roles)
    rows = typed(raw, own_roles)

    about_items, about_people = _sort_other_columns(raw, roles, may_hold_items)
    if about_items:
        raw.companions["items"] = items_of(raw, rows["item"], about_items)
    rows = rows.with_columns(as_attributes(raw, about_people))
    if "rating" in rows:
        rows = _with_settled_ratings(raw, rows, roles["rating"], "rating" in assignment.chosen)
    if "refused" in roles:
        accepted = ~to_labels(raw, raw.frame[roles["refused"]]).fill_null(False)
        rows = rows.with_columns(label=accepted & rows["label"] if "label" in rows else accepted)
    if "shown" in roles and "user" in rows:
        rows = rows.with_columns(shown=to_lists(raw, raw.frame[roles["shown"]]), position=raw.positions)
    if roles.keys() & {"status", "cancelled"}:
        rows = _without_void_orders(raw, rows, roles)
    return rows


def _assign_roles(raw: RawTable) -> Assignment:
    roles = Assignment(raw)
    find_named_owners(roles)
    find_item(roles)
    if "item" in roles.found and roles.found.keys() & {"user", "session"}:
        find_time(roles)
        find_events(roles)
        find_strengths(roles)
    find_unnamed_owners(roles)
    _check_no_column_is_lost(roles)
    return roles


def _check_no_column_is_lost(roles: Assignment) -> None:
    """A file in the schema's layout must have all its columns. One in Hoplight's own names may lack what it likes."""
    declared = roles.raw.declared.get("columns", {})
    item = roles.found.get("item")
    if item is None or item.name == "item" or item.name != declared.get("item"):
        return
    for role, name in declared.items():
        if name not in ("", role) and roles.is_open(role) and role not in HELPER_ROLES:
            raise roles.raw.error(
                f"the schema takes the {role} from column {name!r}, which is not there. Name another with "
                f"--column {role}=NAME, or do without it with {as_option(role, '')}."
            )


def _sort_other_columns(raw: RawTable, roles: dict[str, str], may_hold_items: bool) -> tuple[list[str], list[str]]:
    """Those that say something of the item, and those that say something of the user."""
    taken = {name for role, name in roles.items() if role != "item_name"}
    others = [name for name in raw.frame.columns if name not in taken]
    kinds = {name: kind for name, kind in raw.declared.get("attributes", {}).items() if name in others}
    new = [name for name in others if name not in kinds and not ROW_NUMBERS.fullmatch(name)]
    kinds |= dict.fromkeys(item_columns(raw, roles["item"], new, others), "item")
    of_items = [name for name in new if name in kinds]
    owners = [roles[role] for role in ("user", "session") if role in roles]
    kinds |= dict.fromkeys(person_columns(raw, owners, [name for name in new if name not in kinds]), "user")
    if "user" in roles:
        # Where each country buys its own items, the country follows from both. A session may just keep to one brand.
        kinds |= dict.fromkeys(person_columns(raw, [roles["user"]], of_items), "both")
    # A column that is empty so far is judged when a later file fills it.
    kinds |= {name: "ignored" for name in new if name not in kinds and raw.frame[name].count()}
    raw.learned["attributes"] = kinds
    about_items = [name for name in others if kinds.get(name) in ("item", "both") and may_hold_items]
    about_people = [name for name in others if kinds.get(name) in ("user", "both")]
    note_ignored(raw, [*taken, *about_items, *about_people])
    for columns, subject in ((about_items, "item"), (about_people, "user")):
        if columns:
            raw.notes.append(f"Took the {listed(columns)} as facts about the {subject}.")
    return about_items, about_people


def _with_settled_ratings(raw: RawTable, rows: pl.DataFrame, header: str, is_chosen: bool) -> pl.DataFrame:
    if "event" in rows and subject_of(header) == "value":
        # Beside other events, the same column holds a price or the share that was watched.
        kinds = [value for value in rows["event"].drop_nulls().unique() if snake_case(value) in RATING_EVENTS]
        if kinds or RATING_EVENTS.intersection(raw.options.events):
            rows = rows.with_columns(pl.when(pl.col("event").is_in(kinds)).then("rating"))
    return rows.with_columns(settle_ratings(raw, rows["rating"], header, is_chosen))


def _without_void_orders(raw: RawTable, rows: pl.DataFrame, roles: dict[str, str]) -> pl.DataFrame:
    void = void_rows(raw, roles, rows.get_column("session", default=None))
    if "weight" in rows:  # A credit note is marked as refunded too, and does take back its order.
        void &= (rows["weight"] >= 0).fill_null(True)
    if void.all():
        options = " ".join(as_option(role, "") for role in ("status", "cancelled") if role in roles)
        raise raw.error(f"all its orders were cancelled, refunded or failed. Pass {options} to keep them.")
    raw.count(void.sum(), "Dropped {} of orders that were cancelled, refunded or failed.")
    identifying = [name for name in (*LOG_IDS, "time", "event_id") if name in rows]
    raw.cancelled = with_text_ids(rows.select(identifying).filter(void))
    return rows.filter(~void)
