"""The passes over the items that rules for exclusive classes need. Matrices have a row a class."""

import numpy as np

from fbeta._core.jit import kernel
from fbeta._core.types import Floats, Ints

_BLOCK = 512
# After so many steps of this size, real networks' scores no longer move in the fourth digit.
SHARING_STEPS = 4
SHARING_STEP_SIZE = 0.7
# The step after which a class that falls short of its bar is dropped.
SHARING_REVIEW = 1


@kernel
def assign(p: Floats, scale: Floats, offset: Floats) -> Ints:
    """Each item's class under a rule; of equals, the first. An infinite offset bars a class."""
    labels = np.zeros(p.shape[1], np.int32)
    best = np.empty(_BLOCK)
    for start in range(0, p.shape[1], _BLOCK):
        chosen = labels[start : start + _BLOCK]
        best[:] = -np.inf
        for c in range(len(p)):
            class_scale = scale[c]
            class_offset = offset[c]
            if class_offset == np.inf:
                continue
            row = p[c, start : start + _BLOCK]
            for i in range(len(chosen)):  # Selects, unlike branches, vectorise.
                value = class_scale * row[i] - class_offset
                better = value > best[i]
                chosen[i], best[i] = c if better else chosen[i], value if better else best[i]
    return labels


@kernel
def count_expected(p: Floats, weights: Floats, scale: Floats, offset: Floats) -> Floats:
    """Each class's expected true positives, and its predictions, under a rule.

    Empty `weights` mean 1 for every item.
    """
    counts = np.zeros((2, len(p)))
    for i, label in enumerate(assign(p, scale, offset)):
        weight = weights[i] if len(weights) else 1.0
        counts[0, label] += weight * p[label, i]
        counts[1, label] += weight
    return counts


@kernel
def share_items(
    p: Floats,
    weights: Floats,
    worth: Floats,
    positives: Floats,
    bars: Floats,
    form: tuple[float, float, float],
) -> Ints:
    """Each item's class after a fixed number of damped steps along the gradient, from argmax.

    A class's score counts by its `worth`, and it is dropped if that score is below its bar: at once
    if the bar is infinite. `form` is the measure's hit, b, and 1 if it is over the union.
    """
    hit, b, overlap = form
    scale = np.ones(len(p))
    offset = np.zeros(len(p))
    for c in range(len(p)):
        if bars[c] == np.inf:
            offset[c] = np.inf
    tp = np.zeros(len(p))
    predicted = np.zeros(len(p))
    for step in range(SHARING_STEPS):
        counts = count_expected(p, weights, scale, offset)
        size = SHARING_STEP_SIZE if step else 1.0
        for c in range(len(p)):
            if offset[c] == np.inf:
                continue
            tp[c] += size * (counts[0, c] - tp[c])
            predicted[c] += size * (counts[1, c] - predicted[c])
            denominator = predicted[c] + b * positives[c] - overlap * tp[c]
            score = hit * tp[c] / denominator
            scale[c] = worth[c] * (hit + overlap * score) / denominator
            offset[c] = worth[c] * score / denominator
            if step == SHARING_REVIEW and score < bars[c]:
                offset[c] = np.inf
    return assign(p, scale, offset)
