"""Deciding sets that fit in cache, from a narrow band of their items (docs/math.md, "The band").

Every item above the band is selected, and none below it, so only the few cuts within it are scored.
A short set is sorted to find its band. A medium one takes a few passes instead. The kernels
allocate nothing, so each has a function before it that makes its arrays.

Let m be the sum of all the probabilities, and P_k that of the top k. Their expected score defines
the *offset* c_k: it is (1 + b) P_k / (k + c_k) for F-beta, and P_k / (k - P_k + c_k) for Jaccard.
That denominator is a harmonic mean of the random one, which gives two facts.

- c_k lies in [b max(m - 1, 1), b (m + 1)] for F-beta, and in [max(m - 1, 0), m] for Jaccard. The
  upper bound, c, is Jensen's inequality.
- c_k never falls, since adding 1 to a variable adds at least 1 to its harmonic mean. For F-beta,
  the next item is also less likely than the earlier ones, so given that it is true, more of the
  others are. For Jaccard, selecting it replaces a coin by the constant 1.

So no later k is better once the next probability is at most P_k / (k + c). The band's lower end is
therefore t, the maximum of that ratio.

For its upper end, let S count the true items other than the one in question, and X_i be
k + b (1 + S) for item i. Adding an item of probability p changes F-beta / (1 + b) by

    p E[1 / (k + 1 + b (1 + S))] - sum over the top k of p_i E[1 / (X_i (X_i + 1))].

The first mean is at least 1 / (k + 1 + c), by Jensen. With D = k + b max(m - 1, 0), the integral
form of 1 / x gives E[1 / (X (X + b) ... (X + jb))] <= 1 / D ** (j + 1). Since X >= b, the second
mean is then at most (D + 3b) / D ** 3. And P_k <= t (k + c), so the item is a gain if p is above
t (k + c) (k + c + 1) (D + 3b) / D ** 3. For Jaccard, with Y the union without the item, the change
is p E[1 / (Y + 1)] - P_k (1 - p) E[1 / (Y (Y + 1))], and the same bounds apply. Both multiples of t
fall with k, so `_margin` takes them at the least size that could win.
"""

import numpy as np

from fbeta._core.arithmetic import TIE
from fbeta._core.jit import as_floats, bare_kernel, read_only, subkernel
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
from fbeta._core.sets import Batch, Sets
from fbeta._core.sorting import sorted_rows
from fbeta._core.streams import ArrayStream, Items, map_batches
from fbeta._core.types import Array, Bools, Floats, Ints
from fbeta._data.checks import BadValueError
from fbeta._decide.decision import ABOVE_VALID, BELOW_VALID, Criterion
from fbeta._decide.power_sums import (
    ABOVE,
    BELOW,
    BLOCK,
    NO_SUMS,
    POWERS,
    SMALL,
    SUMS_SHAPE,
    survey_block,
)
from fbeta._decide.quadrature import (
    BAND,
    CHOSEN,
    COPIES,
    OTHERS,
    SCORES,
    WORK_ROWS,
    best_edge,
    chance_of_none,
    decay,
    ladder,
    score_edges,
)
from fbeta._decide.set_summaries import as_probabilities

# The rows of the results, which have a column a set: the `Outcomes`, and then the band's ends.
COUNT, EXPECTED, NONE, LOW, HIGH = range(5)
# The count of a set that is left to another method: its band is too wide, or a value is bad.
UNSETTLED = -1.0

_LEAST_WIDTH = int(1.5 / SMALL)  # This is more than the items that can be too large for the series.
_POOLED_SHARE = 16
_HOPELESS = 700.0  # Odds of exp(-700) count as none.
_SMALLEST_PEAK = 1e-280  # With any less, the band's ends would lose digits.
_ROUNDING = 1e-9  # This is far more than any sum's relative error.
_SORTED_AT_ONCE = 48


# Short sets.


def decide_short(rows: Array, criterion: Criterion, selected: Bools) -> Floats:
    """Mark each row's best items in `selected`, and return the `Outcomes` with a column a set."""
    values = as_floats(rows)
    ordered = sorted_rows(values)
    count, size = values.shape
    objective = criterion.objective
    outcomes = np.empty((NONE + 1, count))
    is_valid = _decide_sorted(
        values,
        ordered,
        as_probabilities(ordered, logits=True) if criterion.logits else ordered,
        criterion.valid_range,
        float(objective.b),
        objective.over_union,
        float(objective.empty),
        criterion.item_limits.within(size),
        ladder(),
        NO_SUMS,
        np.empty((WORK_ROWS, size + LANES)),
        selected,
        outcomes,
    )
    if not is_valid:
        raise BadValueError
    return outcomes


@bare_kernel
def _decide_sorted(
    rows: Floats,
    ordered: Floats,
    probabilities: Floats,
    valid_range: tuple[float, float],
    b: float,
    jaccard: bool,
    empty: float,
    item_limits: tuple[int, int],
    rules: Floats,
    no_sums: Floats,
    work: Floats,
    selected: Bools,
    results: Floats,
) -> bool:
    """Mark each row's best items, and of equal ones the earlier; say whether all are valid.

    `ordered` has the rows in ascending order, and `probabilities` what those values stand for.
    """
    size = rows.shape[1]
    least, most = item_limits
    for r in range(len(rows)):
        if size and not (ordered[r, 0] > valid_range[0]) & (ordered[r, -1] < valid_range[1]):
            return False
        masses = spread(0.0)
        for at in range(0, size, LANES):
            p = minimum(1.0, maximum(0.0, load(probabilities[r], at, 0.0)))
            store(work[OTHERS], at, p)
            masses += p
        mass = total(masses)
        first, distinct = _find_band(work, size, mass, b, jaccard, least, most)
        lengths = first, size - first, distinct
        score_edges(no_sums, work, lengths, 0.0, mass, b, jaccard, rules)
        # Beyond a total of 1 the chance is below a half, and matters only if it scores.
        none = chance_of_none(no_sums, work, lengths) if empty > 0 or mass < 1 else 0.0
        edge, count, expected = best_edge(work, distinct, -1.0 if least else empty * none)
        count += first * (edge >= 0)
        results[COUNT, r] = count
        results[EXPECTED, r] = expected
        results[NONE, r] = none

        row = rows[r]
        marks = selected[r]
        left_out = size - int(count)
        threshold = ordered[r, left_out] if count else np.inf
        for at in range(size):
            marks[at] = row[at] >= threshold
        # Unmark, from the end, as many ties as the count leaves out.
        at = size
        while left_out and ordered[r, left_out - 1] == threshold:
            at -= 1
            if row[at] == threshold:
                marks[at] = False
                left_out -= 1
    return True


@subkernel
def _find_band(
    work: Floats, size: int, mass: float, b: float, jaccard: bool, least: int, most: int
) -> tuple[int, int]:
    """Take CHOSEN and BAND from the top of OTHERS, and return their lengths."""
    offset = mass if jaccard else b * (mass + 1)
    others = mass - 1 if mass > 1 else 0.0
    clear_gain = 2 * TIE * (mass if mass < 1 else 1.0) / (1.0 if jaccard else 1 + b)
    chosen = distinct = copies = 0
    top = 0.0
    for k in range(most):
        p = work[OTHERS, size - 1 - k]
        is_tied = k > least and p == work[OTHERS, size - k]  # Only a limit may part a tie.
        # The first item always adds something, though its product here may underflow.
        adds_nothing = p * (k + offset) <= top if k else p == 0
        if k >= least and adds_nothing and not is_tied:
            break
        # The item adds at least p / mean - top * harm, as the module's docstring shows.
        mean = k + offset + 1
        fewest = (k if k else 1) + b * others
        harm = (fewest + 3 * b) / (fewest * fewest * fewest)
        if jaccard:
            mean -= top
            harm = (1 - p) / ((mean - 3) * (mean - 3)) if mean > 3 else np.inf
        copies = copies + 1 if is_tied else 1
        work[CHOSEN, k] = p
        if distinct == 0 and (k < least or p > mean * (top * harm + clear_gain)):
            chosen += 1
        else:
            if distinct == 0:  # The band starts with the whole of this tie.
                chosen -= copies - 1
            distinct += distinct == 0 or not is_tied
            work[BAND, distinct - 1] = p
            work[COPIES, distinct - 1] = copies
        top += p
    return chosen, distinct


# Medium sets.


def decide_medium(rows: Array, criterion: Criterion, selected: Bools) -> Floats:
    """Mark each row's best items in `selected`, and return the results. Some may be `UNSETTLED`."""
    return decide_by_band(kernel_probabilities(rows, criterion), NO_SUMS, criterion, selected)


def decide_by_band(rows: Floats, outer: Floats, criterion: Criterion, selected: Bools) -> Floats:
    """Do as `decide_medium`, for probabilities beside other items with the power sums `outer`."""
    objective = criterion.objective
    size = rows.shape[1] + int(outer[0, 0] + outer[1, 0])
    least, most = criterion.item_limits.within(size)
    results = np.empty((HIGH + 1, len(rows)))
    _decide_rows(
        rows,
        outer,
        float(objective.b),
        objective.over_union,
        -1.0 if least else float(objective.empty),
        ladder(),
        *_workspace(size),
        np.empty(rows.shape[1] // _POOLED_SHARE, rows.dtype),
        selected,
        results,
    )
    if least > 1 or most < size:  # The best of all selections stands only if it is allowed.
        counts = results[COUNT]
        counts[(counts < least) | (counts > most)] = UNSETTLED
    return results


def kernel_probabilities(values: Array, criterion: Criterion) -> Floats:
    """Return probabilities that a kernel has yet to check and clip. Only logits are copied."""
    if not criterion.logits:
        return as_floats(values)
    p = np.empty(values.shape)
    if not _sigmoid(as_floats(values).reshape(-1), p.reshape(-1)):
        raise BadValueError
    return as_floats(p)


@bare_kernel
def _sigmoid(logits: Floats, p: Floats) -> bool:
    """Write the probabilities, and say whether all the logits are finite."""
    zeros = spread(0.0)
    for at in range(0, len(logits), LANES):
        prefetch(logits, at + AHEAD)
        x = load(logits, at, 0.0)
        zeros += x * 0.0
        size = maximum(x, 0.0 - x)
        odds = where(size < _HOPELESS, decay(size)[0], 0.0)
        store(p, at, where(x > 0.0, 1.0, odds) / (1.0 + odds))
    return total(zeros) == 0


def _workspace(size: int) -> tuple[Floats, Floats, Ints]:
    """Allocate the sums, the work array and the positions, for a set of `size` items."""
    # The band is sorted in quadratic time, so a wider one would cost more than the passes.
    width = max(_LEAST_WIDTH, int(8 * size**0.5))
    return np.empty(SUMS_SHAPE), np.empty((WORK_ROWS, width)), np.empty(BLOCK + 1, np.uint32)


@bare_kernel
def _decide_rows(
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


@subkernel
def _totals(row: Floats) -> tuple[float, float, float]:
    """Return the sum of the probabilities, that of their squares, and the highest."""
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
    """Return bounds on the maximum of P_k / (k + offset), by Newton's iteration.

    That maximum is the root of the convex surplus, sum(max(p - s, 0)) - offset * s. The surplus
    falls by at least `offset` for each unit of s, which gives the upper bound.
    """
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
    """Return the multiple of the threshold above which every item is worth selecting."""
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
def _least_large(mass: float) -> float:
    """Return the probability from which items are too large for the series, and so are listed."""
    return SMALL * mass if mass > 1 else SMALL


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
            # Every list is written to, and only those that keep the item grow: there is no branch.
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


@subkernel
def _larger(first: float, second: float) -> float:
    return first if first > second else second


# A given selection, whose band is empty.


def expected_of_selections(
    values: Array, selected: Bools, sets: Sets, criterion: Criterion
) -> Floats:
    """Return the expected score of each set's selection. The values must have been checked."""
    objective = criterion.objective

    def score_batch(_: Batch, stream: ArrayStream) -> Floats:
        rows, marks = stream.items.arrays
        scores = np.empty(len(rows))
        _score_rows(
            kernel_probabilities(rows, criterion),
            read_only(np.ascontiguousarray(marks).view(np.uint8)),  # Bytes load sooner as lanes.
            float(objective.b),
            objective.over_union,
            float(objective.empty),
            ladder(),
            *_workspace(0),
            np.empty(0, bool),
            scores,
        )
        return scores

    expected = np.empty(sets.count)
    for ids, scores in map_batches(score_batch, sets, Items(values, selected), threads=1):
        expected[ids] = scores
    return expected


@bare_kernel
def _score_rows(
    rows: Floats,
    selected: Ints,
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
                chosen += marks[positions[i]] != 0
                others += marks[positions[i]] == 0
        lengths = chosen, others, 0
        if chosen + sums[ABOVE, 0]:
            score_edges(sums, work, lengths, large, mass, b, jaccard, rules)
            expected[r] = work[SCORES, 0] if work[SCORES, 0] < 1 else 1.0
        else:
            expected[r] = empty * chance_of_none(sums, work, lengths)
