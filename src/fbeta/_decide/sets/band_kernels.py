"""Kernels that decide a set from a narrow band of its items (docs/math.md, "The band")."""

import numpy as np

from fbeta._core.arithmetic import TIE
from fbeta._core.jit import bare_kernel, subkernel
from fbeta._core.lanes import (
    AHEAD,
    LANES,
    bit_count,
    bits,
    first_bit,
    highest,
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
from fbeta._decide.criterion import ABOVE_VALID, BELOW_VALID
from fbeta._decide.sets.expectation import (
    BAND,
    CHOSEN,
    COPIES,
    COUNT,
    EXPECTED,
    NONE,
    OTHERS,
    SCORES,
    best_edge,
    chance_of_none,
    score_edges,
)
from fbeta._decide.sets.survey import ABOVE, BELOW, BLOCK, POWERS, SMALL, survey_block

# Two more rows of the results: the ends of the band.
LOW, HIGH = range(NONE + 1, NONE + 3)
# The count of a set that is left to another method: its band is too wide, or a value is bad.
UNSETTLED = -1.0

_SMALLEST_PEAK = 1e-280  # Any less, and the band's ends would lose digits.
_ROUNDING = 1e-9  # Far more than any sum's relative error.
_SORTED_AT_ONCE = 48


@bare_kernel
def decide_rows(
    rows: Floats,
    outer: Floats,
    b: float,
    jaccard: bool,
    empty: float,
    rules: Floats,
    sums: Floats,
    work: Floats,
    positions: Ints,
    pool: Floats,
    selected: Bools,
    results: Floats,
) -> None:
    """Mark each row's best items. A negative `empty` rules out selecting none.

    `outer` has the power sums of a set's items that are not in its row, which must all be small
    and lie outside its band. The four arrays after `rules` are room to work in.
    """
    size = rows.shape[1] + outer[ABOVE, 0] + outer[BELOW, 0]
    for r in range(len(rows)):
        row = rows[r]
        results[COUNT, r] = UNSETTLED
        mass, squares, peak = _totals(row)
        mass += outer[ABOVE, 1] + outer[BELOW, 1]
        low = high = 0.0
        if outer[ABOVE, 0]:
            peak = 1.0
        if peak >= _SMALLEST_PEAK and mass > 0:
            offset = mass if jaccard else b * (mass + 1)
            start = _larger(squares / (mass + offset), peak / (1 + offset))
            low, upper = _bracket_threshold(row, outer, offset, start, pool)
            high = upper * (_margin(low, peak, mass, b, jaccard) + 8 * TIE * (size + offset + 1))
            if not high < 1:
                high = np.inf
        elif mass != 0 or empty < 0:
            continue

        for side in range(len(sums)):
            for m in range(1 + POWERS):
                sums[side, m] = outer[side, m]
        large = _least_large(mass)
        marks = selected[r]
        lengths = _collect(row, low, high, large, sums, work, positions, marks)
        distinct = lengths[2]
        if distinct < 0:
            continue
        score_edges(sums, work, lengths, large, mass, b, jaccard, rules)
        # Beyond a total of 1 the chance is below a half, and matters only if it scores.
        none = chance_of_none(sums, work, lengths) if empty > 0 or mass < 1 else 0.0
        edge, count, expected = best_edge(work, distinct, empty * none if empty >= 0 else empty)

        cut = np.inf
        if edge >= 0:
            work[BAND, distinct] = low
            cut = work[BAND, edge]
            count += sums[ABOVE, 0] + lengths[0]
        if edge:  # At the first edge, the survey's marks stand.
            for at in range(0, len(row), LANES):
                store(marks, at, load(row, at, 0.0) > cut)
        results[COUNT, r] = count
        results[EXPECTED, r] = expected
        results[NONE, r] = none
        results[LOW, r] = low
        results[HIGH, r] = high


@bare_kernel
def score_rows(
    rows: Floats,
    selected: Bools,
    b: float,
    jaccard: bool,
    empty: float,
    rules: Floats,
    sums: Floats,
    work: Floats,
    positions: Ints,
    no_marks: Bools,
    expected: Floats,
) -> None:
    """Write the expected score of each row's selection."""
    for r in range(len(rows)):
        row = rows[r]
        marks = selected[r]
        mass = _totals(row)[0]
        large = _least_large(mass)
        for side in range(len(sums)):
            for m in range(1 + POWERS):
                sums[side, m] = 0.0
        chosen = others = 0
        for start in range(0, len(row), BLOCK):
            limits = -1.0, 0.0, 0.0, large
            for i in range(survey_block(marks, row, start, limits, sums, positions, no_marks)):
                p = row[positions[i]]
                work[CHOSEN, chosen] = work[OTHERS, others] = p if p < 1 else 1.0
                chosen += marks[positions[i]]
                others += not marks[positions[i]]
        lengths = chosen, others, 0
        if chosen + sums[ABOVE, 0]:
            score_edges(sums, work, lengths, large, mass, b, jaccard, rules)
            expected[r] = work[SCORES, 0] if work[SCORES, 0] < 1 else 1.0
        else:
            expected[r] = empty * chance_of_none(sums, work, lengths)


@subkernel
def _larger(first: float, second: float) -> float:
    return first if first > second else second


@subkernel
def _least_large(mass: float) -> float:
    """The probability from which an item is listed. If none is too large, only bad values are."""
    large = SMALL * mass if mass > 1 else SMALL
    return large if large < 1 else ABOVE_VALID


@subkernel
def _totals(row: Floats) -> tuple[float, float, float]:
    """The sum of the probabilities, that of their squares, and the highest."""
    mass = squares = peak = spread(0.0)
    for at in range(0, len(row), LANES):
        prefetch(row, at + AHEAD)
        p = minimum(1.0, maximum(0.0, load(row, at, 0.0)))
        mass += p
        squares += p * p
        peak = maximum(p, peak)
    return total(mass), total(squares), highest(peak)


@subkernel
def _bracket_threshold(
    row: Floats, outer: Floats, offset: float, start: float, pool: Floats
) -> tuple[float, float]:
    """Bounds on the maximum of P_k / (k + offset), by Newton's iteration."""
    # A gap this wide holds a few items, which cost less than another pass.
    tolerance = 1 / (50 + len(row) / 100)
    items = row
    threshold = start if outer[ABOVE, 0] == 0 else 0.0
    previous = -1
    while True:
        count = 0
        excess = spread(0.0)
        for at in range(0, len(items), LANES):
            prefetch(items, at + AHEAD)
            over = minimum(1.0, load(items, at, 0.0)) - threshold
            count += bit_count(bits(over > 0.0))
            excess += where(over > 0.0, over, 0.0)
        fixed = outer[ABOVE, 0] + offset
        surplus = total(excess) + outer[ABOVE, 1] - fixed * threshold
        lower = threshold + surplus / (count + fixed)
        upper = threshold + _larger(surplus, 0.0) / fixed
        if count == previous or not upper > lower * (1 + tolerance) or not lower > threshold:
            return lower * (1 - _ROUNDING), upper * (1 + _ROUNDING)
        previous = count
        threshold = lower
        if count <= len(pool) < len(items):
            kept = 0
            for at in range(0, len(items), LANES):
                word = bits(minimum(1.0, load(items, at, 0.0)) > threshold)
                while word:
                    pool[kept] = items[at + first_bit(word)]
                    kept += 1
                    word &= word - 1
            items = pool[:kept]


@subkernel
def _margin(threshold: float, peak: float, mass: float, b: float, jaccard: bool) -> float:
    """The multiple of the threshold above which every item is worth selecting."""
    others = _larger(mass - 1, 0.0)
    least_offset = others if jaccard else b * _larger(others, 1.0)
    # No smaller selection could win, even if all its items were as likely as the likeliest.
    fewest = _larger(threshold * least_offset / (peak - threshold), 1.0)
    if jaccard:
        union = _larger(mass, fewest)
        return union * (union + 1) / ((union - 2) * (union - 2)) if union > 2 else np.inf
    mean = fewest + b * (mass + 1)
    least = fewest + b * others
    return mean * (mean + 1) * (least + 3 * b) / (least * least * least)


@subkernel
def _collect(
    row: Floats,
    low: float,
    high: float,
    large: float,
    sums: Floats,
    work: Floats,
    positions: Ints,
    marks: Bools,
) -> tuple[int, int, int]:
    """Fill in what `score_edges` needs, and return its lengths. The last is -1 on failure."""
    limits = BELOW_VALID, low, high, large
    chosen = others = 0
    length = len(row) * 0  # A literal would have `_sort_band` compiled twice.
    room = _SORTED_AT_ONCE
    for start in range(0, len(row), BLOCK):
        for i in range(survey_block(row, row, start, limits, sums, positions, marks)):
            value = 1.0 * row[positions[i]]
            if not (value > BELOW_VALID) & (value < ABOVE_VALID):
                return 0, 0, -1
            # Written to every list, and kept by those that it belongs to: nothing to mispredict.
            p = value if value < 1 else 1.0
            work[CHOSEN, chosen] = work[OTHERS, others] = work[BAND, length] = p
            work[COPIES, length] = 1.0
            chosen += p > high
            others += (p <= high) & (p >= large)
            length += (p <= high) & (p > low)
            if length == room:  # Sorting it now keeps a large tie from filling the band.
                length = _sort_band(work, length)
                room = 2 * length + _SORTED_AT_ONCE
                if 2 * room > work.shape[1]:
                    return 0, 0, -1

    length = _sort_band(work, length)
    for j in range(length):
        if work[BAND, j] < large:
            power = work[COPIES, j]
            for m in range(1, 1 + POWERS):
                power *= work[BAND, j]
                sums[BELOW, m] += power
    return chosen, others, length


@subkernel
def _sort_band(work: Floats, length: int) -> int:
    """Sort by counting the greater items, which needs no branch; return how many are distinct."""
    band = work[BAND][:length]
    for j in range(length):
        work[SCORES, length + j] = 0.0
    for j in range(length):
        rank = 0
        for at in range(0, length, LANES):
            rank += bit_count(bits(load(band, at, 0.0) > band[j]))
        work[SCORES, rank] = band[j]
        work[SCORES, length + rank] += work[COPIES, j]
    distinct = 0
    for rank in range(length):
        work[BAND, distinct] = work[SCORES, rank]
        work[COPIES, distinct] = work[SCORES, length + rank]
        distinct += work[COPIES, distinct] > 0
    return distinct
