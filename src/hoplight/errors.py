"""The errors that a user can cause, and cure."""

import difflib
from collections.abc import Iterable


class HoplightError(Exception):
    """Bad input or usage. The message names the cause and the cure."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> HoplightError:
    """The error for a name that is not among the known ones, with the nearest of them."""
    choices = list(known)
    nearest = difflib.get_close_matches(name, choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listed = ", ".join(choices[:40]) + (", ..." if len(choices) > 40 else "")
    return HoplightError(f"There is no {kind} {name!r}.{hint} Choose from: {listed or '(none)'}.")


def missing_extra(feature: str, extra: str) -> HoplightError:
    return HoplightError(f"{feature} needs the `{extra}` extra. In Hoplight's folder, run: pip install '.[{extra}]'")


def cause_of(error: Exception) -> str:
    """One line on another library's error, without the number and path that an `OSError` prints."""
    return getattr(error, "strerror", None) or str(error).partition("\n")[0]
