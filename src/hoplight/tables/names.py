"""Columns' names, as words."""

import re
from collections.abc import Iterable
from functools import lru_cache

ID_WORDS = ("id", "ids", "no", "nr", "num", "number", "code", "key", "uuid", "ref")
ROW_NUMBERS = re.compile(r"Unnamed: \d+|__index_level_\d+__|")  # What pandas calls a saved index.
_TYPE_OR_REMARK = re.compile(r":(token|float)(_seq)?$|\(.*\)$")


@lru_cache(maxsize=4096)
def words_of(header: str) -> tuple[str, ...]:
    """A header's words in lower case, without a remark in brackets or a `:token` type."""
    bare = _TYPE_OR_REMARK.sub("", header.strip()).replace("#", " number ")
    return tuple(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", bare).casefold()))


def name_key(header: str) -> str:
    return "".join(words_of(header))


def subject_of(header: str) -> str:
    """What a column is about: `category` for `product_category_id`."""
    return next((word for word in reversed(words_of(header)) if word not in ID_WORDS), "")


def unique_names(headers: Iterable[str]) -> list[str]:
    names: dict[str, int] = {}
    for given in headers:
        # Polars would take `*` and `^a$` for patterns.
        name = header = f"{given} (column)" if re.fullmatch(r"(?s)\s*(\*|\^.*\$)\s*", given) else given
        while name in names:
            names[header] += 1
            name = f"{header} ({names[header]})"
        names[name] = 1
    return list(names)
