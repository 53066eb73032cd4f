"""Which list an event is credited to, and what it then counts as."""

import math
from collections.abc import Iterable

import polars as pl

from hoplight.data.catalogue import Catalogue
from hoplight.data.policy import SECOND
from hoplight.store.contract import Event
from hoplight.store.list_log import Listing, Outcome, visitor_of
from hoplight.tables.meanings import Meaning

_PRICE_COLUMNS = ("price", "unit_price", "unit price", "unitprice")
_CLOCK_SLACK = 2 * SECOND
"""Hosts' clocks differ, and a client may round its times down."""


def priced(events: list[Event], catalogue: Catalogue) -> list[Event]:
    """A conversion that brings no price gets the catalogue's, which may have changed by the time it is counted."""
    name = next((name for name in _PRICE_COLUMNS if catalogue.table.schema.get(name) == pl.Float64), None)
    if name is None:
        return events
    codes = catalogue.items.look_up([event.item for event in events])
    prices = [
        price if 0 <= price < math.inf else None for price in catalogue.table[name].gather(codes).to_numpy().tolist()
    ]
    return [
        event._replace(price=price) if event.price is None and code >= 0 and _is_conversion(event) else event
        for event, code, price in zip(events, codes, prices, strict=True)
    ]


def is_creditable(event: Event) -> bool:
    return event.shows_interest or _is_undo(event)


def visitors_of(event: Event) -> list[str]:
    """Someone who logs in may have been shown the item before that."""
    return [one for one in (visitor_of(event.user, None), visitor_of(None, event.session)) if one is not None]


def credited_listing(event: Event, listings: Iterable[Listing]) -> Listing | None:
    """Of its visitors' lists, the latest that held the item. A conversion prefers one in which it was clicked."""
    holding = [one for one in listings if event.item in one.items and one.time <= event.time + _CLOCK_SLACK]
    if _is_undo(event):
        holding = [one for one in holding if one.outcome(event.item).quantity > 0]
    else:
        holding = [one for one in holding if event.time - one.time <= one.window * SECOND]

    def claim(listing: Listing) -> tuple[bool, bool, int]:
        follows_click = not _is_click(event) and listing.outcome(event.item).is_clicked
        return follows_click, listing.time <= event.time, listing.time

    return max(holding, key=claim, default=None)


def outcome_after(before: Outcome, event: Event) -> Outcome:
    quantity = abs(event.weight or 1)
    if _is_undo(event):
        left = 0 if event.weight is None else max(0, before.quantity - quantity)
        return Outcome(before.is_clicked, left, before.revenue * left / before.quantity if left else 0)
    is_clicked = before.is_clicked or _is_click(event)
    if not _is_conversion(event):
        return before._replace(is_clicked=is_clicked)
    return Outcome(is_clicked, before.quantity + quantity, before.revenue + quantity * (event.price or 0))


def _is_click(event: Event) -> bool:
    """Where a site does not name its events, its one kind is both the click and the conversion."""
    return event.meaning != Meaning.CONVERSION


def _is_conversion(event: Event) -> bool:
    return event.meaning in (None, Meaning.CONVERSION)


def _is_undo(event: Event) -> bool:
    return event.meaning == Meaning.UNDO or (_is_conversion(event) and (event.weight or 0) < 0)
