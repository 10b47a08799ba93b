"""Rules that give an item the class with the highest ``scale * p - offset``.

The gradient of the mean score in the confusion counts is such a rule, so following it is the
Frank-Wolfe method (docs/math.md, "Exclusive classes"). Matrices here have a row a class.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fbeta._core.jit import kernel
from fbeta._core.measure import Measure
from fbeta._core.types import Bools, Floats, Ints

_STEP_SIZES = 0.5 ** np.arange(0, 12, 0.5)[:, None]
_MOST_STEPS = 40
_CONVERGED = 1e-7
_BLOCK = 512


class Step(NamedTuple):
    """A rule, the true positives and predictions that it makes, and their mean score."""

    scale: Floats
    offset: Floats
    counts: Floats
    value: float


def follow_gradient(
    count: Callable[[Floats, Floats], Floats],
    positives: Floats,
    counted: Bools,
    measure: Measure,
    start: Floats | None = None,
) -> Iterator[Step]:
    """Rules that improve, on the whole, on argmax or on the counts at `start`.

    ``count(scale, offset)`` gives each class's true positives and predictions, as two rows.
    """
    hit, overlap = (1.0, 1.0) if measure.jaccard else (1 + measure.b, 0.0)

    def denominators(counts: Floats) -> Floats:
        return np.asarray(counts[..., 1, :] + measure.b * positives - overlap * counts[..., 0, :])

    def mean_score(counts: Floats) -> Floats:
        return np.asarray(
            (hit * counts[..., 0, :] / denominators(counts)) @ counted / counted.sum()
        )

    mixture = start
    if mixture is None:
        scale, offset = np.ones(len(positives)), np.zeros(len(positives))
        mixture = count(scale, offset)
        yield Step(scale, offset, mixture, float(mean_score(mixture)))
    for _ in range(_MOST_STEPS):
        slope, scores = counted / denominators(mixture), hit * mixture[0] / denominators(mixture)
        scale, offset = slope * (hit + overlap * scores), slope * scores
        scale, offset = scale / scale.max(), offset / scale.max()
        counts = count(scale, offset)
        yield Step(scale, offset, counts, float(mean_score(counts)))
        blends = mixture + _STEP_SIZES[..., None] * (counts - mixture)
        values = mean_score(blends)
        if values.max() < mean_score(mixture) + _CONVERGED:
            return
        mixture = blends[values.argmax()]


@kernel
def assign(p: Floats, scale: Floats, offset: Floats) -> Ints:
    """Each item's class under a rule; of equals, the first."""
    labels, best = np.zeros(p.shape[1], np.int32), np.empty(_BLOCK)
    for start in range(0, p.shape[1], _BLOCK):
        chosen = labels[start : start + _BLOCK]
        for c in range(len(p)):
            row, a, d = p[c, start : start + _BLOCK], scale[c], offset[c]
            for i in range(len(chosen)):
                value = a * row[i] - d
                better = (c == 0) | (value > best[i])
                chosen[i], best[i] = c if better else chosen[i], value if better else best[i]
    return labels


@kernel
def count_expected(p: Floats, weights: Floats, scale: Floats, offset: Floats) -> Floats:
    """Each class's expected true positives, and its predictions, under a rule."""
    counts = np.zeros((2, len(p)))
    for i, label in enumerate(assign(p, scale, offset)):
        counts[0, label] += weights[i] * p[label, i]
        counts[1, label] += weights[i]
    return counts
