"""Which columns of a log say who, in which session, and what. Values decide, and names break ties."""

from hoplight.tables.assignment import Assignment, as_option
from hoplight.tables.columns import Column
from hoplight.tables.log.placeholders import crowded_ids
from hoplight.tables.log.signals import is_measure, looks_like_events
from hoplight.tables.roles import Fit, suggests

_ANONYMOUS_WORDS = {"anonymous", "anon", "pseudo", "cookie", "device", "browser", "visitor", "client", "guest"}
_NOT_CUSTOMERS = {
    *("store", "shop", "branch", "location", "country", "region", "city", "zip", "postal", "post", "currency"),
    *("channel", "campaign", "coupon", "payment", "seller", "vendor", "merchant", "supplier", "staff", "employee"),
    *("cashier", "sales", "warehouse", "site", "shipping", "tax", "status", "type"),
}
_MANY_PEOPLE = 50
_FULL = 0.9


def find_named_owners(roles: Assignment) -> None:
    _find_user(roles)
    sessions = _fitting(roles, "session")
    if user := roles.found.get("user"):
        # A transaction id that only purchases have is not the session.
        sessions = [column for column in sessions if roles.has_own_name("session", column) or column.filled > 0.5]
        # Nor is a count of each user's rows or orders.
        sessions = [column for column in sessions if column.words != ("order",) or not column.counts_rows_of(user)]
        if len(sessions) > 1:
            sessions = [column for column in sessions if not column.is_shared_by(user)] or sessions
    roles.take_best("session", _without_row_ids(roles, "session", sessions))


def find_item(roles: Assignment) -> None:
    item_names = [column for column in roles.free if suggests("items", "title", column.name) and len(column.words) > 1]
    if roles.is_open("item"):
        roles.take_best("item", _without_row_ids(roles, "item", _item_candidates(roles, item_names)))
    item = roles.found.get("item")
    has_name_beside_id = item and item_names and item not in item_names and not roles.has_own_name("item", item)
    if has_name_beside_id and roles.is_open("item_name"):
        roles.found["item_name"] = item_names[0]


def find_unnamed_owners(roles: Assignment) -> None:
    """After all other roles, so that what is left is what nothing else explains."""
    if "item" not in roles.found or not roles.raw.has_header:
        return
    left = [
        column for column in roles.free if _could_identify(column) and not _NOT_CUSTOMERS.intersection(column.words)
    ]
    user = roles.found.get("user")
    time = roles.found.get("time")
    if user and time and roles.is_open("session"):
        roles.take_best("session", [column for column in left if _could_be_orders(column, user, time)][:1])
    session = roles.found.get("session")
    if user and not session and user.filled < _FULL:
        devices = [
            column
            for column in left
            if column.filled > _FULL and user.follows(column) and column.distinct > user.distinct
        ]
        roles.take_best("anonymous", devices)
    people = (column for column in left if _could_be_people(column, session))
    if roles.is_open("user") and (person := next(people, None)):
        others = "--column user= if the log names no users" if session else as_option("session", person.name)
        raise roles.raw.error(f"{person.name!r} could be the user. Pass {as_option('user', person.name)}, or {others}.")


def _item_candidates(roles: Assignment, item_names: list[Column]) -> list[Column]:
    """The columns that are named as an item's id, or else as its name, or else those whose values fit."""
    named = _fitting(roles, "item")
    may_number_lines = len(named) > 1 or any(column.words[-1] in ("number", "no", "nr") for column in named)
    if may_number_lines:
        named = [column for column in named if not any(map(column.counts_rows_of, roles.owners))]
    if item_names and not any(column.filled for column in named):
        return item_names
    if not named and roles.owners and roles.raw.has_header:
        return _unnamed_items(roles, roles.owners[0])
    return named


def _fitting(roles: Assignment, role: str) -> list[Column]:
    """A word such as `transaction` or `customer` also heads amounts, dates and flags."""
    if not roles.is_open(role):
        return []
    return [column for column in roles.named(role) if roles.fit(role, column) >= Fit.KNOWN or column.could_be_ids]


def _without_row_ids(roles: Assignment, role: str, columns: list[Column]) -> list[Column]:
    """Shops give each line an id of its own, and call it `item_id` or `transaction_id`."""
    if len(columns) < 2 or any(roles.has_own_name(role, column) for column in columns):
        return columns
    return [column for column in columns if not column.is_unique] or columns


def _find_user(roles: Assignment) -> None:
    """An id of people comes before their e-mail address, and that before an id of their browser."""
    free = [column for column in roles.free if not _NOT_CUSTOMERS.intersection(column.words)]
    named = [column for column in _fitting(roles, "user") if column in free]
    unclaimed = [column for column in free if not roles.fit("session", column) and not roles.fit("item", column)]
    anonymous = [
        column for column in unclaimed if _is_named_as_anonymous(roles, column, is_named_as_user=column in named)
    ]
    addresses = [column for column in unclaimed if column not in named and column.is_email]
    email = max(addresses, key=lambda column: column.filled, default=None)
    emails = [email] if email else []

    candidates = [column for column in named if column not in anonymous] or named or emails or anonymous
    if roles.is_open("user") and candidates:
        best = roles.best("user", candidates)
        # A shop gives all its guests the id 0, and still knows each by their address.
        if email and best is not email and not roles.named("user", Fit.OWN) and _has_guests(best, email):
            best = email
        roles.take("user", best)
    user = roles.found.get("user")
    stand_ins = [column for column in anonymous + emails if column is not user and column.filled]
    if user and stand_ins and roles.is_open("anonymous"):
        roles.found["anonymous"] = max(stand_ins, key=lambda column: (column.filled, roles.fit("anonymous", column)))


def _is_named_as_anonymous(roles: Assignment, column: Column, is_named_as_user: bool) -> bool:
    has_the_word = bool(_ANONYMOUS_WORDS.intersection(column.words))
    return bool(roles.fit("anonymous", column)) or (has_the_word and (column.is_named_as_id or is_named_as_user))


def _has_guests(ids: Column, emails: Column) -> bool:
    is_guest = ids.text.is_in(["0", "0.0", "-1"])
    return bool(crowded_ids(ids.raw, "user", ids.text)) or emails.text.filter(is_guest).drop_nulls().n_unique() > 1


def _unnamed_items(roles: Assignment, owner: Column) -> list[Column]:
    candidates = [column for column in roles.free if _could_be_items(roles, column, owner)]

    def is_category(column: Column) -> bool:
        return any(column.distinct < finer.distinct and column.follows(finer) for finer in candidates)

    finest = [column for column in candidates if not is_category(column)]
    most = max((column.distinct for column in finest), default=0)
    return [column for column in finest if column.is_named_as_id and column.distinct == most] or finest


def _could_identify(column: Column) -> bool:
    return not is_measure(column) and column.distinct > 1 and column.could_be_ids and not column.is_flag


def _could_be_items(roles: Assignment, column: Column, owner: Column) -> bool:
    """Items vary within an owner's rows, and different owners share them."""
    if column.filled <= 0.5 or not _could_identify(column) or looks_like_events(column):
        return False
    if any(roles.fit(role, column) for role in ("time", "event", "rating", "label", "weight", "session", "user")):
        return False
    could_be_stars_or_times = column.numbers is not None and (column.dates is not None or (column.numbers <= 10).all())
    if could_be_stars_or_times and not column.is_named_as_id:
        return False
    return not column.follows(owner) and not column.counts_rows_of(owner) and column.is_shared_by(owner)


def _could_be_orders(column: Column, user: Column, time: Column) -> bool:
    """An order has one buyer and one moment, and the reverse."""
    is_code = column.filled > _FULL and column.matches(r"^\S*\d\S*$") and not column.is_email
    return is_code and user.follows(column) and time.follows(column) and column.follows(user, time)


def _could_be_people(column: Column, session: Column | None) -> bool:
    if session is None:
        return column.is_named_as_id
    has_many = column.distinct >= max(_MANY_PEOPLE, session.distinct / 20)
    return (column.is_named_as_id or has_many) and column.follows(session) and column.is_shared_by(session)
