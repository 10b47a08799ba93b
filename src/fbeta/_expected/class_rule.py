"""Rules that give an item the class with the highest ``scale * p - offset``.

The gradient of the mean score in the confusion counts is such a rule, so following it is the
Frank-Wolfe method (docs/math.md, "Exclusive classes"). Matrices here have a row a class.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fbeta._base.types import Bools, Floats, Ints
from fbeta._engine.jit import kernel
from fbeta._objectives.overlap import Overlap

_STEP_SIZES = 0.5 ** np.arange(0, 12, 0.5)
MOST_GRADIENT_STEPS = 40
_CONVERGED = 1e-7
_BLOCK = 512
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class ClassRule(NamedTuple):
    """A scale and an offset for each class."""

    scale: Floats
    offset: Floats

    @classmethod
    def argmax(cls, classes: int) -> "ClassRule":
        """The rule that favours no class."""
        return cls(np.ones(classes), np.zeros(classes))


class Step(NamedTuple):
    """A rule, the true positives and predictions that it makes, and their mean score."""

    rule: ClassRule
    counts: Floats
    value: float
    share: float = 1.0  # With which it entered the mixture of the rules so far.
    mixture_value: float = 0.0


def follow_gradient(
    count: Callable[[Floats, Floats], Floats],
    positives: Floats,
    counted: Bools,
    objective: Overlap,
    start: Floats | None = None,
    most_steps: int = MOST_GRADIENT_STEPS,
) -> Iterator[Step]:
    """Rules that improve, on the whole, on argmax or on the counts at `start`.

    ``count(scale, offset)`` gives each class's true positives and predictions, as two rows.
    """
    hit = objective.hit
    overlap = float(objective.over_union)

    def denominators(counts: Floats) -> Floats:
        tp, predicted = np.moveaxis(counts, -2, 0)
        return np.asarray(predicted + objective.b * positives - overlap * tp)

    def scores(counts: Floats) -> Floats:
        return np.asarray(hit * counts[..., 0, :] / denominators(counts))

    def mean_score(counts: Floats) -> Floats:
        return np.asarray(scores(counts) @ counted / counted.sum())

    def gradient(counts: Floats) -> ClassRule:
        slope = counted / denominators(counts)
        scale = slope * (hit + overlap * scores(counts))
        return ClassRule(scale / scale.max(), slope * scores(counts) / scale.max())

    mixture = start
    if mixture is None:
        rule = ClassRule.argmax(len(positives))
        mixture = count(*rule)
        yield Step(rule, mixture, float(mean_score(mixture)))
    for _ in range(most_steps):
        rule = gradient(mixture)
        counts = count(*rule)
        blends = mixture + _STEP_SIZES[:, None, None] * (counts - mixture)
        values = mean_score(blends)
        converged = values.max() < mean_score(mixture) + _CONVERGED
        share = 0.0 if converged else float(_STEP_SIZES[values.argmax()])
        yield Step(rule, counts, float(mean_score(counts)), share, float(values.max()))
        if converged:
            return
        mixture = blends[values.argmax()]


def assign_by_mixture(p: Floats, steps: Sequence[Step]) -> Ints:
    """Each item's class under one of the rules, which take turns in their shares of the mixture.

    No single rule can give equal items different classes. Multiples of the golden ratio spread the
    turns evenly over any run of items, and over every second, third or other stride.
    """
    order = np.argsort(np.arange(p.shape[1]) * _GOLDEN_RATIO % 1)
    labels = np.empty(p.shape[1], np.int32)
    remaining = float(len(order))
    for step in reversed(steps):
        earlier = remaining * (1 - step.share)
        items = order[round(earlier) : round(remaining)]
        labels[items] = assign(np.ascontiguousarray(p[:, items]), *step.rule)
        remaining = earlier
    return labels


@kernel
def assign(p: Floats, scale: Floats, offset: Floats) -> Ints:
    """Each item's class under a rule; of equals, the first."""
    labels = np.zeros(p.shape[1], np.int32)
    best = np.empty(_BLOCK)
    for start in range(0, p.shape[1], _BLOCK):
        chosen = labels[start : start + _BLOCK]
        for c in range(len(p)):
            row = p[c, start : start + _BLOCK]
            class_scale = scale[c]
            class_offset = offset[c]
            for i in range(len(chosen)):  # Selects, unlike branches, vectorise.
                value = class_scale * row[i] - class_offset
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
