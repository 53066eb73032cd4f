"""A request's rules, checked and turned into numbers: boosts, pins, caps, diversity and the page."""

import copy
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any, Self, TypeVar

import numpy as np
from scipy.sparse import csr_array

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.catalogue import Catalogue
from hoplight.data.dataset import Dataset
from hoplight.data.kernels import as_ints
from hoplight.data.ragged import Ragged
from hoplight.errors import HoplightError
from hoplight.query import RULE_FIELDS, ListOptions
from hoplight.recommender.appeal import Appeal, Trials
from hoplight.recommender.filters import meets, values_of
from hoplight.recommender.likeness import likeness_vectors
from hoplight.tables import as_id

MOST_BOOSTS = 20
MOST_CAPS = 20
LONGEST_DIVERSE_LIST = 1000
_LARGEST_FACTOR = 1e12
_MOST_TIERS = 4
_CACHED_RULES = 16, 512
"""The least and the most. Each holds a few numbers for every item."""
_CACHED_NUMBERS = 10_000_000

T = TypeVar("T")


class RuleError(HoplightError):
    """`field` is the field of the request that is wrong."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


@dataclass(frozen=True)
class Boost:
    condition: str
    factor: float
    applies: Bools


@dataclass(frozen=True)
class Boosts:
    """`logs` has, for each item, the log of the product of its factors."""

    each: list[Boost]
    logs: Floats

    @classmethod
    def read(cls, catalogue: Catalogue, given: list[Any]) -> Self:
        each = [_boost(catalogue, one) for one in given]
        return cls(each, sum((math.log(one.factor) * one.applies for one in each), np.zeros(len(catalogue))))

    @cached_property
    def largest_log(self) -> float:
        return float(self.logs.max())

    @cached_property
    def tiers(self) -> Ints:
        """For each item, one of a few classes whose items are boosted about alike."""
        levels, places = np.unique(self.logs, return_inverse=True)
        return np.asarray(places * min(_MOST_TIERS, len(levels)) // len(levels))


@dataclass(frozen=True)
class Caps:
    """The items that share a value of a capped attribute are a group.

    Attributes:
        texts: The caps as they were written.
        groups: Each item's groups.
        limits: For each group, the most items that a list may hold.
        origins: For each group, its cap's place in `texts`.
    """

    texts: list[str]
    groups: Ragged
    limits: Ints
    origins: Ints

    @classmethod
    def read(cls, catalogue: Catalogue, texts: list[Any]) -> Self:
        groups = Ragged.empty(len(catalogue))
        limits: list[int] = []
        origins: list[int] = []
        for place, text in enumerate(texts):
            name, _, count = str(text).rpartition("=")
            if not name.strip() or not count.strip().isdecimal() or float(count) < 1:
                raise HoplightError(
                    f"Cannot read the cap {text!r}. Write it like director=2, for at most two by one director."
                )
            values, _ = values_of(catalogue, name.strip())
            distinct, codes = np.unique(values.values, return_inverse=True)
            groups = groups.followed_by(Ragged(values.offsets, codes + len(limits)))
            limits += [int(min(float(count), len(catalogue)))] * len(distinct)
            origins += [place] * len(distinct)
        groups = Ragged(as_ints(groups.offsets), as_ints(groups.values))
        return cls(texts, groups, np.array(limits, np.int64), np.array(origins, np.int64))


@dataclass(frozen=True)
class Rules:
    """What shapes the lists of one request.

    Attributes:
        pins: The item for each pinned place, counted from 0.
        unknown_pins: The pinned ids that the catalogue lacks.
        likeness: With `diversity`, a unit vector for each item.
        appeal: What the site's own lists have shown of each item, as log odds.
    """

    boosts: Boosts
    pins: dict[int, int]
    unknown_pins: list[str]
    caps: Caps
    diversity: float
    offset: int
    likeness: csr_array | None
    appeal: Floats | None


class Rulebook:
    """Reads rules against `data`, and keeps what is dear to work out. `indexed` is that data before any revision."""

    def __init__(self, data: Dataset, appeal: Appeal | None) -> None:
        self.data = data
        self.appeal = appeal
        self.indexed = data
        self._known: dict[str, Any] = {}

    def following(self, data: Dataset) -> Self:
        """For a revision of the catalogue. It keeps what does not depend on the columns that changed."""
        before = self.data.catalogue.revisions
        changed = [name for name, count in data.catalogue.revisions.items() if count != before.get(name)]
        rulebook = copy.copy(self)
        rulebook.data = data
        rulebook._known = {key: known for key, known in self._known.copy().items() if not _mentions(key, changed)}
        return rulebook

    def meeting(self, condition: str) -> Bools:
        """Which items meet the condition."""
        return self._remembered(self._meeting, condition)

    def _meeting(self, condition: str) -> Bools:
        return meets(self.data.catalogue, condition)

    def read(self, options: ListOptions, always: bool = False) -> Rules | None:
        """None if nothing would shape the lists, unless `always`."""
        given: dict[str, Any] = {name: value for name in RULE_FIELDS if (value := options.get(name)) is not None}
        if not (given or always or self.appeal):
            return None
        # An iterator would be used up, and known by its address.
        given = {name: list(value) if isinstance(value, Iterator) else value for name, value in given.items()}
        return self._remembered(self._read, given, int(options["k"]))

    def _read(self, given: Mapping[str, Any], k: int) -> Rules:
        catalogue = self.data.catalogue
        with _in_field("offset"):
            offset = _offset(given.get("offset", 0))
        with _in_field("boost"):
            boosts = self._remembered(self._boosts, _each(given.get("boost"), MOST_BOOSTS, "boosts"))
        with _in_field("pin"):
            pinned = _pinned_places(_each(given.get("pin"), math.inf, "pins"), offset + k)
        with _in_field("at_most"):
            caps = self._remembered(self._caps, _each(given.get("at_most"), MOST_CAPS, "caps"))
        with _in_field("diversity"):
            diversity = _diversity(given.get("diversity", 0), min(offset + k, len(catalogue)))
        codes = dict(zip(pinned, catalogue.items.look_up(list(pinned)).tolist(), strict=True))
        return Rules(
            boosts,
            {pinned[item]: code for item, code in codes.items() if code >= 0},
            [item for item, code in codes.items() if code < 0],
            caps,
            diversity,
            offset,
            self._likeness if diversity else None,
            self.log_appeal,
        )

    def _boosts(self, given: list[Any]) -> Boosts:
        return Boosts.read(self.data.catalogue, given)

    def _caps(self, given: list[Any]) -> Caps:
        return Caps.read(self.data.catalogue, given)

    def _remembered(self, read: Callable[..., T], *given: Any) -> T:
        """Boosts and caps are dear, and are kept by themselves too, for requests that differ in a pin or a page."""
        key = f"{read.__name__} {given}"
        found: T | None = self._known.get(key)
        if found is None:
            if len(self._known) >= np.clip(_CACHED_NUMBERS // len(self.data.catalogue), *_CACHED_RULES):
                self._known.clear()
            found = self._known[key] = read(*given)
        return found

    @cached_property
    def log_appeal(self) -> Floats | None:
        return None if self.appeal is None else np.log(self.appeal.factors(len(self.data.catalogue)))

    @cached_property
    def trials(self) -> Trials:
        return Trials.of(self.appeal or Appeal.unknown(), self.data.events.like_counts)

    @cached_property
    def _likeness(self) -> csr_array:
        return likeness_vectors(self.indexed)


def _mentions(key: str, columns: list[str]) -> bool:
    """A key spells its rules out. It may escape the other characters of a column's name, but not its words."""
    return any(all(word in key.lower() for word in re.findall(r"\w+", name)) for name in columns)


@contextmanager
def _in_field(field: str) -> Iterator[None]:
    try:
        yield
    except HoplightError as error:
        raise RuleError(field, str(error)) from None


def _each(given: Any, most: float, kind: str) -> list[Any]:
    if given is None:
        return []
    rules = list(given) if isinstance(given, Iterable) and not isinstance(given, str | Mapping) else [given]
    if len(rules) > most:
        raise HoplightError(f"There are {len(rules):,} {kind}. Give at most {most}.")
    return rules


def _is_a(kind: type, value: Any) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _offset(given: Any) -> int:
    if not _is_a(Integral, given) or given < 0:
        raise HoplightError(f"The offset must be a whole number of 0 or more, not {given!r}.")
    return int(given)


def _diversity(given: Any, length: int) -> float:
    if not _is_a(Real, given) or not 0 <= given <= 1:
        raise HoplightError(f"The diversity must be a number from 0 to 1, not {given!r}.")
    if given and length > LONGEST_DIVERSE_LIST:
        raise HoplightError(f"Diversity reaches {LONGEST_DIVERSE_LIST:,} places. Lower k or the offset.")
    return float(given)


def _boost(catalogue: Catalogue, given: Any) -> Boost:
    match given:
        case {"where": str(condition), "factor": factor} if len(given) == 2:
            pass
        case str() if ":" in given:
            condition, _, factor = given.rpartition(":")
        case _:
            raise HoplightError(
                f"Cannot read the boost {given!r}. Give a condition as `where` and a `factor`, or text like "
                "margin>0.4:1.5."
            )
    try:
        number = float(factor)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if isinstance(factor, bool) or not 0 < number <= _LARGEST_FACTOR:
        raise HoplightError(
            f"The factor for {condition!r} must be above 0 and at most {_LARGEST_FACTOR:g}, not {factor}. "
            "To leave items out, filter with `where`."
        )
    return Boost(condition, number, meets(catalogue, condition))


def _pinned_places(given: list[Any], length: int) -> dict[str, int]:
    """Each pinned id's place, from 0."""
    places: dict[str, int] = {}
    ranks = set()
    for item, rank in map(_pin, given):
        if not 1 <= rank <= length:
            raise HoplightError(f"{item!r} is pinned at {rank}, outside the list. Give a rank from 1 to {length}.")
        if item in places or rank in ranks:
            raise HoplightError(f"The pin of {item!r} at {rank} repeats an item or a rank. Give each once.")
        places[item] = rank - 1
        ranks.add(rank)
    return places


def _pin(given: Any) -> tuple[str, int]:
    match given:
        case {"item": item, "rank": rank} if len(given) == 2 and item is not None and _is_a(Integral, rank):
            return as_id(item), int(rank)
        case str():
            item, _, rank = given.rpartition("=")
            if item and rank.strip().isdecimal() and len(rank) < 20:
                return as_id(item), int(rank)
    raise HoplightError(f"Cannot read the pin {given!r}. Give an `item` and a `rank`, or text like i7=1.")
