"""A band's distinct values and the copies of each, in a hash table that programs fill together.

Half precision has few values, each with very many items, so a list of items would overflow.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from fbeta._cuda.arithmetic import INFINITY
from fbeta._cuda.table import own_set

_MOST_PROBES = tl.constexpr(128)
_FIBONACCI = tl.constexpr(0x9E3779B1)
SLOT_BYTES = 8


class Ties(NamedTuple):
    """A table for each set. Kernels take it whole."""

    keys: Tensor  # A value's bits, inverted: 0 would be NaN, and so marks a free slot.
    copies: Tensor
    is_full: Tensor

    @classmethod
    def blank(cls, rows: Tensor, slots: int) -> "Ties":
        """Empty tables for these rows."""
        sets = len(rows)
        zeros = rows.new_zeros((2 * slots + 1) * sets, dtype=torch.int32)
        return cls(*zeros.split_with_sizes([slots * sets, slots * sets, sets]))


@triton.jit
def count_ties(ties, values, places, in_band, SLOTS: tl.constexpr):
    """Add a tile's items of the band."""
    # Only the lowest value can be very common. One item brings all its copies, to spare atomics.
    is_lowest = in_band & (values == tl.min(tl.where(in_band, values, INFINITY)))
    is_bearer = places == tl.max(tl.where(is_lowest, places, -1))
    copies = tl.where(is_bearer, tl.sum(is_lowest.to(tl.int32)), 1)
    is_pending = is_bearer | (in_band & ~is_lowest)

    keys = ~tl.where(values == 0, 0, values.to(tl.int32, bitcast=True))  # -0.0 is 0.0.
    hashes = ((keys.to(tl.uint32, bitcast=True) * _FIBONACCI) >> 16).to(tl.int32)
    probes = 0
    while (tl.max(is_pending.to(tl.int32)) > 0) & (probes < _MOST_PROBES):
        # A swap takes no mask, so the other lanes swap 0 for 0, each in a slot of its own.
        hashes += probes
        slots = own_set() * SLOTS + tl.where(is_pending, hashes, places) % SLOTS
        offered = tl.where(is_pending, keys, 0)
        found = tl.atomic_cas(ties.keys + slots, tl.zeros_like(keys), offered, sem="relaxed")
        is_home = is_pending & ((found == 0) | (found == keys))
        tl.atomic_add(ties.copies + slots, copies, is_home, sem="relaxed")
        is_pending &= ~is_home
        probes += 1
    if probes == _MOST_PROBES:
        tl.store(ties.is_full + own_set(), 1)


@triton.jit
def read_ties(ties, SLOTS: tl.constexpr):
    """The values, with -inf for a free slot, and their copies."""
    slots = own_set() * SLOTS + tl.arange(0, SLOTS)
    keys = tl.load(ties.keys + slots)
    values = tl.where(keys != 0, (~keys).to(tl.float32, bitcast=True), -INFINITY)
    return values, tl.load(ties.copies + slots)
