"""Which columns of a log say what happened: the event, an order's status, a rating, a label or a quantity."""

import polars as pl

from hoplight.tables.assignment import Assignment, as_option
from hoplight.tables.cells import parse_labels
from hoplight.tables.columns import Column
from hoplight.tables.log.orders import is_void, says_cancelled
from hoplight.tables.meanings import MOST_EVENT_NAMES, RATING_EVENTS, Meaning, event_name, meaning_of
from hoplight.tables.roles import Fit, name_key

_OTHER_MEASURES = {
    *("price", "cost", "total", "subtotal", "tax", "taxes", "discount", "revenue", "sales", "fee", "freight"),
    *("margin", "profit"),
    *("position", "pos", "rank", "line", "index", "seq", "sequence", "step", "page", "slot", "order", "priority"),
    *("year", "quarter", "month", "week", "weekday", "day", "days", "dow", "hour", "minute", "season", "episode"),
    *("age", "size", "level", "version", "votes", "vote", "helpful", "useful", "funny", "stock", "shipping"),
}
_CODES = {"type", "category", "group", "source", "channel", "device", "platform", "store", "status", "method", "mode"}
_AVERAGES = {"avg", "average", "mean"}
_INTEREST = (Meaning.VIEW, Meaning.INTENT, Meaning.CONVERSION)
_HIGHEST_RATING = 10
_LEAST_ROWS = 8
_MOST_CANCELLED = 0.8


def is_measure(column: Column) -> bool:
    """Whether its name says that it measures something other than interest."""
    return not column.is_named_as_id and bool(_OTHER_MEASURES.intersection(column.words))


def looks_like_events(column: Column) -> bool:
    if not 0 < column.distinct <= MOST_EVENT_NAMES or column.numbers is not None:
        return False
    known = [value for value in column.values.unique() if meaning_of(event_name(value), {}) is not None]
    is_usual = column.values.is_in(known)
    return column.filled > 0.5 and (is_usual.all() or (len(known) > 1 and is_usual.sum() > len(is_usual) / 3))


def find_events(roles: Assignment) -> None:
    item = roles.found["item"]
    # `Action` and `Watch` are also kinds of items.
    named = [one for one in roles.named("event") if roles.fit("event", one) == Fit.OWN or not one.is_explained_by(item)]
    roles.take_best("event", [one for one in named if looks_like_events(one)] or named)
    _find_status(roles)
    if roles.is_open("event"):
        roles.take_best(
            "event", [one for one in roles.free if looks_like_events(one) and not one.is_explained_by(item)]
        )
    lists = [one for one in roles.named("shown") if one.values.str.contains(r"\||^\[").any()]
    roles.take_best("shown", lists if "user" in roles.found else [])
    roles.take_best("event_id", roles.named("event_id"))


def find_strengths(roles: Assignment) -> None:
    """The label, the rating and the weight."""
    _find_label(roles)
    ratings = [one for one in roles.named("rating") if not _AVERAGES.intersection(one.words)]
    ratings = [one for one in ratings if _could_be_figures(roles, "rating", one)]
    roles.take_best("rating", [one for one in ratings if not _is_about_the_item(roles, "rating", one)])
    event = roles.found.get("event")
    if event and any(event_name(value) in RATING_EVENTS for value in event.values.unique().head(MOST_EVENT_NAMES)):
        roles.take_best("rating", [one for one in roles.free if _is_a_bare_value(one)])
    _find_weight(roles)
    if not any(role in roles.found or role in roles.declined for role in ("rating", "weight")):
        doubtful = [one for one in roles.free if _is_a_bare_value(one) or _could_be_a_strength(roles, one)]
    else:
        doubtful = [
            one for one in roles.free if roles.is_open("rating") and one.subject == "score" and _varies(roles, one)
        ]
    if doubtful:
        name = doubtful[0].name
        raise roles.raw.error(
            f"{name!r} could be a rating or a weight. Pass {as_option('rating', name)} or {as_option('weight', name)}, "
            "or --column rating= to leave it out."
        )


def _find_status(roles: Assignment) -> None:
    voids = {one: count for one in roles.free if (count := _void_count(roles, one)) is not None}
    statuses = sorted(voids, key=lambda column: -voids[column])
    roles.take_best("status", statuses[:1])
    flags = [one for one in roles.free if _marks_cancelled_orders(one)]
    others = [one for one in statuses if one in roles.free and voids[one]] + flags
    roles.take_best("cancelled", others[:1])


def _marks_cancelled_orders(column: Column) -> bool:
    """A flag or a date. One that nearly all rows have is a deadline, or the end of a loan."""
    if not says_cancelled(column.words) or {"amount", "total", "qty", "quantity", "count"}.intersection(column.words):
        return False
    if column.is_flag:
        return bool(parse_labels(column.values).sum() < _MOST_CANCELLED * len(column.text))
    return column.dates is not None and column.filled < _MOST_CANCELLED


def _void_count(roles: Assignment, column: Column) -> int | None:
    """How many rows it marks as void, or None if it is not an order's status."""
    if not 0 < column.distinct <= MOST_EVENT_NAMES or column.numbers is not None:
        return None
    verdicts = column.values.replace_strict(
        {one: is_void(one) for one in column.values.unique()}, return_dtype=pl.Boolean
    )
    if column.subject not in ("status", "state"):
        return int(verdicts.sum()) if verdicts.any() and not verdicts.null_count() else None
    # In words that are not known, it may still say that an order was cancelled.
    session = roles.found.get("session")
    is_of_orders = set(column.words) <= {"order", "payment", "status"} and session and column.follows(session)
    is_status = verdicts.any() or verdicts.count() > len(verdicts) / 2 or (is_of_orders and column.distinct > 1)
    is_event = verdicts.null_count() and all(
        meaning_of(event_name(one), {}) is not None for one in column.values.unique()
    )
    return int(verdicts.sum()) if is_status and not is_event else None


def _find_label(roles: Assignment) -> None:
    for column in roles.named("label") if roles.is_open("label") else ():
        if column.numbers is not None and column.distinct > 2 and (column.numbers > 1).any():
            # The stars of a file made for training, or a count of clicks.
            roles.take_best("rating" if roles.fit("label", column) == Fit.OWN else "weight", [column])
    named = roles.named("label")
    # A record label is a name, of which there are many.
    named = [one for one in named if one.numbers is not None or one.distinct < 3 or parse_labels(one.values).count()]
    named = [one for one in named if one.is_flag or not one.is_explained_by(roles.found["item"])]
    if not named and not roles.found.keys() & {"rating", "event"} and not roles.named("rating"):
        named = [one for one in roles.free if _names_interest(one) and one.is_flag]
    roles.take_best("label", named)
    roles.take_best("refused", [one for one in roles.free if _verb_of(one.words) is Meaning.NEGATIVE and one.is_flag])


def _find_weight(roles: Assignment) -> None:
    counted = [one for one in roles.free if one.subject in ("count", "cnt") and _verb_of(one.words[:-1]) in _INTEREST]
    weights = [one for one in roles.named("weight") if not says_cancelled(one.words) and "stock" not in one.words]
    weights = [one for one in weights + counted if _could_be_figures(roles, "weight", one)]
    named_weight = next((one for one in weights if roles.fit("weight", one) == Fit.OWN), None)
    if named_weight and roles.is_open("weight"):
        others = [one for one in weights if one is not named_weight]
        is_in_kilograms = named_weight.has_fractions or named_weight.follows(roles.found["item"])
        if _is_about_the_item(roles, "weight", named_weight) or (others and is_in_kilograms):
            weights = others
        elif others and not named_weight.says_the_same_as(others[0]):
            raise roles.tie("weight", [others[0], named_weight])
    roles.take_best("weight", weights)


def _could_be_figures(roles: Assignment, role: str, column: Column) -> bool:
    """A column with a sure name is taken despite its bad cells, which reading then points to."""
    if roles.fit(role, column) >= Fit.KNOWN and column.values.str.contains(r"\d").sum() >= len(column.values) / 2:
        return True
    return roles.fit(role, column) == Fit.OWN or column.numbers is not None or not column.filled


def _verb_of(words: tuple[str, ...]) -> Meaning | None:
    verb = "_".join(word for word in words if word not in ("is", "has", "was"))
    return Meaning.CONVERSION if verb in ("recommended", "voted_up") else meaning_of(verb, {})


def _names_interest(column: Column) -> bool:
    """Such as `purchased` or `is_liked`."""
    return _verb_of(column.words) is Meaning.CONVERSION


def _is_about_the_item(roles: Assignment, role: str, column: Column) -> bool:
    """A figure that each item keeps is the product's, not the buyer's."""
    if column.numbers is None or not column.is_explained_by(roles.found["item"]):
        return False
    # A table that has nothing but Hoplight's own names means them, unless its ratings are averages such as 4.3.
    is_own_layout = all(
        name_key(name) in ("user", "session", "item", "time", role) or name in roles.found for name in roles.columns
    )
    is_average = role == "rating" and (column.numbers * 2 != (column.numbers * 2).floor()).any()
    return is_average or not is_own_layout


def _is_a_bare_value(column: Column) -> bool:
    return name_key(column.name.rpartition(".")[2]) in ("score", "value", "eventvalue") and column.numbers is not None


def _varies(roles: Assignment, column: Column) -> bool:
    owners = [roles.found[role] for role in ("user", "session") if role in roles.found]
    explained = any(column.follows(one) for one in [roles.found["item"], *owners])
    return column.numbers is not None and not explained and not any(map(column.counts_rows_of, owners))


def _could_be_a_strength(roles: Assignment, column: Column) -> bool:
    """Small whole or half numbers, that neither the item nor the owner explains."""
    if column.is_named_as_id or is_measure(column) or _CODES.intersection(column.words) or column.numbers is None:
        return False
    numbers = column.numbers.drop_nulls()
    is_small = numbers.is_between(0, _HIGHEST_RATING).sum() >= 0.8 * len(numbers)
    is_stepped = (numbers * 2 == (numbers * 2).floor()).all()
    return is_small and is_stepped and column.distinct > 2 and len(numbers) >= _LEAST_ROWS and _varies(roles, column)
