"""Rules that give an item the class with the highest ``scale * p - offset``.

The gradient of the mean score in the confusion counts is such a rule, so following it is the
Frank-Wolfe method (docs/math.md, "Exclusive classes"). Matrices here have a row a class.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fbeta._core.memory import as_floats
from fbeta._core.overlap import Overlap
from fbeta._core.types import Floats, Ints
from fbeta._decide.classes.class_kernels import assign

_STEP_SIZES = 0.5 ** np.arange(0, 12, 0.5)
MOST_GRADIENT_STEPS = 40
_CONVERGED = 1e-7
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
    worth: Floats,
    objective: Overlap,
    start: Floats | None = None,
    most_steps: int = MOST_GRADIENT_STEPS,
) -> Iterator[Step]:
    """Rules that improve, on the whole, on argmax or on the counts at `start`.

    ``count(scale, offset)`` gives each class's true positives and predictions, as two rows.
    `worth` is each class's weight in the mean.
    """
    hit = objective.hit
    overlap = float(objective.over_union)

    def denominators(counts: Floats) -> Floats:
        tp, predicted = np.moveaxis(counts, -2, 0)
        return np.asarray(predicted + objective.b * positives - overlap * tp)

    def scores(counts: Floats) -> Floats:
        return np.asarray(hit * counts[..., 0, :] / denominators(counts))

    def mean_score(counts: Floats) -> Floats:
        return np.asarray(scores(counts) @ worth / worth.sum())

    def gradient(counts: Floats) -> ClassRule:
        slope = worth / denominators(counts)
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
        labels[items] = assign(as_floats(p[:, items]), *step.rule)
        remaining = earlier
    return labels
