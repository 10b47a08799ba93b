"""The power sums that stand for a set's small items (docs/math.md, "Power sums").

A survey is one pass that sums up the items on either side of a band, and lists the others.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from fbeta._core.jit import bare_kernel, kernel, subkernel
from fbeta._core.lanes import (
    AHEAD,
    LANES,
    bit_count,
    bits,
    first_bit,
    load,
    maximum,
    minimum,
    prefetch,
    spread,
    store,
    total,
    where,
)
from fbeta._core.types import Bools, Floats, Ints

POWERS = 6
# At most 1 / SMALL items are too large for the series, whose error is then 6! * SMALL ** 6.
SMALL = 1.5e-3
# The rows of a table of sums, whose column m holds the sum of ``p ** m``. The last two rows keep
# what rounding took from the first two.
ABOVE, BELOW = range(2)
SUMS_SHAPE = (4, 1 + POWERS)
NO_SUMS = np.zeros(SUMS_SHAPE)
# A block has few enough items to stay in the first cache, and for their plain sums not to drift.
BLOCK = 1 << 11
_ALL_LANES = (1 << LANES) - 1

# Keys up to `low` are below the band, and those beyond `high` above it; but an item is on neither
# side unless its probability lies strictly between `least` and `greatest`.
_BandLimits: TypeAlias = tuple[float, float, float, float]  # least, low, high, greatest


class BandSurvey(NamedTuple):
    """The power sums on each side of a band, and the positions and keys of the other items."""

    sums: Floats
    positions: Ints
    keys: Floats


def largest_small(total: float) -> float:
    """Return the largest probability that the series can take, if all of them sum to `total`."""
    return SMALL * max(total, 1.0)


@kernel
def item_powers(p: Floats) -> Floats:
    """Return 1, p, p² and so on, with a row for each item."""
    powers = np.empty((len(p), 1 + POWERS))
    for i in range(len(p)):
        power = 1.0
        for m in range(1 + POWERS):
            powers[i, m] = power
            power *= p[i]
    return powers


def survey(keys: Floats, p: Floats, limits: _BandLimits, above: Bools | None = None) -> BandSurvey:
    """Sum up `p`, by where the `keys` lie. If `above` is given, it is set to ``keys > high``."""
    sums = np.zeros(SUMS_SHAPE)
    positions = np.empty(len(keys) + 1, np.uint32)
    listed = np.empty(len(keys), keys.dtype)
    marks = np.empty(0, bool) if above is None else above
    count = _survey_blocks(keys, p, limits, sums, positions, listed, marks)
    return BandSurvey(sums[:2], positions[:count].astype(np.intp), listed[:count].copy())


@bare_kernel
def _survey_blocks(
    keys: Floats,
    p: Floats,
    limits: _BandLimits,
    sums: Floats,
    positions: Ints,
    listed: Floats,
    marks: Bools,
) -> int:
    count = 0
    for start in range(0, len(keys), BLOCK):
        for _ in range(survey_block(keys, p, start, limits, sums, positions[count:], marks)):
            listed[count] = keys[positions[count]]
            count += 1
    return count


@subkernel
def survey_block(
    keys: Floats,
    p: Floats,
    start: int,
    limits: _BandLimits,
    sums: Floats,
    positions: Ints,
    marks: Bools,
) -> int:
    """Add the block at `start` to the `sums`, and return how many `positions` it has listed.

    It needs room for one position more. Unless `marks` is empty, it marks the keys beyond `high`.
    """
    least, low, high, greatest = limits
    stop = start + BLOCK if start + BLOCK < len(keys) else len(keys)
    listed = count = 0
    a1 = a2 = a3 = a4 = a5 = a6 = b1 = b2 = b3 = b4 = b5 = b6 = spread(0.0)
    for at in range(start, stop, LANES):
        prefetch(p, at + AHEAD)
        key = load(keys, at, 0.0)
        x = load(p, at, np.nan)
        is_plain = (x > least) & (x < greatest)
        is_above = is_plain & (key > high)
        is_below = is_plain & (key <= low)
        if len(marks):
            store(marks, at, key > high)
        x = minimum(1.0, maximum(0.0, x))
        count += bit_count(bits(is_above))
        a = where(is_above, x, 0.0)
        square = a * a
        cube = square * a
        a1, a2, a3 = a1 + a, a2 + square, a3 + cube
        a4, a5, a6 = a4 + cube * a, a5 + cube * square, a6 + cube * cube
        b = where(is_below, x, 0.0)
        square = b * b
        cube = square * b
        b1, b2, b3 = b1 + b, b2 + square, b3 + cube
        b4, b5, b6 = b4 + cube * b, b5 + cube * square, b6 + cube * cube

        others = bits(is_above | is_below) ^ _ALL_LANES
        if stop - at < LANES:
            others &= (1 << (stop - at)) - 1
        # Most vectors list one item or none, and neither case should cost a mispredicted branch.
        positions[listed] = at + first_bit(others | 1 << LANES)
        listed += others != 0
        others &= others - 1
        while others:
            positions[listed] = at + first_bit(others)
            listed += 1
            others &= others - 1

    rest = stop - start - count - listed
    block = (
        (1.0 * count, total(a1), total(a2), total(a3), total(a4), total(a5), total(a6)),
        (1.0 * rest, total(b1), total(b2), total(b3), total(b4), total(b5), total(b6)),
    )
    for side in range(2):
        for m in range(1 + POWERS):  # Kahan's sum.
            step = block[side][m] - sums[2 + side, m]
            before = sums[side, m]
            sums[side, m] = before + step
            sums[2 + side, m] = (sums[side, m] - before) - step
    return listed
