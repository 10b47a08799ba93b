"""Kernels for short sets, a row each (docs/math.md, "Short sets").

A row holds probabilities with the first to be selected last, as an ascending sort leaves them.
Inner loops run over the quadrature's nodes. Products are updated as ``x -= x * small``: a factor
``1 - small`` would round the same way for each of many equal probabilities, and drift.
"""

import numpy as np

from fbeta._core.jit import kernel, vector_kernel
from fbeta._core.measure import TIE
from fbeta._core.types import Bools, Floats, Ints
from fbeta._expected.quadrature import WEIGHT, U, V


@vector_kernel
def best_of_rows(
    rows: Floats, nodes: Floats, b: float, jaccard: bool, empty: float, least: int, most: int
) -> Floats:
    """For each sorted row: the best size, its expected score, and the chance of no positive."""
    results, size = np.empty((3, len(rows))), rows.shape[1]
    scratch, scores = np.empty((size + 5, nodes.shape[1])), np.zeros(size + 1)
    for r in range(len(rows)):
        row, total = rows[r], 0.0
        for i in range(size):
            total += row[i]
        # Beyond a total of 1 the chance is below a half, and matters only if it scores.
        none = _chance_of_none(row) if empty > 0 or total < 1 else 0.0
        first, last = _band(row, total, b, jaccard, max(least, 1), most)
        _expected_scores(row, first, last, nodes, jaccard, scratch, scores)
        best = scores[0] = empty * none if least == 0 else -1.0
        for k in range(first, last + 1):
            if least < k < most and row[size - k] == row[size - k - 1]:
                scores[k] = -1.0
            best = max(best, scores[k])
        k = 0 if scores[0] >= best * (1 - TIE) else first
        while scores[k] < best * (1 - TIE):
            k += 1
        results[0, r], results[1, r], results[2, r] = k, min(scores[k], 1.0), none
    return results


@vector_kernel
def expected_of_rows(
    rows: Floats, selected: Bools, nodes: Floats, jaccard: bool, empty: float
) -> Floats:
    """The expected score of each row's selection."""
    results, size = np.empty(len(rows)), rows.shape[1]
    scratch, scores, row = np.empty((5, nodes.shape[1])), np.empty(size + 1), np.empty(size)
    for r in range(len(rows)):
        k = 0
        for i in range(size):
            k += selected[r, i]
            row[size - k if selected[r, i] else i - k] = rows[r, i]
        if k:
            _expected_scores(row, k, k, nodes, jaccard, scratch, scores)
        results[r] = min(scores[k], 1.0) if k else empty * _chance_of_none(row)
    return results


@kernel
def mark_rows(rows: Floats, ordered: Floats, counts: Ints, selected: Bools) -> None:
    """Mark the highest `counts` of each row; of equal items, the earlier ones."""
    size = rows.shape[1]
    for r in range(len(rows)):
        row, marks, marked = rows[r], selected[r], 0
        threshold = ordered[r, size - counts[r]] if counts[r] else np.inf
        for i in range(size):
            marks[i] = row[i] >= threshold
            marked += row[i] >= threshold
        i = size
        while marked > counts[r]:
            i -= 1
            if row[i] == threshold:
                marks[i], marked = False, marked - 1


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
    size, overlap = len(row), 1.0 if jaccard else 0.0
    if least > most:
        return least, most
    upper = total if jaccard else b * (1 + total)
    lower = max(total - 1, 0.0) if jaccard else b * max(total - 1, 1.0)
    last, top = 0, 0.0
    while last < most:
        p = row[size - 1 - last]
        tied = last > least and p == row[size - last]
        if last >= least and p * (last + upper) <= top and not tied:
            break
        last, top = last + 1, top + p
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
    row: Floats, first: int, last: int, nodes: Floats, jaccard: bool, scratch: Floats, out: Floats
) -> None:
    """Write the expected score of the row's last k items to ``out[k]``, for k in [first, last]."""
    if first > last:
        return
    size, count = len(row), nodes.shape[1]
    # The rows of scratch. From `rests` on: the product of g over the items after last, last - 1...
    decay, product, hits, rests = 0, 1, 2, 3
    for q in range(count):
        scratch[decay, q], scratch[product, q], scratch[hits, q] = nodes[WEIGHT, q], 1.0, 0.0
        scratch[rests, q] = 1.0

    fours = (size - last) // 4 * 4
    for i in range(0, fours, 4):
        # Four factors at once, by their elementary symmetric sums.
        sum_a, product_a = row[i] + row[i + 1], row[i] * row[i + 1]
        sum_b, product_b = row[i + 2] + row[i + 3], row[i + 2] * row[i + 3]
        e1, e2 = sum_a + sum_b, product_a + product_b + sum_a * sum_b
        e3, e4 = sum_a * product_b + sum_b * product_a, product_a * product_b
        for q in range(count):
            u = nodes[U, q]
            scratch[rests, q] -= scratch[rests, q] * u * (e1 - u * (e2 - u * (e3 - u * e4)))
    for i in range(fours, size - first):
        p, source = row[i], rests + max(i - (size - last), 0)
        target = source + (i >= size - last)
        for q in range(count):
            scratch[target, q] = scratch[source, q] - scratch[source, q] * p * nodes[U, q]

    for k in range(1, last + 1):
        p = row[size - k]
        shrink = 0.0 if jaccard else p  # Jaccard's denominator ignores the selected items' labels.
        for q in range(count):
            loss, before = shrink * nodes[U, q], scratch[product, q]
            scratch[hits, q] += p * before - scratch[hits, q] * loss
            scratch[product, q] = before - before * loss
            scratch[decay, q] -= scratch[decay, q] * nodes[V, q]
        if k >= first:
            score = 0.0
            for q in range(count):
                score += scratch[decay, q] * scratch[hits, q] * scratch[rests + last - k, q]
            out[k] = score
