"""What each event counts as, once returns and refusals have taken back what came before them."""

from enum import IntEnum

import numpy as np

from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.policy import Policy
from hoplight.data.ragged import stable_order
from hoplight.tables.meanings import Meaning


class Kind(IntEnum):
    """The first seven are the `Meaning`s. After `settle`, only the first five and `VOID` are left."""

    SHOWN = Meaning.SHOWN
    VIEW = Meaning.VIEW
    INTENT = Meaning.INTENT
    CONVERSION = Meaning.CONVERSION
    REFUSAL = Meaning.NEGATIVE
    UNDO = Meaning.UNDO
    UNDO_INTENT = Meaning.UNDO_INTENT
    NOT_TAKEN = 7
    """A `label` of 0. It is a refusal that leaves an earlier click a click."""
    VOID = 8
    """Taken back, overruled, or of no consequence."""


_VIEW, _INTENT, _CONVERSION, _REFUSAL, _UNDO, _UNDO_INTENT, _NOT_TAKEN, _VOID = map(int, list(Kind)[1:])


def shows_interest(kinds: Ints) -> Bools:
    return np.asarray((kinds >= _VIEW) & (kinds <= _CONVERSION))


def is_against(kinds: Ints) -> Bools:
    """Which events may take back others."""
    return np.asarray((kinds >= _REFUSAL) & (kinds != _VOID))


def is_barred(kinds: Ints, bars_conversions: Bools | bool) -> Bools:
    """Which settled events keep their item out of a default list."""
    return np.asarray((kinds == _REFUSAL) | ((kinds == _CONVERSION) & bars_conversions))


def given_kinds(meanings: Ints, names: Ints, is_declined: Bools, weights: Floats, policy: Policy) -> Ints:
    """Each row's kind by itself. `names` are codes, and a missing weight is NaN."""
    kinds = np.where(policy.flags(policy.target)[names], _CONVERSION, meanings).astype(np.int8)
    is_interest = shows_interest(kinds)
    if policy.takes_back:
        kinds[is_interest & (weights == 0)] = _VOID if policy.allows_repeats else _NOT_TAKEN
        is_undo = is_interest & (weights < 0)
        kinds[is_undo] = np.where(kinds[is_undo] == _CONVERSION, _UNDO, _UNDO_INTENT)
    else:
        kinds[is_interest & (weights <= 0)] = _NOT_TAKEN
    kinds[is_interest & is_declined] = _NOT_TAKEN
    return kinds


def is_low(ratings: Floats, scale: tuple[float, float] | None) -> Bools:
    """Which ratings lie below the middle of the scale."""
    return np.asarray(ratings < (-np.inf if scale is None else sum(scale) / 2))


def settle(owners: Ints, items: Ints, times: Ints, kinds: Ints, quantities: Floats) -> tuple[Ints, Floats, int]:
    """The kinds and quantities that stand, and the number of returns that found nothing to take back.

    An undo takes its quantity from the latest conversions. If a refusal or a full return is an owner's last word on an
    item, it becomes a `REFUSAL` and their interest in the item is void. A later intent or conversion overrules it.
    """
    against = is_against(kinds)
    if not against.any():
        return kinds, quantities, 0
    from hoplight.data.undo import settle_pairs  # Most logs are read without numba.

    rows = np.flatnonzero(np.isin(owners, owners[against]) & np.isin(items, items[against]))
    # Within one moment the order is not known, and a return cannot come before its purchase.
    rows = np.concatenate([rows[~against[rows]], rows[against[rows]]])
    rows = rows[np.argsort(times[rows], kind="stable")]
    for keys in (items, owners):
        rows = rows[stable_order(keys[rows])]
    pairs = owners[rows].astype(np.int64) << 32 | items[rows].astype(np.int64)
    starts = np.flatnonzero(np.concatenate([[True], pairs[1:] != pairs[:-1], [True]]))
    some_kinds, some_quantities = kinds[rows].astype(np.int8), quantities[rows].astype(np.float64)
    unmatched = settle_pairs(starts, some_kinds, some_quantities, np.empty((2, len(rows)), np.int64), _VOID)
    kinds, quantities = kinds.copy(), quantities.copy()
    kinds[rows] = some_kinds
    quantities[rows] = some_quantities
    return kinds, quantities, unmatched


def quantities_of(weights: Floats) -> Floats:
    return np.asarray(np.abs(np.nan_to_num(weights, nan=1.0)))
