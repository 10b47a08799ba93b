"""Moving single items between exclusive classes, judged by the exact expected score."""

import numpy as np

from fbeta._base.types import Bools, Floats, Ints
from fbeta._expected.quadrature import WEIGHT, T, nodes_for
from fbeta._objectives.overlap import Overlap

_WORTH_A_MOVE = 1e-12


def improve_by_moves(p: Floats, labels: Ints, counted: Bools, objective: Overlap) -> Ints:
    """Make the best single move until none helps. `p` has a row a class."""
    labels, items = labels.copy(), np.arange(len(labels))
    toggles = {c: _Toggles(p[c], objective) for c in np.flatnonzero(counted)}
    changes, stale = np.zeros(p.shape), set(toggles)
    for _ in range(10 * len(labels)):
        for c in stale & toggles.keys():
            changes[c] = toggles[c].changes(labels == c)
        gains = changes + changes[labels, items]
        gains[labels, items] = 0
        target, item = np.unravel_index(gains.argmax(), gains.shape)
        if gains[target, item] < _WORTH_A_MOVE:
            break
        stale, labels[item] = {labels[item], target}, target
    return labels


class _Toggles:
    """For one set: what adding or removing each item does (docs/math.md, "The expected score")."""

    def __init__(self, p: Floats, objective: Overlap) -> None:
        nodes = nodes_for(objective, len(p))
        self.p, self.t, self.weight, self.jaccard = p, nodes[T], nodes[WEIGHT], objective.over_union
        self.g = 1 - p[:, None] + p[:, None] * np.exp(-objective.b * self.t)
        self.log_g, self.inverse_g = np.log(self.g), 1 / self.g
        self.log_product = self.log_g.sum(axis=0)
        self.empty = objective.empty * np.prod(1 - p)

    def changes(self, selected: Bools) -> Floats:
        size, p = selected.sum(), self.p
        log_product = ~selected @ self.log_g if self.jaccard else self.log_product
        fewer, same, more = self.weight * np.exp(
            log_product - np.outer(size + np.arange(-1, 2), self.t)
        )
        if self.jaccard:
            top = p @ selected
            now = top * same.sum()
            added, removed = (top + p) * (self.inverse_g @ more), (top - p) * (self.g @ fewer)
        else:
            hits = (p * selected) @ self.inverse_g
            now = hits @ same
            added = hits @ more + p * (self.inverse_g @ more)
            removed = hits @ fewer - p * (self.inverse_g @ fewer)
        toggled = np.where(selected, self.empty if size == 1 else removed, added)
        return np.asarray(toggled - (now if size else self.empty))
