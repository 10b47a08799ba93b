"""Exact expected scores, with a node of the quadrature a lane (docs/math.md, "The expected score").

At each node, `product` is that of g = 1 - pu over the items: for Jaccard, over those not selected.
`hits` is the product times the sum of p / g over the selected items: for Jaccard, of p.
"""

import triton
import triton.language as tl

from fbeta._cuda.arithmetic import INFINITY, double, log_complement, probability
from fbeta._cuda.band import TIE
from fbeta._cuda.table import CUT, EXPECTED, SELECTED


@triton.jit
def include(product, hits, p, is_selected, u, JACCARD: tl.constexpr):
    """With one more item. A factor 1 - pu would round alike for equal items, and drift."""
    loss = (tl.where(is_selected, 0.0, p) if JACCARD else p) * u
    hits = (hits - hits * loss) + tl.where(is_selected, p, 0.0) * product
    return product - product * loss, hits


@triton.jit
def expected_score(hits, exponent, weight):
    """`exponent` is the size of the selection times t."""
    return tl.minimum(tl.sum(weight * hits * tl.exp(-exponent)), 1.0)


@triton.jit
def store_best_cut(
    entry,
    band,
    copies,
    top,
    size,
    product,
    hits,
    nodes,
    of_nothing,
    JACCARD: tl.constexpr,
    LOGITS: tl.constexpr,
):
    """Start from the `size` items above `top`, and add the band's, a whole tie at a time.

    `band` has values in any order, with -inf for a gap, and each stands for some `copies`.
    """
    t, weight, u = nodes
    score = expected_score(hits, size * t, weight)
    is_better = score * (1 - TIE) > of_nothing
    best = tl.where(is_better, score, of_nothing)
    best_size = tl.where(is_better, size, 0.0)
    just_above = top.to(tl.float64) + tl.abs(top).to(tl.float64) * 2.0**-30 + double(1e-300)
    cut = tl.where(is_better, just_above, INFINITY)

    freed = tl.zeros_like(t)  # The log of the factors that Jaccard's product has since lost.
    value = tl.max(band)
    while value > -INFINITY:
        tied = tl.sum(tl.where(band == value, copies, 0)).to(tl.float64)
        p = probability(value.to(tl.float64), LOGITS)
        size += tied
        if JACCARD:
            hits += tied * p * product
            freed += tied * log_complement(p * u)
        else:
            hits += tied * p * product / (1 - p * u)
        score = expected_score(hits, size * t + freed, weight)
        if score * (1 - TIE) > best:
            best = score
            best_size = size
            cut = value.to(tl.float64)
        value = tl.max(tl.where(band < value, band, -INFINITY))
    store_outcome(entry, best_size, best, cut)


@triton.jit
def store_outcome(entry, size, expected, cut):
    """Into a set's row of the table."""
    tl.store(entry + SELECTED, size)
    tl.store(entry + EXPECTED, expected)
    tl.store(entry + CUT, cut)
