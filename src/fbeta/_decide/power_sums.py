"""The power sums that stand for a set's small items.

With g = 1 - pu, both log(prod(g)) and sum(p / g) are series in u, whose coefficients are the sums
of p, p² and so on. The integrand of an expected score dies off like exp(-u * sum(p)). So if no p is
above r * max(sum(p), 1), n terms leave a relative error of about n! * r ** n.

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
from fbeta._decide.decision import ABOVE_VALID

POWERS = 6
# At most 1 / SMALL items are too large for the series, whose error is then 6! * SMALL ** 6.
SMALL = 1.5e-3
# In a set whose sum is over 10 ** 5, three powers leave an error of only 3! * 1e-5 ** 3.
_LARGE_FOR_THREE_POWERS = SMALL * 1e5
# The rows of a table of sums, whose column m holds the sum of ``p ** m``. The last two rows keep
# what rounding took from the first two.
ABOVE, BELOW = range(2)
SUMS_SHAPE = (4, 1 + POWERS)
NO_SUMS = np.zeros(SUMS_SHAPE)
# A block has few enough items to stay in the first cache, and for their plain sums not to drift.
BLOCK = 1 << 11
_ALL_LANES = (1 << LANES) - 1

# Keys up to `low` are below the band, and those beyond `high` above it; but an item is on neither
# side unless its probability is valid, above `least` and below `large`, the limit of the series.
_BandLimits: TypeAlias = tuple[float, float, float, float]  # least, low, high, large
_Sums: TypeAlias = tuple[float, ...]  # Of p, p² and so on.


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
    least, low, high, large = limits
    greatest = large if large < ABOVE_VALID else ABOVE_VALID
    stop = start + BLOCK if start + BLOCK < len(keys) else len(keys)
    listed = count = 0
    for at in range(start, stop, LANES):
        prefetch(p, at + AHEAD)
        key = load(keys, at, 0.0)
        x = load(p, at, np.nan)
        is_plain = (x > least) & (x < greatest)
        is_above = is_plain & (key > high)
        is_below = is_plain & (key <= low)
        if len(marks):
            store(marks, at, key > high)
        count += bit_count(bits(is_above))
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

    # The sums have loops of their own, or they would not stay in the processor's registers.
    rest = stop - start - count - listed
    if large < _LARGE_FOR_THREE_POWERS:
        # A side without items is skipped. To Numba, each plain number would be a type of its own.
        above = _six_sums(keys, p, start, stop if count else start, np.int64(ABOVE), high, greatest)
        below = _six_sums(keys, p, start, stop if rest else start, np.int64(BELOW), low, greatest)
    else:
        above, below = _three_sums(keys, p, start, stop, low, high, greatest)
    block = (1.0 * count, *above), (1.0 * rest, *below)
    for side in range(2):
        for m in range(1 + POWERS):  # Kahan's sum.
            step = block[side][m] - sums[2 + side, m]
            before = sums[side, m]
            sums[side, m] = before + step
            sums[2 + side, m] = (sums[side, m] - before) - step
    return listed


@subkernel
def _six_sums(
    keys: Floats, p: Floats, start: int, stop: int, side: np.int64, edge: float, greatest: float
) -> _Sums:
    """Sum all the powers of the items on one side of the band, which ends there at `edge`."""
    s1 = s2 = s3 = s4 = s5 = s6 = spread(0.0)
    for at in range(start, stop, LANES):
        prefetch(p, at + BLOCK)
        key = load(keys, at, 0.0)
        x = load(p, at, 0.0)
        x = where(key > edge, x, 0.0) if side == ABOVE else where(key <= edge, x, 0.0)
        x = where(x < greatest, minimum(1.0, maximum(0.0, x)), 0.0)
        square = x * x
        cube = square * x
        s1, s2, s3 = s1 + x, s2 + square, s3 + cube
        s4, s5, s6 = s4 + cube * x, s5 + cube * square, s6 + cube * cube
    return total(s1), total(s2), total(s3), total(s4), total(s5), total(s6)


@subkernel
def _three_sums(
    keys: Floats, p: Floats, start: int, stop: int, low: float, high: float, greatest: float
) -> tuple[_Sums, _Sums]:
    """Sum the first three powers on both sides of the band, and give the others as 0."""
    a1 = a2 = a3 = b1 = b2 = b3 = spread(0.0)
    for at in range(start, stop, LANES):
        prefetch(p, at + BLOCK)
        key = load(keys, at, 0.0)
        x = load(p, at, 0.0)
        x = where(x < greatest, minimum(1.0, maximum(0.0, x)), 0.0)
        a = where(key > high, x, 0.0)
        b = where(key <= low, x, 0.0)
        a1, a2, a3 = a1 + a, a2 + a * a, a3 + a * a * a
        b1, b2, b3 = b1 + b, b2 + b * b, b3 + b * b * b
    above = total(a1), total(a2), total(a3), 0.0, 0.0, 0.0
    below = total(b1), total(b2), total(b3), 0.0, 0.0, 0.0
    return above, below
