"""Moving single items between exclusive classes, judged by the exact expected score."""

import numpy as np

from fbeta._core.overlap import Overlap
from fbeta._core.types import Bools, Floats, Ints
from fbeta._decide.sets.quadrature import WEIGHT, T, nodes_for

_WORTH_A_MOVE = 1e-12


def improve_by_moves(
    p: Floats, labels: Ints, worth: Floats, if_empty: Floats, objective: Overlap
) -> Ints:
    """Make the best single move until none helps. `p` has a row a class.

    A class adds `worth` times its expected score under independence, or else `if_empty`.
    """
    labels = labels.copy()
    items = np.arange(len(labels))
    toggles = {
        c: _Toggles(p[c], worth[c], if_empty[c], objective)
        for c in np.flatnonzero(worth + if_empty)
    }
    changes = np.zeros(p.shape)
    stale = set(toggles)
    for _ in range(10 * len(labels)):
        for c in stale & toggles.keys():
            changes[c] = toggles[c].changes(labels == c)
        # A move adds the item to one class, and removes it from its own.
        gains = changes + changes[labels, items]
        gains[labels, items] = 0
        target, item = np.unravel_index(gains.argmax(), gains.shape)
        if gains[target, item] < _WORTH_A_MOVE:
            break
        stale = {labels[item], target}
        labels[item] = target
    return labels


class _Toggles:
    """For one set: what adding or removing each item does (docs/math.md, "The expected score")."""

    def __init__(self, p: Floats, worth: float, if_empty: float, objective: Overlap) -> None:
        nodes = nodes_for(objective, len(p))
        self.p = p
        self.t = nodes[T]
        self.weight = worth * nodes[WEIGHT]
        self.jaccard = objective.over_union
        # Each item's factor in the generating function of the positives, at each node.
        self.g = 1 - p[:, None] + p[:, None] * np.exp(-objective.b * self.t)
        self.log_g = np.log(self.g)
        self.inverse_g = 1 / self.g
        self.log_product = self.log_g.sum(axis=0)
        self.empty = if_empty

    def changes(self, selected: Bools) -> Floats:
        size = selected.sum()
        p = self.p
        log_product = ~selected @ self.log_g if self.jaccard else self.log_product
        # The quadrature's terms for a selection of one item fewer, of this size, and of one more.
        sizes = size + np.arange(-1, 2)
        fewer, same, more = self.weight * np.exp(log_product - np.outer(sizes, self.t))
        if self.jaccard:
            top = p @ selected
            now = top * same.sum()
            added = (top + p) * (self.inverse_g @ more)
            removed = (top - p) * (self.g @ fewer)
        else:
            hits = (p * selected) @ self.inverse_g
            now = hits @ same
            added = hits @ more + p * (self.inverse_g @ more)
            removed = hits @ fewer - p * (self.inverse_g @ fewer)
        # The formula does not hold for an empty selection.
        if size == 0:
            now = self.empty
        elif size == 1:
            removed = self.empty
        return np.asarray(np.where(selected, removed, added) - now)
