"""What the values of an `event` column mean."""

import re
import unicodedata
from collections.abc import Mapping
from enum import IntEnum

import polars as pl

from hoplight.errors import HoplightError, unknown_name
from hoplight.tables.raw import RawTable

MOST_EVENT_NAMES = 100
RATING_EVENTS = frozenset({"rate", "rated", "rating", "review", "reviewed"})
"""Conversions whose value is a rating, which says whether they were liked."""


class Meaning(IntEnum):
    """From `VIEW` to `CONVERSION`, interest grows. Model folders and stores hold these numbers."""

    SHOWN = 0
    VIEW = 1
    INTENT = 2
    CONVERSION = 3
    NEGATIVE = 4
    UNDO = 5
    """Takes back the latest conversion, or else the latest intent."""
    UNDO_INTENT = 6
    """Takes back the latest intent, and never a conversion: a cart is emptied after its order too."""

    @property
    def word(self) -> str:
        return "undo" if self is Meaning.UNDO_INTENT else self.name.lower()


INTEREST = (Meaning.VIEW, Meaning.INTENT, Meaning.CONVERSION)
MEANING_WORDS = tuple(dict.fromkeys(meaning.word for meaning in Meaning))
_NAMES = {
    Meaning.SHOWN: "shown show impression exposure expose display displayed viewlist listviewed "
    "impressed viewpromotion promotionviewed",
    Meaning.VIEW: "view viewed pv click clicked select selected detail detailview open opened play played watch "
    "watched listen listened read visit browse viewcart cartviewed stream streamed tap viewdetail detailviewed "
    "selectpromotion",
    Meaning.INTENT: "intent cart carted addcart addedcart cartadd added add addbasket basket addbag fav favorite "
    "favourite favorited favourited wishlist addwishlist addedwishlist bookmark save saved collect share shared "
    "begincheckout checkoutstarted checkout initiatecheckout startcheckout addpaymentinfo addshippinginfo "
    "checkoutstepviewed checkoutstepcompleted paymentinfoentered comment follow",
    Meaning.CONVERSION: "conversion convert converted buy bought purchase purchased transaction order ordered "
    "ordercompleted sale sold paid pay alipay completed complete like liked subscribe download install payment "
    "rate rated rating review reviewed purchasecomplete placedorder orderplaced checkoutcompleted thumbsup upvote",
    Meaning.NEGATIVE: "negative dislike disliked skip skipped hide hidden notinterested dismiss dismissed thumbsdown "
    "downvote block blocked",
    Meaning.UNDO: "undo return returned refund refunded orderrefunded cancel cancelled canceled ordercancelled "
    "ordercanceled unlike unliked unsubscribe",
    Meaning.UNDO_INTENT: "removecart removedcart cartremove remove removed removewishlist removedwishlist unfav "
    "unfavorite unfavourite removebasket removebag unsave",
}
_KNOWN = {name: meaning for meaning, names in _NAMES.items() for name in names.split()}
_FILLERS = frozenset({"item", "items", "product", "page", "event", "content", "to", "from", "the"})
_NAMES_AN_INTENT = re.compile("cart|basket|bag|wish|fav")


def snake_case(value: str) -> str:
    """One spelling for `Add To Cart`, `addToCart` and `ADD_TO_CART`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", unicodedata.normalize("NFKC", value))
    return re.sub(r"[\W_]+", "_", words).strip("_").casefold() or value


def chosen_meanings(choices: Mapping[str, str]) -> dict[str, Meaning]:
    """From the user's `NAME=MEANING` pairs."""
    meanings = {}
    for value, word in choices.items():
        if word.strip().lower() not in MEANING_WORDS:
            raise HoplightError(f"--event {value}={word}: {unknown_name('meaning', word, MEANING_WORDS)}")
        name = snake_case(str(value))
        meaning = Meaning[word.strip().upper()]
        is_about_intent = _NAMES_AN_INTENT.search(name) or meaning_of(name, {}) is Meaning.UNDO_INTENT
        meanings[name] = Meaning.UNDO_INTENT if meaning is Meaning.UNDO and is_about_intent else meaning
    return meanings


def meaning_of(name: str, settled: Mapping[str, Meaning]) -> Meaning | None:
    """`name` comes from `snake_case`. None if it is neither settled nor a usual word."""
    if name in settled:
        return settled[name]
    key = "".join(word for word in name.split("_") if word not in _FILLERS)
    key = re.sub(r"^(add|remove)(to|from)|^page(?=view)", lambda match: match[1] or "", key)
    return _KNOWN.get(key, _KNOWN.get(key.removesuffix("s")))


def with_meanings(raw: RawTable, interactions: pl.DataFrame) -> pl.DataFrame:
    """Gives `event` one spelling for each value, and adds its `meaning`."""
    values = interactions["event"].drop_nulls().unique(maintain_order=True).to_list()
    if len(values) > MOST_EVENT_NAMES:
        raise raw.error(
            f"the event column has {len(values):,} values, and the limit is {MOST_EVENT_NAMES}. "
            "Name the right column with --column event=NAME, or none with --column event=."
        )
    names = {value: snake_case(value) for value in values}
    settled = chosen_meanings(raw.options.events)
    meanings = {name: meaning for name in names.values() if (meaning := meaning_of(name, settled)) is not None}
    if unknown := [value for value in values if names[value] not in meanings]:
        options = " ".join(f"--event {names[value]}=MEANING" for value in unknown[:5])
        raise raw.error(
            f"cannot tell what the event {' or '.join(map(repr, unknown[:5]))} means, and it may be a refusal. "
            f"Pass {options}, where MEANING is one of: {', '.join(MEANING_WORDS)}."
        )
    raw.learned["events"] = {name: meaning.word for name, meaning in meanings.items()}
    raw.notes.append(
        f"Read the events as: {', '.join(f'{name} = {meaning.word}' for name, meaning in meanings.items())}."
    )
    places = interactions["event"].cast(pl.Enum(values)).to_physical()
    return interactions.with_columns(
        event=pl.Series(list(names.values()), dtype=pl.Categorical).gather(places),
        meaning=pl.Series([int(meanings[name]) for name in names.values()], dtype=pl.Int8).gather(places),
    )
