"""Brings the list log's counts up to date with new lists, events and deletions.

A round reads what follows its cursors, and commits the counts and the cursors together. Of two hosts that try the same
round, one fails to commit, so everything counts once.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from pydantic_core import from_json, to_json

from hoplight.data.policy import HOUR
from hoplight.experiments.crediting import credited_listing, is_creditable, outcome_after, visitors_of
from hoplight.experiments.passes import SUNK
from hoplight.experiments.servers import written_until
from hoplight.experiments.tallies import (
    NO_SUMS,
    NO_TALLY,
    TESTS,
    VISITORS,
    Design,
    Tally,
    Totals,
    Visitor,
    read_totals,
    series_table,
    sums_of,
)
from hoplight.store.contract import Event, Store
from hoplight.store.list_log import Edits, Listing, ListLog, session_visitor, visitor_of

MOST_LISTS_OF_A_VISITOR = 100
"""The latest, among which an event with no `request_id` is looked for."""
_LISTS_IN_A_ROUND = 5000
_EVENTS_IN_A_ROUND = 1000
_STATE = "state"
_CURSORS = "cursors"


def request_id(now: int, random_bits: int) -> str:
    """It starts with its time, so that an index of them grows at its end."""
    return f"{now:014x}{random_bits:012x}"


@dataclass(frozen=True)
class Cursors:
    """The positions up to which lists, and the store's events and deletions, have been counted."""

    lists: int
    events: int
    deletions: int

    @classmethod
    def read(cls, log: ListLog) -> "Cursors | None":
        text = log.read(_STATE, [_CURSORS]).get(_CURSORS)
        return None if text is None else cls(**from_json(text))


def count_all(store: Store, log: ListLog, designs: Sequence[Design] = ()) -> None:
    """Counts the deletions, the lists that are there now, and the events that can be credited to them."""
    until, last_list = written_until(log), log.end()
    while not count_some(store, log, designs, until, last_list):
        pass


def count_some(store: Store, log: ListLog, designs: Sequence[Design], until: int, last_list: int) -> bool:
    """One round towards the event at `until` and the list at `last_list`. Says whether it got there."""
    revision = log.revision()
    stored = Cursors.read(log)
    cursors = stored or Cursors(0, store.end(), 0)
    ledger = _Ledger(log, designs)
    deletions = store.deletions(cursors.deletions)
    if deletions.users:
        users = (visitor_of(user, None) or "" for user in deletions.users)
        ledger.erase([*users, *map(session_visitor, deletions.sessions)])
        cursors = replace(cursors, deletions=max(deletions.users.values()))
        is_all = False
    else:
        listings = log.after(cursors.lists, _LISTS_IN_A_ROUND)
        ledger.count_lists([listing for _, listing in listings])
        cursors = replace(cursors, lists=listings[-1][0]) if listings else cursors
        is_all = len(listings) < _LISTS_IN_A_ROUND or cursors.lists >= last_list
        if is_all:
            entries = store.entries(cursors.events, until, _EVENTS_IN_A_ROUND)
            ledger.credit([event for _, event in entries if is_creditable(event)])
            cursors = replace(cursors, events=entries[-1][0]) if entries else cursors
            is_all = len(entries) < _EVENTS_IN_A_ROUND
    edits = ledger.edits()
    if cursors != stored:
        edits.values[_STATE, _CURSORS] = to_json(cursors).decode()
    return (not edits.values or log.commit(revision, edits)) and is_all


def prune_some(log: ListLog, before: int) -> bool:
    """Removes older lists that have been counted, and the visitors who have no other. Says whether that was all."""
    revision = log.revision()
    cursors = Cursors.read(log)
    first = log.after(0, 1)
    if cursors is None or not first or first[0][1].time >= before:
        return True
    old = [one for position, one in log.after(0, _LISTS_IN_A_ROUND) if one.time < before and position <= cursors.lists]
    edits = Edits(removed=old)
    for name, text in log.read(VISITORS, {listing.visitor for listing in old}).items():
        if Visitor.decoded(text).last_listed < before:
            edits.values |= {(VISITORS, name): None, (SUNK, name): None}
    return log.commit(revision, edits) and len(old) < _LISTS_IN_A_ROUND


class _Ledger:
    """The edits of one round."""

    def __init__(self, log: ListLog, designs: Sequence[Design]) -> None:
        self._log = log
        self._now = time.time_ns() // 1000
        self._edits = Edits()
        self._visitors: dict[str, Visitor] = {}
        self._old_sunk: dict[str, str] = {}
        self._changes: dict[str, list[tuple[Tally, Tally]]] = defaultdict(list)
        self._latest_time = 0
        self._totals = read_totals(log)
        self._changed_tests: set[str] = set()
        for design in designs:
            if design.id not in self._totals or self._totals[design.id].design != design:
                self._totals.setdefault(design.id, Totals(design, self._now, self._now)).design = design
                self._changed_tests.add(design.id)

    def erase(self, deleted: Sequence[str]) -> None:
        """Also the logged-out lists of the sessions in which these visitors were shown any."""
        sessions = {visitor_of(None, listing.session) for listing in self._log.of_visitors(deleted)}
        names = {name for name in (*deleted, *sessions) if name is not None}
        for name, text in self._log.read(VISITORS, names).items():
            for key, tally in Visitor.decoded(text).tallies.items():
                self._changes[key].append((tally, NO_TALLY))
            self._edits.values |= {(VISITORS, name): None, (SUNK, name): None}
        self._edits.removed += self._log.of_visitors(names)

    def count_lists(self, listings: Sequence[Listing]) -> None:
        names = [listing.visitor for listing in listings]
        self._fetch(names)
        for name, listing in zip(names, listings, strict=True):
            visitor = self._add(name, listing, (1, 0, 0, 0))
            if listing.sunk is not None and not name.startswith("request:"):
                visitor.passes.add(listing)
        for listing in {listing.test: listing for listing in listings}.values():
            # Another host's test is described once that host has had a round.
            unknown = Totals(Design(listing.test, listing.placement, {}, "clicks"), listing.time, listing.time)
            self._totals.setdefault(listing.test, unknown).last_listed = listing.time
            self._latest_time = max(self._latest_time, listing.time)

    def credit(self, events: Sequence[Event]) -> None:
        if not events:
            return
        listings = {one.request_id: one for one in self._log.with_ids({event.request_id or "" for event in events})}
        unmatched = {name for event in events if not _named(event, listings) for name in visitors_of(event)}
        of_visitors = defaultdict(list)
        for listing in self._log.of_visitors(unmatched, MOST_LISTS_OF_A_VISITOR):
            of_visitors[listing.visitor].append(listings.setdefault(listing.request_id, listing))
        self._fetch({listing.visitor for listing in listings.values()}.union(*map(visitors_of, events)))
        for event in events:
            names = visitors_of(event)
            candidates = (listing for name in names for listing in of_visitors[name])
            if (credited := _named(event, listings) or credited_listing(event, candidates)) is not None:
                self._credit(event, credited)
                names.append(credited.visitor)
            for name in names if event.shows_interest else ():
                if name in self._visitors:
                    self._visitors[name].passes.counts.pop(event.item, None)

    def _credit(self, event: Event, listing: Listing) -> None:
        before = listing.outcome(event.item)
        after = outcome_after(before, event)
        listing.outcomes[event.item] = tuple(after)
        self._edits.rewritten.append(listing)
        clicks = int(after.is_clicked) - int(before.is_clicked)
        conversions = int(after.quantity > 0) - int(before.quantity > 0)
        self._add(listing.visitor, listing, (0, clicks, conversions, after.revenue - before.revenue))
        self._latest_time = max(self._latest_time, min(event.time, self._now))

    def _fetch(self, names: Iterable[str]) -> None:
        if wanted := set(names).difference(self._visitors):
            self._visitors |= {name: Visitor.decoded(text) for name, text in self._log.read(VISITORS, wanted).items()}
            self._old_sunk |= self._log.read(SUNK, wanted)

    def _add(self, name: str, listing: Listing, amounts: Tally) -> Visitor:
        visitor = self._visitors.get(name) or self._visitors.setdefault(name, Visitor())
        visitor.last_listed = max(visitor.last_listed, listing.time)
        key = f"{listing.test}:{listing.variant}"
        before = visitor.tallies.get(key, NO_TALLY)
        visitor.tallies[key] = [held + amount for held, amount in zip(before, amounts, strict=True)]
        self._changes[key].append((before, visitor.tallies[key]))
        return visitor

    def edits(self) -> Edits:
        values = self._edits.values
        for name, visitor in self._visitors.items():
            values[VISITORS, name] = visitor.encoded()
            if (sunk := visitor.passes.encoded_sunk()) != self._old_sunk.get(name):
                values[SUNK, name] = sunk
        for key, changes in self._changes.items():
            test, _, variant = key.partition(":")
            if (totals := self._totals.get(test)) is not None:
                before, after = zip(*changes, strict=True)
                totals.sums[variant] = (sums_of(after) - sums_of(before) + totals.sums.get(variant, NO_SUMS)).tolist()
                totals.last_hour = max(totals.last_hour, (self._latest_time or self._now) // HOUR)
                values[series_table(test), str(totals.last_hour)] = to_json(totals.sums).decode()
                self._changed_tests.add(test)
        values |= {(TESTS, test): self._totals[test].encoded() for test in self._changed_tests}
        return self._edits


def _named(event: Event, listings: dict[str, Listing]) -> Listing | None:
    listing = listings.get(event.request_id or "")
    return listing if listing is not None and event.item in listing.items else None
