"""The kernel for short sets, which are sorted (docs/math.md, "Short sets")."""

import numpy as np

from fbeta._core.arithmetic import TIE
from fbeta._core.jit import bare_kernel, subkernel
from fbeta._core.lanes import LANES, load, maximum, minimum, spread, store, total
from fbeta._core.types import Bools, Floats
from fbeta._decide.sets.expectation import (
    BAND,
    CHOSEN,
    COPIES,
    COUNT,
    EXPECTED,
    NONE,
    OTHERS,
    best_edge,
    chance_of_none,
    score_edges,
)


@bare_kernel
def decide_sorted(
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
        for at in range(0, size, LANES):
            store(marks, at, load(row, at, 0.0) >= threshold)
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
        # The item adds at least p / mean - top * harm (docs/math.md, "The band").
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
