"""Kernels that put scores into buckets by their bits, which works at any scale."""

import numpy as np

from fbeta._core.jit import bare_kernel, kernel
from fbeta._core.types import Array, Bools, Floats, Ints

# The columns of a table of cells, which `Cells` names for all but kernels. A cell sums up all
# items with a score in [LOW, HIGH]. COUNT is its first amount, and each algorithm adds its own.
LOW = 0
HIGH = 1
COUNT = 2

MAGNITUDE = 0x7FFF_FFFF_FFFF_FFFF
INFINITE = 0x7FF0_0000_0000_0000


@kernel
def order_key(value: float, floor: int) -> int:
    """An integer that orders as `value` does. Magnitudes up to the key `floor` count as zero."""
    bits = int(np.float64(value).view(np.int64))
    size = (bits & MAGNITUDE) - floor
    size = size if size > 0 else 0
    return -size if bits < 0 else size


@kernel
def shift_for(low_key: int, high_key: int, parts: int) -> int:
    """How many low bits to drop for these keys to span at most `parts` (2 or more) buckets."""
    shift = 0
    while (high_key >> shift) - parts >= low_key >> shift:  # In this order nothing overflows.
        shift += 1
    return shift


@kernel
def grid_codes(values: Floats, floor: int, shift: int, first: int, size: int, codes: Array) -> bool:
    """Write each value's bucket, clamped to the grid's `size`; say whether all are finite."""
    largest = 0
    for i in range(len(values)):
        largest = max(largest, int(np.float64(values[i]).view(np.int64)) & MAGNITUDE)
        codes[i] = min(max(order_key(values[i], floor) >> shift, first), first + size - 1) - first
    return bool(largest < INFINITE)


@kernel
def count_codes(codes: Array, positive: Bools, size: int) -> Ints:
    """The negatives and the positives in each of `size` buckets. It overwrites `codes`."""
    # The two outer buckets may take most items. Spread over eight counters each, their increments
    # need not wait for one another.
    for i in range(len(codes)):
        code = codes[i]
        spare = size + 2 * (i & 7) + (code > 0)
        codes[i] = 2 * (spare if (code == 0) | (code == size - 1) else code) + positive[i]
    counts = np.zeros(2 * (size + 16), np.uint32)
    for code in codes:
        counts[code] += 1
    for spare in range(32):  # Bit 1 of a spare counter tells the bucket, and bit 0 the label.
        counts[(2 * size - 2 if spare & 2 else 0) + (spare & 1)] += counts[2 * size + spare]
    return counts[: 2 * size].reshape(size, 2)


@kernel
def plan_splits(lows: Floats, highs: Floats, parts: Ints) -> tuple[Ints, Ints, int]:
    """Split each interval into at most `parts`: its shift, its base, and the buckets in all."""
    shifts = np.empty(len(lows), np.int64)
    bases = np.empty(len(lows), np.int64)
    size = 0
    for i in range(len(lows)):
        low = order_key(lows[i], 0)
        high = order_key(highs[i], 0)
        shifts[i] = shift_for(low, high, parts[i])
        bases[i] = (low >> shifts[i]) - size
        size += (high >> shifts[i]) - (low >> shifts[i]) + 1
    return shifts, bases, size


@kernel
def find_between(values: Floats, low: float, high: float) -> Ints:
    """The positions of the values in [low, high], at the speed of memory if they are few."""
    positions = np.empty(len(values), np.uint32)
    found = np.uint64(0)
    whole = len(values) // 64 * 64
    for start in range(0, whole, 64):
        # A vectorised test of 64 values gives one word, and only its set bits are visited.
        inside = np.uint64(0)
        for i in range(64):
            value = values[np.uint64(start + i)]
            inside |= np.uint64((value >= low) & (value <= high)) << np.uint64(i)
        while inside:
            rest = inside & (inside - np.uint64(1))
            # The lowest set bit, as a float, has its position for an exponent.
            positions[found] = start + (np.float64(inside ^ rest).view(np.int64) >> 52) - 1023
            inside = rest
            found += np.uint64(1)
    for i in range(whole, len(values)):
        positions[found] = i
        found += np.uint64(low <= values[i] <= high)
    return positions[:found]


@kernel
def locate(
    values: Floats, lows: Floats, highs: Floats, shifts: Ints, bases: Ints
) -> tuple[Ints, Floats, Ints]:
    """The positions, values and buckets of the values in these ascending intervals."""
    near = find_between(values, lows[0], highs[-1])
    inside = np.empty(len(near), values.dtype)
    codes = np.empty(len(near), np.uint32)
    for i in range(len(near)):  # Apart from the search, so that the loads overlap.
        inside[i] = values[near[i]]

    # An index of equal slots in the keys leaves the binary search a step or none.
    low_key = order_key(lows[0], 0)
    high_key = order_key(highs[-1], 0)
    shift = shift_for(low_key, high_key, 4 * len(lows))
    first = low_key >> shift
    starts = np.empty((high_key >> shift) - first + 2, np.int64)
    at = 0
    for slot in range(len(starts) - 1):
        while at + 1 < len(lows) and order_key(lows[at + 1], 0) <= (first + slot) << shift:
            at += 1
        starts[slot] = at
    starts[-1] = len(lows) - 1

    positions = np.empty(len(near), np.int64)
    kept = 0
    for i in range(len(near)):
        value = inside[i]
        key = order_key(value, 0)
        slot = (key >> shift) - first
        at, last = int(starts[slot]), int(starts[slot + 1])
        while last - at > 1:
            middle = (at + last) >> 1
            at, last = (middle, last) if lows[middle] <= value else (at, middle)
        # No branches from here: every item is written, and one in a gap is then overwritten.
        at += (last - at) * (lows[last] <= value)
        positions[kept] = near[i]
        inside[kept] = value
        codes[kept] = (key >> shifts[at]) - bases[at]
        kept += value <= highs[at]
    return positions[:kept], inside[:kept], codes[:kept]


@bare_kernel
def tabulate(codes: Ints, values: Floats, amounts: Floats, cells: Floats, lost: Floats) -> None:
    """Add items to their buckets' cells. `amounts` has a row an item; a count of 0 skips it.

    `lost` keeps what rounding has taken from each of the cells' amounts.
    """
    for i in range(len(codes)):
        if amounts[i, 0] == 0:
            continue
        code = codes[i]
        cells[code, LOW] = min(cells[code, LOW], values[i])
        cells[code, HIGH] = max(cells[code, HIGH], values[i])
        for j in range(amounts.shape[1]):
            # Kahan's sum: adding one value a million times would otherwise drift by 1e-11.
            before = cells[code, COUNT + j]
            step = amounts[i, j] - lost[code, j]
            cells[code, COUNT + j] = before + step
            lost[code, j] = (cells[code, COUNT + j] - before) - step


@kernel
def running_sums(amounts: Floats) -> Floats:
    """Kahan's running sum down each column, under a first row of zeros."""
    sums = np.zeros((len(amounts) + 1, amounts.shape[1]))
    lost = np.zeros(amounts.shape[1])
    for i in range(len(amounts)):
        for j in range(amounts.shape[1]):
            step = amounts[i, j] - lost[j]
            sums[i + 1, j] = sums[i, j] + step
            lost[j] = (sums[i + 1, j] - sums[i, j]) - step
    return sums
