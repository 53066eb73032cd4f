"""The compiled loop behind `kinds.settle`."""

from hoplight.data.arrays import Floats, Ints
from hoplight.data.kernels import kernel
from hoplight.tables.meanings import Meaning

_VIEW, _INTENT, _CONVERSION, _REFUSAL, _UNDO, _UNDO_INTENT = map(int, list(Meaning)[1:])


@kernel
def settle_pairs(starts: Ints, kinds: Ints, quantities: Floats, stacks: Ints, void: int) -> int:
    """Changes `kinds` and `quantities` in place. Each pair's rows begin at its place in `starts`."""
    unmatched = 0
    conversions, intents = stacks[0], stacks[1]
    for pair in range(len(starts) - 1):
        conversion_count = 0
        intent_count = 0
        refusal = -1
        voids_interest = False
        for row in range(starts[pair], starts[pair + 1]):
            kind = kinds[row]
            if kind == _CONVERSION:
                conversions[conversion_count] = row
                conversion_count += 1
            elif kind == _INTENT:
                intents[intent_count] = row
                intent_count += 1
            if kind in (_CONVERSION, _INTENT):
                refusal = -1
                voids_interest = False
            if kind < _REFUSAL:
                continue
            kinds[row] = void
            if kind == _UNDO_INTENT or (kind == _UNDO and conversion_count == 0 and intent_count > 0):
                if intent_count > 0:
                    intent_count -= 1
                    kinds[intents[intent_count]] = void
            elif kind == _UNDO:
                if conversion_count == 0:
                    unmatched += 1
                conversion_count = _take_back(quantities[row], conversions, conversion_count, kinds, quantities, void)
                if conversion_count == 0:
                    refusal = row
                    voids_interest = True
            elif kind != void:
                refusal = row
                voids_interest |= kind == _REFUSAL
        if voids_interest:
            for row in range(starts[pair], starts[pair + 1]):
                if kinds[row] >= _VIEW:
                    kinds[row] = void
        if refusal >= 0:
            kinds[refusal] = _REFUSAL
    return unmatched


@kernel
def _take_back(quantity: float, conversions: Ints, count: int, kinds: Ints, quantities: Floats, void: int) -> int:
    """From the latest of the `count` conversions that stand. Gives how many stand then."""
    while count > 0 and quantity > 1e-9:
        latest = conversions[count - 1]
        taken = min(quantity, quantities[latest])
        quantities[latest] -= taken
        quantity -= taken
        if quantities[latest] <= 1e-9:
            kinds[latest] = void
            count -= 1
    return count
