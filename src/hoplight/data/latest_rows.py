"""The compiled loop behind `Events.likes`."""

import numpy as np

from hoplight.data.arrays import Bools, Ints
from hoplight.data.kernels import kernel


@kernel
def latest_of_each_item(
    offsets: Ints, rows: Ints, items: Ints, is_chosen: Bools, item_count: int, kept_offsets: Ints, kept: Ints
) -> None:
    """Of each owner's chosen `rows`, the last one of each item. They fill the end of `kept`."""
    owners = np.full(item_count, -1, np.int32)
    first = kept_offsets[-1] = len(rows)
    for owner in range(len(offsets) - 2, -1, -1):
        for at in range(offsets[owner + 1] - 1, offsets[owner] - 1, -1):
            row = np.uint64(rows[at])
            item = np.uint64(items[row])
            # Written without a branch, which would often be mispredicted.
            is_latest = is_chosen[row] & (owners[item] != owner)
            owners[item] += is_latest * (owner - owners[item])
            kept[first - 1] = row
            first -= is_latest
        kept_offsets[owner] = first
