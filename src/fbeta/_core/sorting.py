"""Sorting many short rows, by keys of 32 bits that each hold a rounded value and its position.

NumPy sorts those several times as fast as it finds the order of floats. Rounding swaps no two
values, so only those that it makes equal are left to put right.
"""

import numpy as np

from fbeta._core.jit import bare_kernel
from fbeta._core.types import Floats, Ints

_FEWEST_PACKED = 1 << 14  # Fewer items would not repay the further calls.
_LONGEST_PACKED = 1 << 11  # The positions in a longer row would leave too few bits for the values.
_FEW_VALUES = 32
_ROWS_A_TRIAL = 64
_ITEMS_A_MOVE = 4  # Beyond one insertion move for so many items, NumPy's own sort is quicker.


def order_rows(rows: Floats) -> Ints:
    """Do as ``rows.argsort()``, for values from `as_floats`. A NaN may go to either end."""
    if found := _try_keys(rows):
        return found[0]
    return rows.argsort().astype(np.int32 if rows.size < 1 << 31 else np.intp)


def sorted_rows(rows: Floats) -> Floats:
    """Do as ``np.sort(rows)``. Keys are quicker only for float64, in rows that are not tiny."""
    found = rows.dtype == np.float64 and rows.shape[1] > _FEW_VALUES and _try_keys(rows)
    return found[1] if found else np.sort(rows)


def _try_keys(rows: Floats) -> tuple[Ints, Floats] | None:
    """Sort by keys, unless their shape or a trial on the first rows speaks against it."""
    if rows.size < _FEWEST_PACKED or rows.shape[1] > _LONGEST_PACKED:
        return None
    return _sort_by_keys(rows[: len(rows) // _ROWS_A_TRIAL]) and _sort_by_keys(rows)


def _sort_by_keys(rows: Floats) -> tuple[Ints, Floats] | None:
    """Return each row's order and its values in that order, or None if too many are too close."""
    position_mask = (1 << rows.shape[1].bit_length()) - 1
    orders = np.empty(rows.shape, np.int32)
    _pack(rows, position_mask, orders)
    orders.sort()
    orders &= position_mask
    ordered = np.empty_like(rows)
    is_sorted = _mend_orders(rows, orders, ordered, rows.size // _ITEMS_A_MOVE)
    return (orders, ordered) if is_sorted else None


@bare_kernel
def _pack(rows: Floats, position_mask: int, keys: Ints) -> None:
    for r in range(len(rows)):
        for i in range(rows.shape[1]):
            bits = np.float32(rows[r, i]).view(np.int32)
            # The bits of a negative float rise as it falls, so they are inverted.
            rising = bits ^ ((bits >> 31) & 0x7FFF_FFFF)
            keys[r, i] = (rising & ~position_mask) | i


@bare_kernel
def _mend_orders(rows: Floats, orders: Ints, ordered: Floats, moves: int) -> bool:
    """Put the values in order, by insertion if need be; say whether so many `moves` sufficed."""
    size = rows.shape[1]
    for r in range(len(rows)):
        order = orders[r]
        values = ordered[r]
        highest = -np.inf
        for i in range(size):
            item = order[i]
            value = values[i] = rows[r, np.uint32(item)]
            if not value < highest:
                highest = value
                continue
            at = i
            while at and values[at - 1] > value:
                order[at], values[at] = order[at - 1], values[at - 1]
                at -= 1
            order[at], values[at] = item, value
            moves -= i - at
            if moves < 0:
                return False
    return True
