"""Sorting many short rows, by keys of 32 bits that each hold a rounded value and its position.

NumPy sorts those several times as fast as it finds the order of floats. Rounding swaps no two
values, so only those that it makes equal are left to put right.
"""

import numpy as np

from fbeta._core.jit import bare_kernel
from fbeta._core.types import Bools, Floats, Ints

_FEWEST_PACKED = 1 << 12  # Fewer items would not repay the further calls.
_LONGEST_PACKED = 1 << 12  # The positions in a longer row would leave too few bits for the values.
_MOVES_AN_ITEM = 2  # A row that needs more is sorted anew.


def order_rows(rows: Floats) -> Ints:
    """Do as ``rows.argsort()``, for values from `as_floats`. A NaN may also come first."""
    count, size = rows.shape
    if rows.size < _FEWEST_PACKED or size > _LONGEST_PACKED:
        return rows.argsort().astype(np.int32 if size < 1 << 31 else np.intp)
    position_mask = (1 << size.bit_length()) - 1
    keys = np.empty(rows.shape, np.int32)
    _pack(rows, position_mask, keys)
    keys.sort()
    keys &= position_mask
    is_unsorted = np.empty(count, bool)
    _mend_orders(rows, keys, is_unsorted)
    keys[is_unsorted] = rows[is_unsorted].argsort()
    return keys


@bare_kernel
def _pack(rows: Floats, position_mask: int, keys: Ints) -> None:
    for r in range(len(rows)):
        for i in range(rows.shape[1]):
            bits = np.float32(rows[r, i]).view(np.int32)
            # The bits of a negative float rise as it falls, so they are turned.
            rising = bits ^ ((bits >> 31) & 0x7FFF_FFFF)
            keys[r, i] = (rising & ~position_mask) | i


@bare_kernel
def _mend_orders(rows: Floats, orders: Ints, is_unsorted: Bools) -> None:
    """Finish each order by insertion, unless that would take too long."""
    size = rows.shape[1]
    for r in range(len(rows)):
        row = rows[r]
        order = orders[r]
        budget = _MOVES_AN_ITEM * size
        highest = -np.inf
        for i in range(size):
            item = order[i]
            value = row[np.uint32(item)]
            if not value < highest:
                highest = value
                continue
            at = i
            while at and row[order[at - 1]] > value:
                order[at] = order[at - 1]
                at -= 1
            order[at] = item
            budget -= i - at
            if budget < 0:
                break
        is_unsorted[r] = budget < 0
