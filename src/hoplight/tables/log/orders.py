"""Orders that came to nothing. Their lines are no interest, and take back no other order's purchase."""

import polars as pl

from hoplight.tables.cells import NO_VALUE, parse_labels, to_text
from hoplight.tables.meanings import INTEREST, MOST_EVENT_NAMES, chosen_meanings, snake_case
from hoplight.tables.names import words_of
from hoplight.tables.raw import RawTable

_VOID = {
    *("cancelled", "canceled", "refunded", "returned", "failed", "void", "voided", "declined", "rejected", "expired"),
    *("chargeback", "fraud", "unavailable", "draft", "trash", "abandoned", "deleted", "reversed", "restocked"),
    "incomplete",
}
_STANDING = {
    *("complete", "completed", "paid", "processing", "processed", "pending", "hold", "holded", "shipped", "unshipped"),
    *("delivered", "fulfilled", "unfulfilled", "authorized", "authorised", "approved", "invoiced", "created", "new"),
    *("confirmed", "placed", "open", "success", "succeeded", "successful", "received", "transit", "awaiting", "ok"),
    *("dispatched", "captured", "settled", "shipping", "done"),
}
_PARTLY = {"partial", "partially", "partly"}
_CANCELLING = ("cancel", "refund", "return", "void")


def is_void(status: str) -> bool | None:
    """None where the status is not a usual one. An order that was refunded in part stands."""
    words = set(snake_case(status).split("_"))
    if "not" in words:
        return None
    if words & _PARTLY:
        return False
    if words & _VOID:
        return True
    return False if words & _STANDING else None


def says_cancelled(words: tuple[str, ...]) -> bool:
    """For a column's name, such as `Cancelled at` or `is_returned`."""
    return any(word.startswith(_CANCELLING) and not word.endswith(("ing", "able")) for word in words)


def void_rows(raw: RawTable, roles: dict[str, str], sessions: pl.Series | None) -> pl.Series:
    void = pl.repeat(False, raw.frame.height, eager=True)
    for role in ("status", "cancelled"):
        if role in roles:
            text = to_text(raw, raw.frame[roles[role]])
            text = text.set(text.str.contains(NO_VALUE), None)
            if role == "cancelled" and says_cancelled(words_of(text.name)):  # A flag, or the date of cancelling.
                verdicts = parse_labels(text).fill_null(True).set(text.is_null(), None)
            else:
                verdicts = _by_status(raw, text)
            void |= _for_whole_orders(verdicts, sessions).fill_null(False)
    return void


def _by_status(raw: RawTable, text: pl.Series) -> pl.Series:
    settled = chosen_meanings(raw.options.events)
    verdicts = {}
    for status in text.drop_nulls().unique(maintain_order=True).head(MOST_EVENT_NAMES + 1):
        meaning = settled.get(snake_case(status))
        verdicts[status] = is_void(status) if meaning is None else meaning not in INTEREST
        if verdicts[status] is None or len(verdicts) > MOST_EVENT_NAMES:
            name = snake_case(status)
            raise raw.error(
                f"cannot tell whether an order whose {text.name!r} is {status[:80]!r} stands. Pass --event "
                f"{name}=conversion if it does and --event {name}=undo if not, or --column status= to keep all orders."
            )
    return text.replace_strict(verdicts, default=None, return_dtype=pl.Boolean)


def _for_whole_orders(verdicts: pl.Series, sessions: pl.Series | None) -> pl.Series:
    """Some shops write what concerns the order on its first line only."""
    if sessions is None or not verdicts.null_count():
        return verdicts
    lines = pl.DataFrame({"order": sessions, "verdict": verdicts})
    is_first = pl.col("order").is_first_distinct() | pl.col("order").is_null()
    if lines.filter(~is_first)["verdict"].count():
        return verdicts
    of_order = pl.when(pl.col("order").is_not_null()).then(pl.col("verdict").first().over("order"))
    return lines.select(pl.coalesce("verdict", of_order)).to_series()
