"""Rules that give an item the class with the highest ``scale * p - offset``.

The gradient of the mean score in the confusion counts is such a rule, so following it is the
Frank-Wolfe method (docs/math.md, "Exclusive classes"). `follow_gradient` does so with a line
search, and `share_among` in a fixed number of damped steps. Matrices here have a row a class.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fbeta._core.jit import as_floats, kernel, subkernel
from fbeta._core.measures import Overlap
from fbeta._core.types import Bools, Floats, Ints

UNWEIGHTED = np.empty(0)
MOST_GRADIENT_STEPS = 40
# After so many steps of this size, real networks' scores no longer move in the fourth digit.
SHARING_STEPS = 4
SHARING_STEP_SIZE = 0.7
# The step after which a class that falls short of its bar is dropped.
SHARING_REVIEW = 1

_BLOCK = 1 << 12
_SHORTLISTED = 8  # A probability is shortlisted if it exceeds this multiple of its class's mean.
_FEWEST_TO_SHORTLIST = 32  # With fewer classes, making the list costs more than it saves.
_STEP_SIZES = 0.5 ** np.arange(0, 12, 0.5)
_CONVERGED = 1e-7
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class ClassRule(NamedTuple):
    """A scale and an offset for each class."""

    scale: Floats
    offset: Floats

    @classmethod
    def argmax(cls, classes: int) -> "ClassRule":
        """Return the rule that favours no class."""
        return cls(np.ones(classes), np.zeros(classes))


class GradientStep(NamedTuple):
    """A rule, the true positives and predictions that it makes, and their mean score."""

    rule: ClassRule
    counts: Floats
    value: float
    share: float = 1.0  # The share with which it entered the mixture of the rules so far.
    mixture_value: float = 0.0


@kernel
def assign(p: Floats, scale: Floats, offset: Floats) -> Ints:
    """Return each item's class under a rule: of equals, the first. An infinite offset bars one."""
    labels = np.empty(p.shape[1], np.int32)
    best = np.empty(_BLOCK)
    for start in range(0, p.shape[1], _BLOCK):
        _assign_block(p, start, scale, offset, best, labels[start : start + _BLOCK])
    return labels


@subkernel
def _assign_block(
    p: Floats, start: int, scale: Floats, offset: Floats, best: Floats, chosen: Ints
) -> None:
    """Write the classes of the items from `start` on to `chosen`, and their values to `best`."""
    for i in range(len(chosen)):
        chosen[i] = 0
        best[i] = -np.inf
    # Two classes at a time halve the writes, and are read from memory side by side.
    first = _next_unbarred(offset, 0 * start)  # To Numba a plain 0 is another type.
    while first < len(p):
        following = _next_unbarred(offset, first + 1)
        second = following if following < len(p) else first
        first_row, first_scale, first_offset = p[first, start:], scale[first], offset[first]
        second_row, second_scale, second_offset = p[second, start:], scale[second], offset[second]
        for i in range(len(chosen)):  # Selects, unlike branches, vectorise.
            first_value = first_scale * first_row[i] - first_offset
            second_value = second_scale * second_row[i] - second_offset
            label = second if second_value > first_value else first
            value = max(first_value, second_value)
            better = value > best[i]
            chosen[i], best[i] = label if better else chosen[i], value if better else best[i]
        first = _next_unbarred(offset, following + 1)


@subkernel
def _next_unbarred(offset: Floats, c: int) -> int:
    while c < len(offset) and offset[c] == np.inf:
        c += 1
    return c


def likeliest_kept(p: Floats, is_kept: Bools) -> Ints:
    """Return each item's argmax among the kept classes."""
    return assign(p, np.ones(len(p)), np.where(is_kept, 0.0, np.inf))


@kernel
def count_expected(p: Floats, weights: Floats, scale: Floats, offset: Floats) -> Floats:
    """Return each class's expected true positives, and its predictions, under a rule.

    Empty `weights`, such as `UNWEIGHTED`, mean 1 for every item.
    """
    counts = np.zeros((2, len(p)))
    best = np.empty(_BLOCK)
    labels = np.empty(_BLOCK, np.int32)
    for start in range(0, p.shape[1], _BLOCK):
        chosen = labels[: p.shape[1] - start]
        _assign_block(p, start, scale, offset, best, chosen)
        _add_counts(p, weights, start, chosen, counts)  # The block is still in cache.
    return counts


@subkernel
def _add_counts(p: Floats, weights: Floats, start: int, labels: Ints, counts: Floats) -> None:
    for i in range(len(labels)):
        item, label = np.uint64(start + i), np.uint32(labels[i])
        weight = weights[item] if len(weights) else 1.0
        counts[0, label] += weight * p[label, item]
        counts[1, label] += weight


def expected_counter(p: Floats, weights: Floats) -> Callable[[Floats, Floats], Floats]:
    """Return `count_expected` for these items, in the form that suits trying many rules.

    The more classes there are, the more steps the gradient takes, and the fewer of the
    probabilities can win. A shortlist of those keeps the steps from outgrowing the input.
    """
    if len(p) < _FEWEST_TO_SHORTLIST:
        return partial(count_expected, p, weights)
    floors = _SHORTLISTED * p.mean(axis=1)
    places = np.flatnonzero(p > floors[:, None])
    classes, items = np.divmod(places, p.shape[1])
    return partial(_count_by_shortlist, p, weights, floors, (classes, items, p.ravel()[places]))


@kernel
def _count_by_shortlist(
    p: Floats,
    weights: Floats,
    floors: Floats,
    shortlist: tuple[Ints, Ints, Floats],
    scale: Floats,
    offset: Floats,
) -> Floats:
    """Do as `count_expected`, but skip the unlisted items of each class that cannot win them."""
    assured = -offset.min()  # Each item is worth at least this to the class with the least offset.
    unlisted_offset = offset.copy()
    for c in range(len(p)):
        if scale[c] * floors[c] - offset[c] < assured:
            unlisted_offset[c] = np.inf
    start = 0 * len(p)
    best = np.empty(p.shape[1])
    labels = np.empty(p.shape[1], np.int32)
    _assign_block(p, start, scale, unlisted_offset, best, labels)
    for c, item, probability in zip(*shortlist):  # noqa: B905 (Numba has no `strict`.)
        value = scale[c] * probability - offset[c]
        if value > best[item] or (value == best[item] and c < labels[item]):
            best[item] = value
            labels[item] = c
    counts = np.zeros((2, len(p)))
    _add_counts(p, weights, start, labels, counts)
    return counts


@kernel
def count_outcomes(
    p: Floats, truth: Ints, first_cell: Ints, weights: Floats, rules: Floats, cells: int
) -> Floats:
    """Return each rule's wrong and right items in each cell, which is a class within a set.

    The axes are the rule, whether an item goes by its true or its predicted class, the cell, and
    whether it is right. All the rules are tried on a block while it is in cache.
    """
    counts = np.zeros((len(rules), 2, cells, 2))
    best = np.empty(_BLOCK)
    labels = np.empty(_BLOCK, np.int32)
    for start in range(0, p.shape[1], _BLOCK):
        chosen = labels[: p.shape[1] - start]
        for r in range(len(rules)):
            _assign_block(p, start, rules[r, 0], rules[r, 1], best, chosen)
            by_truth, by_prediction = counts[r, 0], counts[r, 1]
            for i in range(len(chosen)):
                item = np.uint64(start + i)
                is_right = np.uint64(chosen[i] == truth[item])
                true_cell = np.uint64(first_cell[item] + truth[item])
                predicted_cell = np.uint64(first_cell[item] + chosen[i])
                weight = weights[item]
                by_truth[true_cell, is_right] += weight
                by_prediction[predicted_cell, is_right] += weight
    return counts


def positives_given_a_hit(mass: Floats) -> Floats:
    """Raise the expected positives to 1: a class with a hit has one, however unlikely that was."""
    return np.asarray(np.maximum(mass, 1))


def follow_gradient(
    count: Callable[[Floats, Floats], Floats],
    positives: Floats,
    worth: Floats,
    objective: Overlap,
    start: Floats | None = None,
    most_steps: int = MOST_GRADIENT_STEPS,
) -> Iterator[GradientStep]:
    """Yield rules that improve, on the whole, on argmax or on the counts at `start`.

    ``count(scale, offset)`` gives each class's true positives and predictions, as two rows.
    `worth` is each class's weight in the mean.
    """
    hit = objective.hit
    overlap = float(objective.over_union)

    def denominators(counts: Floats) -> Floats:
        tp, predicted = counts[..., 0, :], counts[..., 1, :]
        return np.asarray(predicted + objective.b * positives - overlap * tp)

    def scores(counts: Floats) -> Floats:
        return np.asarray(hit * counts[..., 0, :] / denominators(counts))

    def mean_score(counts: Floats) -> Floats:
        return np.asarray(scores(counts) @ worth / worth.sum())

    def gradient(counts: Floats) -> ClassRule:
        slope = worth / denominators(counts)
        reached = scores(counts)
        scale = slope * (hit + overlap * reached)
        return ClassRule(scale / scale.max(), slope * reached / scale.max())

    mixture = start
    if mixture is None:
        rule = ClassRule.argmax(len(positives))
        mixture = count(*rule)
        yield GradientStep(rule, mixture, float(mean_score(mixture)))
    for _ in range(most_steps):
        rule = gradient(mixture)
        counts = count(*rule)
        blends = mixture + _STEP_SIZES[:, None, None] * (counts - mixture)
        values = mean_score(blends)
        converged = values.max() < mean_score(mixture) + _CONVERGED
        share = 0.0 if converged else float(_STEP_SIZES[values.argmax()])
        yield GradientStep(rule, counts, float(mean_score(counts)), share, float(values.max()))
        if converged:
            return
        mixture = blends[values.argmax()]


def assign_by_mixture(p: Floats, steps: Sequence[GradientStep]) -> Ints:
    """Give each item its class under one of the rules, which take turns in their mixture's shares.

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


def with_fallback(is_kept: Bools, mass: Floats, counted: Bools) -> tuple[Bools, Bools]:
    """Return the kept classes together with the fallback, and the fallback alone.

    Every item needs a class, so the fallback is never dropped: the classes that do not count, or
    else the largest. Classes run along the last axis.
    """
    fallback = np.broadcast_to(~counted, mass.shape)
    if counted.all():
        fallback = np.arange(len(counted)) == mass.argmax(axis=-1, keepdims=True)
    return is_kept | fallback, fallback


def share_among(
    p: Floats,
    is_kept: Bools,
    worth: Floats | Bools,
    mass: Floats,
    objective: Overlap,
    *,
    bars: Floats | float = 0.0,
    weights: Floats = UNWEIGHTED,
) -> Ints:
    """Share the items among the kept classes, and drop any whose score stays below its bar."""
    form = objective.hit, objective.b, float(objective.over_union)
    positives = positives_given_a_hit(mass)
    bars = np.where(is_kept, bars, np.inf)
    return _share_items(p, weights, worth.astype(np.float64), positives, bars, form)


@kernel
def _share_items(
    p: Floats,
    weights: Floats,
    worth: Floats,
    positives: Floats,
    bars: Floats,
    form: tuple[float, float, float],
) -> Ints:
    """Return each item's class after a fixed number of damped steps along the gradient.

    It starts from argmax. A class's score counts by its `worth`, and it is dropped if that score is
    below its bar: at once if the bar is infinite. `form` is the measure's hit, b, and 1 if it is
    over the union.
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
