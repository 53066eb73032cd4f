"""The log of what people did, and what each row counts as."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hoplight import scratch
from hoplight.data.arrays import Bools, Floats, Ints
from hoplight.data.blocks import blockwise, gathered, sums_by_key
from hoplight.data.kinds import Kind, given_kinds, is_against, is_barred, is_low, quantities_of, settle, shows_interest
from hoplight.data.policy import Policy
from hoplight.data.ragged import Ragged
from hoplight.data.timeline import SESSION_GAP, Timeline
from hoplight.tables.long_columns import by_blocks

_KINDS_OF_ROWS = (
    "times",
    "by_owner",
    "name_codes",
    "given_kinds",
    "given_quantities",
    "_settled",
    "converted",
    "is_target",
)
_LONG_AS_THE_LOG = (
    "elapsed",
    "occasions",
    "baskets",
    "interest",
    "likes",
    "histories",
    "strengths",
    "strongest_interest",
    "seen",
    "barred",
)
_PAIR = ("owner", "item")
_LEAST_WEIGHT = 0.05
_UNLEARNED_WEIGHT = 0.3


@dataclass(frozen=True)
class Events(Timeline):
    """The rows, with their kinds once returns are settled, and each owner's likes."""

    def forget_derived(self) -> None:
        """Frees the long arrays that follow from the rows, but for their kinds and owners. They come back on demand."""
        for name in vars(self).keys() & _LONG_AS_THE_LOG:
            del vars(self)[name]

    def under(self, policy: Policy) -> Self:
        """The same rows under another policy. What each row counts as is kept, unless the policy could change it."""
        events = replace(self, policy=policy)
        if self._rules_of_kinds == events._rules_of_kinds:
            vars(events).update({name: value for name, value in vars(self).items() if name in _KINDS_OF_ROWS})
        return events

    @property
    def _rules_of_kinds(self) -> tuple[object, ...]:
        policy = self.policy
        voids_zero_weights = policy.allows_repeats and (self.rows["weight"] == 0).any()
        return list(policy.meanings.items()), policy.target, policy.takes_back, voids_zero_weights

    @cached_property
    def baskets(self) -> Ragged:
        """For each occasion with a conversion, the rows of the distinct items that were converted on."""
        grouped = Ragged.chosen_by_key(self.occasions, self.converted)
        return grouped.filter(self.items_of(grouped).lasts())

    @cached_property
    def liked(self) -> Bools:
        """The rows that show interest, and were not taken back."""
        return blockwise(shows_interest, self.kinds)

    @cached_property
    def converted(self) -> Bools:
        return blockwise(lambda kinds: kinds == Kind.CONVERSION, self.kinds)

    @cached_property
    def is_target(self) -> Bools:
        """The conversions that are to be predicted: those that the policy names, and any of a stronger meaning."""
        policy = self.policy
        weakest = min((policy.meanings[name] for name in policy.target), default=0)
        stronger = tuple(name for name, meaning in policy.meanings.items() if meaning > weakest)
        flags = policy.flags(policy.target + stronger)
        return blockwise(
            lambda codes, converted: converted & (flags[codes] | (codes < 0)), self.name_codes, self.converted
        )

    @cached_property
    def name_codes(self) -> Ints:
        """Each row's event name, as the policy numbers it."""
        if "event" not in self.rows.columns:
            return np.broadcast_to(np.int16(-1), len(self))
        known = pl.Enum(list(self.policy.meanings))
        return by_blocks(
            lambda names: names.cast(known, strict=False).to_physical().cast(pl.Int16).fill_null(-1), self.rows["event"]
        ).to_numpy()

    @cached_property
    def given_kinds(self) -> Ints:
        """Each row's kind, before any is taken back."""
        rows = self.rows
        meanings: Ints = np.broadcast_to(np.int8(Kind.CONVERSION), len(rows))
        if "meaning" in rows.columns:
            meanings = rows["meaning"].fill_null(int(Kind.CONVERSION)).to_numpy()

        def kinds_of(
            meanings: Ints, names: Ints, is_declined: Bools, weights: Floats, ratings: Floats, impressions: Ints
        ) -> Ints:
            kinds = given_kinds(meanings, names, is_declined, weights, self.policy)
            kinds[is_low(ratings, self.scale)] = Kind.REFUSAL if self.policy.takes_back else Kind.NOT_TAKEN
            kinds[is_declined & (impressions >= 0)] = Kind.SHOWN
            return kinds

        is_declined = (~rows["label"].fill_null(True)).to_numpy()
        numbers = self.numbers("weight"), self.numbers("rating"), rows["impression"].to_numpy()
        return blockwise(kinds_of, meanings, self.name_codes, is_declined, *numbers)

    @cached_property
    def given_quantities(self) -> Floats:
        if not self.has("weight"):
            return np.broadcast_to(1.0, len(self))
        return blockwise(quantities_of, self.numbers("weight"))

    @cached_property
    def _settled(self) -> tuple[Ints, Floats, int]:
        kinds, quantities = self.given_kinds, self.given_quantities
        if not is_against(kinds).any():
            return kinds, quantities, 0
        has_returns = (kinds == Kind.UNDO).any()
        kinds = blockwise(np.copy, kinds)
        quantities = blockwise(np.copy, quantities) if has_returns else quantities
        items = self.rows["item"].to_numpy()
        unmatched = 0
        for block in self.by_owner.blocks():
            rows = block.values.astype(np.int64)
            kinds[rows], left, count = settle(block.rows, items[rows], self.times[rows], kinds[rows], quantities[rows])
            unmatched += count
            if has_returns:
                quantities[rows] = left
        return kinds, quantities, unmatched

    @property
    def kinds(self) -> Ints:
        """What each row counts as in the end."""
        return self._settled[0]

    @property
    def quantities(self) -> Floats:
        """What is left of each row's weight after returns."""
        return self._settled[1]

    @property
    def unmatched_returns(self) -> int:
        """The returns of what the log has no purchase of."""
        return self._settled[2]

    @cached_property
    def has_weaker_kinds(self) -> bool:
        """Whether it has views or intents beside its conversions."""
        return bool((self.liked & ~self.converted).any())

    @cached_property
    def conversion_rates(self) -> Floats:
        """For each name's code, and last for no name: the share of such events that a target on the item follows."""
        last_target = pl.col("time").filter("is_target").max().over(*_PAIR)
        # An event at the moment of a purchase led to it, unless it is a purchase itself.
        is_followed = (last_target > pl.col("time")) | ((last_target == pl.col("time")) & ~pl.col("is_target"))
        followed = self._over_pairs(is_followed.fill_null(False), time=self.times, is_target=self.is_target)
        size = len(self.policy.meanings) + 1
        hits = sums_by_key(self.name_codes, self.liked & followed, size)
        return np.asarray((hits + 1) / (sums_by_key(self.name_codes, self.liked, size) + 10))

    @cached_property
    def weaker_interest(self) -> Floats:
        """For each name's code, what such a view or intent counts beside a conversion: the root of its rate."""
        if not self.has_weaker_kinds:
            return np.full(len(self.policy.meanings) + 1, _UNLEARNED_WEIGHT)
        return np.asarray(np.maximum(np.sqrt(self.conversion_rates), _LEAST_WEIGHT))

    @cached_property
    def interest(self) -> Floats:
        """How much interest each row shows, where a conversion shows 1."""
        if not self.has_weaker_kinds:
            return blockwise(lambda liked: liked.astype(np.float32), self.liked)
        weaker = self.weaker_interest.astype(np.float32)

        def interest(codes: Ints, converted: Bools, liked: Bools) -> Floats:
            return np.asarray(np.where(converted, 1, weaker[codes]) * liked, np.float32)

        return blockwise(interest, self.name_codes, self.converted, self.liked)

    @property
    def has_refusals(self) -> bool:
        return not self.rows["label"].all()

    @cached_property
    def likes(self) -> Ragged:
        """For each owner, the row of the latest like of each item, oldest first."""
        from hoplight.data.latest_rows import latest_of_each_item  # Most logs are read without numba.

        rows, items = self.by_owner, self.rows["item"].to_numpy()
        offsets, kept = scratch.empty(len(rows.offsets), np.int64), scratch.empty(len(rows.values), np.int32)
        latest_of_each_item(rows.offsets, rows.values, items, self.liked, self.item_count, offsets, kept)
        first = int(offsets[0])
        offsets -= first
        return Ragged(offsets, kept[first:])

    @cached_property
    def histories(self) -> Ragged:
        """For each owner, the distinct items liked, oldest first."""
        return self.items_of(self.likes)

    def histories_of(self, owners: Ints) -> Ragged:
        """`histories.take(owners)`, without working out everyone else's."""
        rows = self.by_owner.take(owners)
        return self.items_of(rows.filter(shows_interest(self.kinds[rows.values]))).distinct()

    def session_rows(self, gap: float = SESSION_GAP) -> Ragged:
        """For each session, the rows that show interest, repeats included."""
        numbers = self.session_numbers(gap)
        return Ragged.chosen_by_key(numbers, self.liked & (numbers >= 0))

    @cached_property
    def strengths(self) -> Floats:
        """For each value of `histories`, the log of its summed weights and interest, scaled to a mean of 1."""
        if not (self.has("weight") or self.has_weaker_kinds) or not len(self.likes.values):
            return np.broadcast_to(np.float32(1), len(self.likes.values))
        total = (pl.col("quantity") * pl.col("interest")).sum().over(*_PAIR)
        totals = self._over_pairs(total, quantity=self.quantities, interest=self.interest)
        strengths = blockwise(lambda rows: np.log1p(totals[rows]), self.likes.values)
        mean = strengths.mean()
        return blockwise(lambda some: np.asarray(some / mean, np.float32), strengths)

    @cached_property
    def strongest_interest(self) -> Floats:
        """For each value of `histories`, the `interest` of its strongest row."""
        if not self.has_weaker_kinds:
            return np.broadcast_to(np.float32(1), len(self.likes.values))
        strongest = self._over_pairs(pl.col("interest").max().over(*_PAIR), interest=self.interest)
        return gathered(strongest, self.likes.values)

    def _over_pairs(self, expression: pl.Expr, **columns: NDArray[Any]) -> NDArray[Any]:
        """Each row's value of a window over `_PAIR`."""
        return self._over_owners(expression, item=self.rows["item"].to_numpy(), **columns)

    @cached_property
    def seen(self) -> Ragged:
        """For each owner, the items of all events but mere showings."""
        return self._items_seen(self.by_owner)

    def seen_by(self, owners: Ints) -> Ragged:
        return self._items_seen(self.by_owner.take(owners))

    def _items_seen(self, rows: Ragged) -> Ragged:
        return self.items_of(rows.filter(blockwise(lambda places: self.kinds[places] != Kind.SHOWN, rows.values)))

    @cached_property
    def barred(self) -> Ragged:
        """For each owner, the items that a default feed leaves out."""
        return self.items_of(self._by_owner(is_barred(self.kinds, not self.policy.allows_repeats)))

    @cached_property
    def like_counts(self) -> Ints:
        """For each item, the number of owners who liked it."""
        return np.bincount(self.histories.values, minlength=self.item_count)

    @cached_property
    def liked_item_count(self) -> int:
        """Found without `likes`, for which `inspect` would have to load numba."""
        return int(np.count_nonzero(sums_by_key(self.rows["item"].to_numpy(), self.liked, self.item_count)))

    @cached_property
    def log_like_counts(self) -> Floats:
        return np.log1p(self.like_counts, dtype=np.float32)
