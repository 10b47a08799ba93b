"""Kernels for long sets, which are known through power sums (docs/math.md, "Long sets")."""

import math

import numpy as np

from fbeta._core.jit import kernel, vector_kernel
from fbeta._core.types import Bools, Floats
from fbeta._decide.sets.quadrature import WEIGHT, T, U
from fbeta._decide.sets.survey import POWERS


@kernel
def item_powers(p: Floats) -> Floats:
    """1, p, p², ... for each item."""
    powers = np.empty((len(p), 1 + POWERS))
    for i in range(len(p)):
        power = 1.0
        for m in range(1 + POWERS):
            powers[i, m] = power
            power *= p[i]
    return powers


@vector_kernel
def edge_scores(
    sizes: Floats, small: Floats, large: Floats, nodes: Floats, b: float, jaccard: bool
) -> Floats:
    """The expected score of selecting the cells up to and including each one.

    `sizes` is the size of each such selection. `small` has running sums of the small items'
    powers. `large` has each cell's probability and count if its items are large, and else zeros.
    """
    count = nodes.shape[1]
    log_large = np.zeros(count)
    hits_large = np.zeros(count)
    u = nodes[U]
    for cell in range(len(sizes)):
        if large[cell, 0]:
            for q in range(count):
                log_large[q] += large[cell, 1] * _log_g(large[cell, 0], u[q], b * nodes[T, q])

    scores = np.empty(len(sizes))
    whole = small[-1]
    for cell in range(len(sizes)):
        p = large[cell, 0]
        copies = large[cell, 1]
        top = small[cell + 1]
        if p:
            for q in range(count):
                log_g = _log_g(p, u[q], b * nodes[T, q])
                hits_large[q] += copies * p * (1.0 if jaccard else math.exp(-log_g))
                log_large[q] -= copies * log_g if jaccard else 0.0
        # Jaccard's product leaves out the selected items, and its hits are just their sum.
        out, within = (1.0, 0.0) if jaccard else (0.0, 1.0)
        # The power sums of the items in the product (c), and of those selected (h).
        c1, c2, c3 = whole[0] - out * top[0], whole[1] - out * top[1], whole[2] - out * top[2]
        c4, c5, c6 = whole[3] - out * top[3], whole[4] - out * top[4], whole[5] - out * top[5]
        h1, h2, h3, h4, h5, h6 = top[0], top[1], top[2], top[3], top[4], top[5]
        score = 0.0
        size = sizes[cell]
        for q in range(count):
            x = u[q]
            log_small = x * (
                c1 + x * (c2 / 2 + x * (c3 / 3 + x * (c4 / 4 + x * (c5 / 5 + x * c6 / 6))))
            )
            hits = h1 + within * x * (h2 + x * (h3 + x * (h4 + x * (h5 + x * h6)))) + hits_large[q]
            score += nodes[WEIGHT, q] * hits * _exp(log_large[q] - log_small - size * nodes[T, q])
        scores[cell] = min(score, 1.0)
    return scores


@vector_kernel
def _log_g(p: float, u: float, bt: float) -> float:
    """log(1 - pu), in whichever of two forms keeps its digits."""
    return math.log1p(-p * u) if p * u < 0.5 else math.log(max(1 - p, 0.0) + p * math.exp(-bt))


@vector_kernel
def _exp(x: float) -> float:
    """exp(x) for x up to about 0, to the last digit or two. Unlike the library's, it vectorises."""
    x = x if x > -600 else -600.0
    # exp(x) = 2 ** twos * exp(r), with r small enough for Taylor's series.
    twos = np.rint(x * (1 / math.log(2)))
    r = x - twos * math.log(2)
    series = 1.0
    for m in range(13, 0, -1):
        series = 1 + series * (r * (1 / m))
    power_of_two = np.int64((np.int64(twos) + 1023) << 52).view(np.float64)  # From its bits.
    return float(series * power_of_two)


@kernel
def could_reach(
    cells: Floats,
    sizes: Floats,
    masses: Floats,
    denominators: Floats,
    overlap: float,
    least: int,
    most: int,
    goal: float,
) -> Bools:
    """Whether a cut inside each cell, of `least` to `most` items, could give P/H above `goal`.

    `cells` has the lowest and highest probability. The next three have k, P_k and H_k at each
    cell's start, and at the last one's end.
    """
    reaches = np.zeros(len(cells), np.bool_)
    for cell in range(len(cells)):
        low = cells[cell, 0]
        high = cells[cell, 1]
        start = sizes[cell]
        stop = sizes[cell + 1]
        first = max(start + 1, least)
        last = min(stop - 1, most)
        if first > last:
            continue
        # P_k is under two lines, one from each edge; the ratio peaks where they meet, or at an end.
        mass = masses[cell + 1] - masses[cell]
        corner = start + (mass - (stop - start) * low) / (high - low) if high > low else start
        for k in (first, min(max(corner, first), last), last):
            gain = min((k - start) * high, mass - (stop - k) * low)
            denominator = denominators[cell] + (k - start) - overlap * gain
            reaches[cell] |= masses[cell] + gain >= goal * denominator
    return reaches


@kernel
def mark_from(values: Floats, threshold: float, selected: Bools) -> None:
    """Mark the values at or above the threshold."""
    for i in range(len(values)):
        selected[i] = values[i] >= threshold
