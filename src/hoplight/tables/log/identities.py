"""Which columns of a log say who, in which session, and what. Values decide, and names break ties."""

from hoplight.tables.assignment import Assignment, as_option
from hoplight.tables.columns import Column
from hoplight.tables.log.placeholders import crowded_ids
from hoplight.tables.log.signals import is_measure, looks_like_events
from hoplight.tables.roles import Fit, name_fit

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
    if "user" in roles.found:
        # A transaction id that only purchases have is not the session.
        sessions = [one for one in sessions if roles.fit("session", one) == Fit.OWN or one.filled > 0.5]
        sessions = [one for one in sessions if one.words != ("order",) or not one.counts_rows_of(roles.found["user"])]
        if len(sessions) > 1:  # Nor is a count of each user's orders, beside their ids.
            sessions = [one for one in sessions if not one.is_shared_by(roles.found["user"])] or sessions
    roles.take_best("session", _without_row_ids(roles, "session", sessions))


def find_item(roles: Assignment) -> None:
    owners = [roles.found[role] for role in ("session", "user") if role in roles.found]
    names = [one for one in roles.free if name_fit("items", "title", one.name) and len(one.words) > 1]
    named = _fitting(roles, "item")
    if roles.is_open("item") and (len(named) > 1 or any(one.words[-1] in ("number", "no", "nr") for one in named)):
        named = [one for one in named if not any(one.counts_rows_of(owner) for owner in owners)]
    if roles.is_open("item") and names and not any(one.filled for one in named):
        named = names
    if roles.is_open("item") and not named and owners and roles.raw.has_header:
        named = _unnamed_items(roles, owners[0])
    roles.take_best("item", _without_row_ids(roles, "item", named))
    item = roles.found.get("item")
    if item and names and item not in names and roles.is_open("item_name") and roles.fit("item", item) < Fit.OWN:
        roles.found["item_name"] = names[0]


def find_unnamed_owners(roles: Assignment) -> None:
    """After all other roles, so that what is left is what nothing else explains."""
    if "item" not in roles.found or not roles.raw.has_header:
        return
    left = [one for one in roles.free if not is_measure(one) and not _NOT_CUSTOMERS.intersection(one.words)]
    left = [one for one in left if one.distinct > 1 and one.could_be_ids and not one.is_flag]
    user, time = roles.found.get("user"), roles.found.get("time")
    if user and time and roles.is_open("session"):
        # An order has one buyer and one moment, and the reverse.
        orders = (one for one in left if one.filled > _FULL and one.matches(r"^\S*\d\S*$") and not one.is_email)
        for column in orders:
            if user.follows(column) and time.follows(column) and column.follows(user, time):
                roles.take("session", column)
                break
    session = roles.found.get("session")
    if user and not session and user.filled < _FULL:
        devices = [one for one in left if one.filled > _FULL and user.follows(one) and one.distinct > user.distinct]
        roles.take_best("anonymous", devices)
    if roles.is_open("user") and (person := next((one for one in left if _could_be_people(one, session)), None)):
        others = "--column user= if the log names no users" if session else as_option("session", person.name)
        raise roles.raw.error(f"{person.name!r} could be the user. Pass {as_option('user', person.name)}, or {others}.")


def _fitting(roles: Assignment, role: str) -> list[Column]:
    """A word such as `transaction` or `customer` also heads amounts, dates and flags."""
    if not roles.is_open(role):
        return []
    return [one for one in roles.named(role) if roles.fit(role, one) >= Fit.KNOWN or one.could_be_ids]


def _without_row_ids(roles: Assignment, role: str, columns: list[Column]) -> list[Column]:
    """Shops give each line an id of its own, and call it `item_id` or `transaction_id`."""
    if len(columns) < 2 or any(roles.fit(role, one) == Fit.OWN for one in columns):
        return columns
    return [one for one in columns if one.distinct < len(one.values)] or columns


def _find_user(roles: Assignment) -> None:
    free = [one for one in roles.free if not _NOT_CUSTOMERS.intersection(one.words)]
    named = [one for one in _fitting(roles, "user") if one in free]
    anonymous = [
        one
        for one in free
        if roles.fit("anonymous", one)
        or (_ANONYMOUS_WORDS.intersection(one.words) and (one.is_named_as_id or one in named))
    ]
    anonymous = [one for one in anonymous if not roles.fit("session", one) and not roles.fit("item", one)]
    named_user = [one for one in named if roles.fit("user", one) == Fit.OWN]
    emails = [one for one in free if not roles.fit("item", one) and not roles.fit("session", one) and one.is_email]
    emails = sorted((one for one in emails if one not in named), key=lambda one: -one.filled)[:1]
    candidates = [one for one in named if one not in anonymous] or named or emails or anonymous
    if roles.is_open("user") and candidates:
        user = roles.best("user", candidates)
        # A shop gives all its guests the id 0, and still knows each by their address.
        if emails and not named_user and user is not emails[0] and _has_guests(user, emails[0]):
            user = emails[0]
        roles.take("user", user)
    if (user_column := roles.found.get("user")) and roles.is_open("anonymous"):
        stand_ins = [one for one in anonymous + emails if one is not user_column and one.filled]
        if stand_ins:
            roles.found["anonymous"] = max(stand_ins, key=lambda one: (one.filled, roles.fit("anonymous", one)))


def _has_guests(ids: Column, emails: Column) -> bool:
    is_guest = ids.text.is_in(["0", "0.0", "-1"])
    return bool(crowded_ids(ids.raw, "user", ids.text)) or emails.text.filter(is_guest).drop_nulls().n_unique() > 1


def _unnamed_items(roles: Assignment, owner: Column) -> list[Column]:
    """Items vary within an owner's rows, and different owners share them."""
    candidates = [
        one
        for one in roles.free
        if one.filled > 0.5 and one.distinct > 1 and one.could_be_ids and not one.is_flag and not is_measure(one)
        if not any(roles.fit(role, one) for role in ("time", "event", "rating", "label", "weight", "session", "user"))
        if one.is_named_as_id or one.numbers is None or (one.dates is None and (one.numbers > 10).any())
        if not looks_like_events(one) and not one.follows(owner) and not one.counts_rows_of(owner)
        if one.is_shared_by(owner)
    ]
    # A category follows from the item, and is coarser.
    finest = [one for one in candidates if not any(one.distinct < it.distinct and one.follows(it) for it in candidates)]
    most = max((one.distinct for one in finest), default=0)
    return [one for one in finest if one.is_named_as_id and one.distinct == most] or finest


def _could_be_people(column: Column, session: Column | None) -> bool:
    if session is None:
        return column.is_named_as_id
    has_many = column.distinct >= max(_MANY_PEOPLE, session.distinct / 20)
    return (column.is_named_as_id or has_many) and column.follows(session) and column.is_shared_by(session)
