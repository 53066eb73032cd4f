"""Which columns of a log say what happened: the event, an order's status, a rating, a label or a quantity."""

import polars as pl

from hoplight.tables.assignment import Assignment, as_option
from hoplight.tables.cells import parse_labels
from hoplight.tables.columns import Column
from hoplight.tables.log.orders import is_void, says_cancelled
from hoplight.tables.log.placeholders import HIGHEST_USUAL_RATING
from hoplight.tables.meanings import INTEREST, MOST_EVENT_NAMES, RATING_EVENTS, Meaning, meaning_of, snake_case
from hoplight.tables.names import name_key
from hoplight.tables.roles import Fit

_OTHER_MEASURES = {
    *("price", "cost", "total", "subtotal", "tax", "taxes", "discount", "revenue", "sales", "fee", "freight"),
    *("margin", "profit"),
    *("position", "pos", "rank", "line", "index", "seq", "sequence", "step", "page", "slot", "order", "priority"),
    *("year", "quarter", "month", "week", "weekday", "day", "days", "dow", "hour", "minute", "season", "episode"),
    *("age", "size", "level", "version", "votes", "vote", "helpful", "useful", "funny", "stock", "shipping"),
}
_CODES = {"type", "category", "group", "source", "channel", "device", "platform", "store", "status", "method", "mode"}
_AVERAGES = {"avg", "average", "mean"}
_LEAST_ROWS = 8
_MOST_CANCELLED = 0.8


def is_measure(column: Column) -> bool:
    """Whether its name says that it measures something other than interest."""
    return not column.is_named_as_id and bool(_OTHER_MEASURES.intersection(column.words))


def _is_usual_event(value: str) -> bool:
    return meaning_of(snake_case(value), {}) is not None


def looks_like_events(column: Column) -> bool:
    if not 0 < column.distinct <= MOST_EVENT_NAMES or column.numbers is not None:
        return False
    known = [value for value in column.values.unique() if _is_usual_event(value)]
    is_usual = column.values.is_in(known)
    return column.filled > 0.5 and (is_usual.all() or (len(known) > 1 and is_usual.sum() > len(is_usual) / 3))


def find_events(roles: Assignment) -> None:
    item = roles.found["item"]
    # `Action` and `Watch` are also kinds of items.
    named = [
        column
        for column in roles.named("event")
        if roles.has_own_name("event", column) or not column.is_explained_by(item)
    ]
    roles.take_best("event", [column for column in named if looks_like_events(column)] or named)
    _find_status(roles)
    if roles.is_open("event"):
        unnamed = [column for column in roles.free if looks_like_events(column) and not column.is_explained_by(item)]
        roles.take_best("event", unnamed)
    if "user" in roles.found:
        roles.take_best(
            "shown", [column for column in roles.named("shown") if column.values.str.contains(r"\||^\[").any()]
        )
    roles.take_best("event_id", roles.named("event_id"))


def find_strengths(roles: Assignment) -> None:
    """The label, the rating and the weight."""
    _find_label(roles)
    _find_rating(roles)
    _find_weight(roles)
    if doubtful := _unexplained_figures(roles):
        name = doubtful[0].name
        raise roles.raw.error(
            f"{name!r} could be a rating or a weight. Pass {as_option('rating', name)} or {as_option('weight', name)}, "
            "or --column rating= to leave it out."
        )


def _find_rating(roles: Assignment) -> None:
    ratings = [column for column in roles.named("rating") if not _AVERAGES.intersection(column.words)]
    ratings = [column for column in ratings if _could_be_figures(roles, "rating", column)]
    roles.take_best("rating", [column for column in ratings if not _is_about_the_item(roles, "rating", column)])
    event = roles.found.get("event")
    if event and any(snake_case(value) in RATING_EVENTS for value in event.values.unique().head(MOST_EVENT_NAMES)):
        roles.take_best("rating", [column for column in roles.free if _is_a_bare_value(column)])


def _unexplained_figures(roles: Assignment) -> list[Column]:
    if not roles.is_open("rating"):
        return []
    if roles.is_open("weight"):
        return [column for column in roles.free if _is_a_bare_value(column) or _could_be_a_strength(roles, column)]
    return [column for column in roles.free if column.subject == "score" and _varies(roles, column)]


def _find_status(roles: Assignment) -> None:
    voids = {column: count for column in roles.free if (count := _void_count(roles, column)) is not None}
    statuses = sorted(voids, key=lambda column: -voids[column])
    roles.take_best("status", statuses[:1])
    flags = [column for column in roles.free if _marks_cancelled_orders(column)]
    others = [column for column in statuses if column in roles.free and voids[column]] + flags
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
    values = column.values.unique()
    verdicts = column.values.replace_strict({value: is_void(value) for value in values}, return_dtype=pl.Boolean)
    if column.subject not in ("status", "state"):
        return int(verdicts.sum()) if verdicts.any() and not verdicts.null_count() else None
    # In words that are not known, it may still say that an order was cancelled.
    session = roles.found.get("session")
    is_of_orders = set(column.words) <= {"order", "payment", "status"} and session and column.follows(session)
    is_status = verdicts.any() or verdicts.count() > len(verdicts) / 2 or (is_of_orders and column.distinct > 1)
    is_event = verdicts.null_count() and all(map(_is_usual_event, values))
    return int(verdicts.sum()) if is_status and not is_event else None


def _find_label(roles: Assignment) -> None:
    if roles.is_open("label"):
        for figures in filter(_goes_beyond_one, roles.named("label")):
            # The stars of a file made for training, or a count of clicks.
            roles.take_best("rating" if roles.has_own_name("label", figures) else "weight", [figures])
    labels = [column for column in roles.named("label") if not _is_a_record_label(column, roles.found["item"])]
    if not labels and not roles.found.keys() & {"rating", "event"} and not roles.named("rating"):
        labels = _flags_of(roles, Meaning.CONVERSION)
    roles.take_best("label", labels)
    roles.take_best("refused", _flags_of(roles, Meaning.NEGATIVE))


def _goes_beyond_one(column: Column) -> bool:
    return column.distinct > 2 and (column.known_numbers > 1).any()


def _is_a_record_label(column: Column, item: Column) -> bool:
    """There are many of their names, or each item keeps its own."""
    is_names = column.numbers is None and column.distinct > 2 and not parse_labels(column.values).count()
    return is_names or (not column.is_flag and column.is_explained_by(item))


def _flags_of(roles: Assignment, meaning: Meaning) -> list[Column]:
    return [column for column in roles.free if _verb_of(column.words) is meaning and column.is_flag]


def _find_weight(roles: Assignment) -> None:
    counted = [
        column
        for column in roles.free
        if column.subject in ("count", "cnt") and _verb_of(column.words[:-1]) in INTEREST
    ]
    weights = [
        column for column in roles.named("weight") if not says_cancelled(column.words) and "stock" not in column.words
    ]
    weights = [column for column in weights + counted if _could_be_figures(roles, "weight", column)]
    named_weight = next((column for column in weights if roles.has_own_name("weight", column)), None)
    if named_weight and roles.is_open("weight"):
        others = [column for column in weights if column is not named_weight]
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
    return roles.has_own_name(role, column) or column.numbers is not None or not column.filled


def _verb_of(words: tuple[str, ...]) -> Meaning | None:
    """What a flag such as `purchased` or `is_skipped` says happened."""
    verb = "_".join(word for word in words if word not in ("is", "has", "was"))
    return Meaning.CONVERSION if verb in ("recommended", "voted_up") else meaning_of(verb, {})


def _is_about_the_item(roles: Assignment, role: str, column: Column) -> bool:
    """A figure that each item keeps is the product's, not the buyer's."""
    if column.numbers is None or not column.is_explained_by(roles.found["item"]):
        return False
    # A table that has nothing but Hoplight's own names means them, unless its ratings are averages such as 4.3.
    own_names = ("user", "session", "item", "time", role)
    is_own_layout = all(name_key(name) in own_names or name in roles.found for name in roles.columns)
    is_average = role == "rating" and not column.is_in_half_steps
    return is_average or not is_own_layout


def _is_a_bare_value(column: Column) -> bool:
    return name_key(column.name.rpartition(".")[2]) in ("score", "value", "eventvalue") and column.numbers is not None


def _varies(roles: Assignment, column: Column) -> bool:
    """Whether it holds numbers that neither the item nor an owner explains."""
    explained = any(map(column.follows, [roles.found["item"], *roles.owners]))
    return column.numbers is not None and not explained and not any(map(column.counts_rows_of, roles.owners))


def _could_be_a_strength(roles: Assignment, column: Column) -> bool:
    """Small whole or half numbers, that neither the item nor the owner explains."""
    if column.is_named_as_id or is_measure(column) or _CODES.intersection(column.words) or column.numbers is None:
        return False
    numbers = column.known_numbers
    is_small = numbers.is_between(0, HIGHEST_USUAL_RATING).sum() >= 0.8 * len(numbers)
    has_evidence = column.distinct > 2 and len(numbers) >= _LEAST_ROWS
    return is_small and column.is_in_half_steps and has_evidence and _varies(roles, column)
