"""The micro average of exclusive classes, which is accuracy unless a background is left out.

An item gets its likeliest counted class or the background (docs/math-sets.md).
"""

import numpy as np

from fbeta._core.arithmetic import TIE, first_best
from fbeta._core.overlap import FBeta, Overlap
from fbeta._core.types import Bools, Floats, Ints
from fbeta._decide.classes.sharing import likeliest_kept
from fbeta._decide.sets.quadrature import WEIGHT, T, nodes_for

# Up to so many items, every size of selection is tried, which takes their square.
_MOST_FOR_EXACT = 1 << 10
_NEARBY = 3
_NEGLIGIBLE_LOG = -45


def best_micro(p: Floats, counted: Bools, objective: Overlap) -> tuple[Ints, bool]:
    """Each item's class, and whether no other choice can expect more. `p` has a row a class."""
    likeliest = likeliest_kept(p, counted)
    if counted.all() or not likeliest.size:
        return likeliest, True
    hit = _of_each_item(p, likeliest)
    counts_as_true = _chance_to_count(p, counted)
    background = likeliest_kept(p, ~counted)

    def expected(selected: Bools) -> float:
        return expected_micro(p, np.where(selected, likeliest, background), counted, objective)

    # Jaccard is a rising function of F1, so the best selections for F1 are close to its own.
    guide = FBeta() if objective.over_union else objective
    is_small = len(hit) <= _MOST_FOR_EXACT
    if is_small:
        selections, best = _best_of_each_size(hit, counts_as_true, guide)
        selected = selections[best]
        if objective.over_union:
            selected = max(selections[max(0, best - _NEARBY) : best + _NEARBY + 1], key=expected)
    else:
        selected = _best_by_ratio(hit, counts_as_true, guide)
    if_empty = objective.empty * np.prod(1 - counts_as_true)
    if if_empty >= expected(selected) * (1 - TIE):
        selected = np.zeros(len(hit), bool)
    labels = np.where(selected, likeliest, background)
    return labels, is_small and not (objective.over_union or objective.skips_undefined)


def expected_micro(p: Floats, labels: Ints, counted: Bools, objective: Overlap) -> float:
    """The exact expected score of these classes."""
    selected = counted[labels]
    counts_as_true = _chance_to_count(p, counted)
    size = np.count_nonzero(selected)
    if not size:
        return objective.empty * float(np.prod(1 - counts_as_true))
    hit = _of_each_item(p, labels) * selected
    # The chance that an item's truth adds to the denominator. In a union, a hit is there already.
    adds = np.maximum(counts_as_true - hit, 0) if objective.over_union else counts_as_true
    nodes = nodes_for(objective, 2 * len(labels))
    total = 0.0
    for t, weight in zip(nodes[T], nodes[WEIGHT], strict=True):
        factors = (1 - adds) + adds * np.exp(-objective.b * t)
        log_product = np.log(factors).sum() - size * t
        if log_product + objective.b * t < _NEGLIGIBLE_LOG:
            break
        total += weight * np.exp(log_product) * (hit / factors).sum()
    return min(float(total), 1.0)


def _of_each_item(p: Floats, labels: Ints) -> Floats:
    return p[labels, np.arange(len(labels))].astype(np.float64)


def _chance_to_count(p: Floats, counted: Bools) -> Floats:
    """Each item's chance that its true class is one that counts."""
    return np.asarray(np.minimum(p.sum(axis=0, dtype=np.float64, where=counted[:, None]), 1))


def _best_of_each_size(
    hit: Floats, counts_as_true: Floats, objective: Overlap
) -> tuple[Bools, int]:
    """A row for each size from 1, and the best row.

    At a given size each item adds its own amount, whichever others are selected.
    """
    nodes = nodes_for(objective, len(hit))
    t = nodes[T]
    factors = (1 - counts_as_true[:, None]) + counts_as_true[:, None] * np.exp(-objective.b * t)
    sizes = np.arange(1, len(hit) + 1)
    with np.errstate(under="ignore"):
        terms = nodes[WEIGHT] * np.exp(np.log(factors).sum(axis=0) - np.outer(sizes, t))
        gains = terms @ (hit[:, None] / factors).T
    selections = np.empty(gains.shape, bool)
    order = np.argsort(-gains, kind="stable")
    np.put_along_axis(selections, order, np.tri(len(hit), dtype=bool), axis=1)
    return selections, int(first_best((gains * selections).sum(axis=1)))


def _best_by_ratio(hit: Floats, counts_as_true: Floats, objective: Overlap) -> Bools:
    """The best score of expected counts, which many items hardly stray from."""
    descending = np.sort(hit)[::-1]
    denominators = np.arange(1, len(hit) + 1) + objective.b * max(counts_as_true.sum(), 1)
    return np.asarray(hit >= descending[first_best(descending.cumsum() / denominators)])
