"""Tuning a rule for exclusive classes.

A free search over every class's scale and offset overfits. The labels therefore only choose among
a dozen rules that theory suggests, argmax among them (docs/math.md, "Exclusive classes").
"""

from collections.abc import Hashable, Iterator
from functools import partial

import numpy as np

from fbeta._core.arrays import as_array
from fbeta._core.checks import are_probabilities
from fbeta._core.class_scores import ClassScores
from fbeta._core.classes import counted_classes, encode_classes
from fbeta._core.direction import check_direction
from fbeta._core.measure import Measure, ratio
from fbeta._core.messages import argument, listing
from fbeta._core.scale import declared_share, unit_share
from fbeta._core.threads import map_threads
from fbeta._core.truth import parse_weights
from fbeta._core.types import Array, Axis, Bools, Data, Floats, Ints
from fbeta._expected.class_rule import assign, count_expected, follow_gradient
from fbeta._scoring.counts import class_counts
from fbeta._thresholds.goal import first_best
from fbeta._thresholds.rule import Rule
from fbeta._thresholds.void import check_no_void

_STRENGTHS = (0.25, 0.5, 0.75, 1.0)
_MOST_CHECKED = 1 << 12


def tune_classes(
    y_true: Data,
    scores: ClassScores,
    measure: Measure,
    *,
    method: str,
    logits: bool,
    axis: Axis,
    by: Data,
    ignore_class: Hashable,
    sample_weight: Data,
    missed_positives: Data,
    threads: int,
) -> Rule:
    """The best of the candidate rules on these rows."""
    classes, truth = encode_truth(as_array(y_true, "y_true"), scores, ignore_class)
    counted = counted_classes(classes, ignore_class)
    p = scores.by_class(logits, any_scale=method == "empirical").reshape(scores.count, truth.size)
    row_weights = parse_weights(sample_weight, len(truth))
    weights = np.ones(len(truth)) if row_weights is None else row_weights.astype(np.float64)
    weights = np.repeat(weights, np.prod(truth.shape[1:], dtype=int))
    _check_direction(p, truth.reshape(-1), weights)

    count = partial(class_counts, truth, classes=np.arange(scores.count), sample_weight=row_weights)
    ignored = None if counted.all() else int(counted.argmin())

    def predict(rule: tuple[Floats, Floats]) -> Ints:
        return assign(p, *rule).reshape(truth.shape)

    def mean_score(rule: tuple[Floats, Floats]) -> float:
        sets = {"axis": scores.label_axes(axis), "by": by, "missed_positives": missed_positives}
        counts = count(predict(rule), ignore_class=ignored, **sets)
        return measure.mean(measure.of_counts(counts.tp, counts.fp, counts.fn), counts.set_weights)

    rules = list(_candidates(p, truth.reshape(-1), weights, counted, measure, method))
    values = np.array(list(map_threads(mean_score, rules, threads)))
    best = int(first_best(values))
    pooled = count(predict(rules[best]), axis=None, by=None, missed_positives=0, ignore_class=None)
    missed = np.zeros(scores.count)
    if np.size(missed_positives) > 1 or np.any(missed_positives):
        missed[counted] = np.reshape(missed_positives, (-1, counted.sum())).sum(axis=0)
    # The rule follows the user's columns, so that a frame and its array get the same answer.
    as_given = scores.order.argsort()
    return Rule(
        threshold=None,
        scale=rules[best][0][as_given],
        offset=rules[best][1][as_given],
        tuning_score=float(values[best]),
        precision=ratio(pooled.tp, pooled.tp + pooled.fp)[as_given],
        recall=ratio(pooled.tp, pooled.tp + pooled.fn + missed)[as_given],
        beta=measure.beta,
        metric=measure.metric,
        labels=tuple(classes[as_given].tolist()),
        columns=scores.columns and tuple(scores.columns[at] for at in as_given),
        class_axis=scores.given_axis,
        logits=logits,
        _unit_share=declared_share(unit_share(scores.values), logits=logits),
    )


def _check_direction(p: Floats, truth: Ints, weights: Floats) -> None:
    """Warn if the true classes score lower than the others, judging by some of the items."""
    some = slice(None, None, p.size // _MOST_CHECKED | 1)
    is_true = truth[some] == np.arange(len(p))[:, None]
    each = np.broadcast_to(weights[some], is_true.shape)
    check_direction(p[:, some].ravel(), (each * is_true).ravel(), each.ravel())


def encode_truth(y_true: Array, scores: ClassScores, ignore_class: Hashable) -> tuple[Array, Ints]:
    """The classes, and each item's position among them."""
    if y_true.shape != scores.item_shape:
        raise ValueError(
            f"y_true needs a class for each item, in the shape {scores.item_shape}, "
            f"but has {y_true.shape}"
        )
    classes, (truth,) = encode_classes(scores.classes, y_true=y_true)
    if len(classes) != scores.count:
        raise ValueError(
            f"scores has {scores.count} classes, but y_true has {len(classes)} "
            f"({listing(classes)}); name them all, in order, with {argument('classes')}, and leave "
            "out any items that have no class"
        )
    if scores.classes is None:
        check_no_void(classes, truth, scores, ignore_class)
    return classes, truth


def _candidates(
    p: Floats, truth: Ints, weights: Floats, counted: Bools, measure: Measure, method: str
) -> Iterator[tuple[Floats, Floats]]:
    """Scales and offsets, argmax first."""
    ones, zeros = np.ones(len(p)), np.zeros(len(p))
    yield ones, zeros
    if method == "argmax" or not weights.any():
        return
    least = weights[weights > 0].min()
    support = np.maximum(np.bincount(truth, weights, len(p)), least)
    rarity = support.max() / support
    # Shifting the priors also undoes class weights, which the gradient would take at their word.
    shifts = [sign * strength for strength in _STRENGTHS for sign in (1, -1)]
    if not are_probabilities(p.min(), p.max()):
        yield from ((ones, -shift * np.log(rarity) * p.std(axis=0).mean() / 2) for shift in shifts)
        return
    count = partial(count_expected, p, weights)
    steps = follow_gradient(count, np.maximum(p @ weights, least), counted, measure)
    scale, offset, *_ = max(steps, key=lambda step: step.value)
    for strength in _STRENGTHS:
        yield scale**strength, strength * ratio(offset, scale) * scale**strength
    if method != "plugin":
        yield from ((rarity**shift, zeros) for shift in shifts)
