"""Which variant a visitor gets. It follows from names alone, so every host agrees without asking another."""

import hashlib
from bisect import bisect_right
from collections.abc import Mapping
from itertools import accumulate


class Assignment:
    """Each placement splits its visitors independently. When only the shares change, few visitors move."""

    def __init__(self, placement: str, shares: Mapping[str, float]) -> None:
        self._names = sorted(shares)
        total = sum(shares.values())
        self._bounds = [bound / total for bound in accumulate(shares[name] for name in self._names)][:-1]
        self._salt = hashlib.blake2b(repr((placement, self._names)).encode(), digest_size=16).digest()

    def variant_of(self, visitor: str) -> str:
        number = int.from_bytes(hashlib.blake2b(visitor.encode(), digest_size=6, salt=self._salt).digest())
        return self._names[bisect_right(self._bounds, number / 2**48)]
