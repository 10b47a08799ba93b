"""Slow, obvious computations of expected scores."""

import itertools

import numpy as np
from scipy.signal import lfilter


def measure(tp, predicted, true, beta=1.0, metric="fbeta", zero_division=0.0):
    if metric == "jaccard":
        top, bottom = tp, predicted + true - tp
    else:
        top, bottom = (1 + beta**2) * tp, predicted + beta**2 * true
    return np.where(bottom == 0, zero_division, top / np.where(bottom == 0, 1, bottom))


def all_vectors(n):
    return np.array(list(itertools.product([0, 1], repeat=n)), float).reshape(2**n, n)


def expected_by_enumeration(p, selections, **options):
    """The expected score of each selection (a row), summed over all labellings."""
    truths, selections = all_vectors(len(p)), np.asarray(selections, float)
    chances = np.where(truths, p, 1 - np.asarray(p)).prod(axis=1)
    scores = measure(
        selections @ truths.T, selections.sum(1)[:, None], truths.sum(1)[None, :], **options
    )
    return scores @ chances


def best_by_enumeration(p, min_items=0, max_items=None, **options):
    """The best expected score over all subsets of an allowed size."""
    selections = all_vectors(len(p))
    sizes = selections.sum(axis=1)
    allowed = (sizes >= min(min_items, len(p))) & (
        sizes <= (len(p) if max_items is None else max_items)
    )
    return expected_by_enumeration(p, selections[allowed], **options).max()


def quadratic_curve(p, beta=1.0, metric="fbeta", zero_division=0.0):
    """The expected score of each top k, in O(n²), from the distributions of counts."""
    p = np.sort(np.asarray(p, np.longdouble))[::-1]
    n = len(p)

    def with_item(distribution, q):
        return distribution * (1 - q) + np.append(0, distribution[:-1]) * q

    # tails[k][s] is the chance of s positives outside the top k.
    tails = [np.eye(1, n + 1, dtype=np.longdouble)[0]]
    for q in p[::-1]:
        tails.append(with_item(tails[-1], q))
    tails.reverse()
    curve, s = [zero_division * tails[0][0]], np.arange(n + 1)
    if metric == "jaccard":
        curve += [p[:k].sum() * (tails[k] / (k + s)).sum() for k in range(1, n + 1)]
        return np.array(curve, float)

    # hits[s] is the sum over the top k of P(item is positive, and s others are).
    b, hits = np.longdouble(beta) ** 2, np.zeros(n + 1, np.longdouble)
    for k, q in enumerate(p, start=1):
        if k == 1 or q != p[k - 2]:
            others = _without_item(tails[0], q)
        hits += q * others
        curve.append((1 + b) * (hits / (k + b * (1 + s))).sum())
    return np.array(curve, float)


def _without_item(distribution, q):
    """Divide a polynomial by (1 - q + q z), in the direction that is stable."""
    if q <= 0.5:
        return lfilter(np.ones(1, q.dtype), np.array([1 - q, q]), distribution)
    return np.append(
        lfilter(np.ones(1, q.dtype), np.array([q, 1 - q]), distribution[::-1])[:-1][::-1], 0
    )
