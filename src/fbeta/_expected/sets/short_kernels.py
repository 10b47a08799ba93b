"""Kernels for short sets, a row each (docs/math.md, "Short sets").

A row holds probabilities with the first to be selected last, as an ascending sort leaves them.
Inner loops run over the quadrature's nodes. Products are updated as ``x -= x * small``: a factor
``1 - small`` would round the same way for each of many equal probabilities, and drift.
"""

from functools import lru_cache

import numpy as np

from fbeta._base.arithmetic import TIE
from fbeta._base.types import Bools, Floats
from fbeta._engine.jit import kernel, vector_kernel
from fbeta._engine.memory import read_only
from fbeta._expected.sets.quadrature import WEIGHT, U, V, nodes_for
from fbeta._objectives.overlap import Overlap

LANES = 48

# Where each vector starts in the work array. With one array, fixed offsets and a fixed length, the
# compiler needs no overlap checks or loop remainders, and keeps the vectors in registers.
_U, _V, _DECAY, _PRODUCT, _HITS, _REST, _RESTS = range(0, 7 * LANES, LANES)


@lru_cache(maxsize=256)
def tiles_for(objective: Overlap, size: int) -> Floats:
    """The quadrature's nodes, `LANES` to a row, as the starting state of the work array."""
    nodes = nodes_for(objective, size, multiple_of=LANES).reshape(4, -1, LANES)
    ones = np.ones_like(nodes[U])
    return read_only(np.hstack([nodes[U], nodes[V], nodes[WEIGHT], ones, 0 * ones, ones]))


@vector_kernel
def best_sizes(
    rows: Floats, tiles: Floats, b: float, jaccard: bool, empty: float, least: int, most: int
) -> Floats:
    """For each sorted row: the best size, its expected score, and the chance of no positive."""
    results = np.empty((3, len(rows)))
    size = rows.shape[1]
    work = _aligned(_RESTS + (size + 1) * LANES)
    scores = np.zeros(size + 1)
    for r in range(len(rows)):
        row = rows[r]
        total = 0.0
        for i in range(size):
            total += row[i]
        # Beyond a total of 1 the chance is below a half, and matters only if it scores.
        none = _chance_of_none(row) if empty > 0 or total < 1 else 0.0
        first, last = _band(row, total, b, jaccard, max(least, 1), most)
        _expected_scores(row, first, last, tiles, jaccard, work, scores)
        scores[0] = empty * none if least == 0 else -1.0  # A score of -1 rules a size out.
        best = scores[0]
        for k in range(first, last + 1):
            if least < k < most and row[size - k] == row[size - k - 1]:
                scores[k] = -1.0  # Only a limit may part equal probabilities.
            best = max(best, scores[k])
        # The smallest size that ties with the best.
        k = 0 if scores[0] >= best * (1 - TIE) else first
        while scores[k] < best * (1 - TIE):
            k += 1
        results[0, r] = k
        results[1, r] = min(scores[k], 1.0)
        results[2, r] = none
    return results


@vector_kernel
def expected_of_rows(
    rows: Floats, selected: Bools, tiles: Floats, jaccard: bool, empty: float
) -> Floats:
    """The expected score of each row's selection."""
    results = np.empty(len(rows))
    size = rows.shape[1]
    work = _aligned(_RESTS + LANES)
    scores = np.empty(size + 1)
    row = np.empty(size)
    for r in range(len(rows)):
        # Put the selected items last, as if the row were sorted.
        k = 0
        for i in range(size):
            k += selected[r, i]
            row[size - k if selected[r, i] else i - k] = rows[r, i]
        if k:
            _expected_scores(row, k, k, tiles, jaccard, work, scores)
        results[r] = min(scores[k], 1.0) if k else empty * _chance_of_none(row)
    return results


@kernel
def mark_rows(rows: Floats, ordered: Floats, counts: Floats, selected: Bools) -> None:
    """Mark the highest `counts` of each row; of equal items, the earlier ones."""
    size = rows.shape[1]
    for r in range(len(rows)):
        row = rows[r]
        marks = selected[r]
        left_out = size - int(counts[r])
        threshold = ordered[r, left_out] if left_out < size else np.inf
        for i in range(size):
            marks[i] = row[i] >= threshold
        # Unmark, from the end, as many ties as the count leaves out.
        at = size
        while left_out and ordered[r, left_out - 1] == threshold:
            at -= 1
            if row[at] == threshold:
                marks[at] = False
                left_out -= 1


@kernel
def extremes(ordered: Floats) -> tuple[float, float]:
    """The lowest and highest value of sorted rows, or of 0. A NaN, which sorts last, counts."""
    low = high = 0.0
    for r in range(len(ordered) if ordered.shape[1] else 0):
        low = np.minimum(low, ordered[r, 0])
        high = np.maximum(high, ordered[r, -1])
    return low, high


@kernel
def _aligned(size: int) -> Floats:
    """An array that starts on a cache line, so that no vector store straddles two."""
    space = np.empty(size + 8)
    return space[8 - np.int64(space.ctypes.data) % 64 // 8 :]


@vector_kernel
def _chance_of_none(row: Floats) -> float:
    chance = 1.0
    for i in range(len(row)):
        chance *= 1 - row[i]
    return chance


@vector_kernel
def _band(
    row: Floats, total: float, b: float, jaccard: bool, least: int, most: int
) -> tuple[int, int]:
    """The sizes in [least, most] that can be best, from bounds on the offset c_k."""
    size = len(row)
    overlap = 1.0 if jaccard else 0.0
    if least > most:
        return least, most
    upper = total if jaccard else b * (1 + total)
    lower = max(total - 1, 0.0) if jaccard else b * max(total - 1, 1.0)
    last = 0
    top = 0.0
    while last < most:
        p = row[size - 1 - last]
        tied = last > least and p == row[size - last]
        if last >= least and p * (last + upper) <= top and not tied:
            break
        last += 1
        top += p
    floor = top / (last + upper - overlap * top) * (1 - 2 * TIE)
    first = last
    while first > least:
        top -= row[size - first]
        if top < floor * (first - 1 + lower - overlap * top):
            break
        first -= 1
    return first, last


@vector_kernel
def _expected_scores(
    row: Floats, first: int, last: int, tiles: Floats, jaccard: bool, work: Floats, out: Floats
) -> None:
    """Write the expected score of the row's last k items to ``out[k]``, for k in [first, last]."""
    for k in range(first, last + 1):
        out[k] = 0.0
    for tile in range(len(tiles) if first <= last else 0):
        for q in range(_RESTS):
            work[q] = tiles[tile, q]
        _multiply_rests(row, first, last, work)
        for k in range(1, last + 1):
            p = row[len(row) - k]
            shrink = 0.0 if jaccard else p  # Jaccard's denominator ignores the selected labels.
            for q in range(LANES):
                loss = shrink * work[_U + q]
                before = work[_PRODUCT + q]
                work[_HITS + q] += p * before - work[_HITS + q] * loss
                work[_PRODUCT + q] = before - before * loss
                work[_DECAY + q] -= work[_DECAY + q] * work[_V + q]
            if k >= first:
                score = 0.0
                rest = np.uint64(_RESTS + (last - k) * LANES)
                for q in range(LANES):
                    score += work[_DECAY + q] * work[_HITS + q] * work[rest + np.uint64(q)]
                out[k] += score


@vector_kernel
def _multiply_rests(row: Floats, first: int, last: int, work: Floats) -> None:
    """Store the product of g over the items that are left by selecting last, ... first."""
    outside = len(row) - last
    for four in range(outside // 4):
        # Four factors at once, by their elementary symmetric sums.
        a, b, c, d = row[4 * four], row[4 * four + 1], row[4 * four + 2], row[4 * four + 3]
        e1 = (a + b) + (c + d)
        e2 = a * b + c * d + (a + b) * (c + d)
        e3 = (a + b) * c * d + (c + d) * a * b
        e4 = a * b * c * d
        for q in range(LANES):
            u = work[_U + q]
            work[_REST + q] -= work[_REST + q] * u * (e1 - u * (e2 - u * (e3 - u * e4)))
    for i in range(outside // 4 * 4, len(row) - first + 1):
        p = row[i]
        rest = np.uint64(_RESTS + max(i - outside, 0) * LANES)
        for q in range(LANES):
            before = work[_REST + q]
            work[rest + np.uint64(q)] = before
            work[_REST + q] = before - before * p * work[_U + q]
