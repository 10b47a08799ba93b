"""Tuning a rule for exclusive classes.

A free search over every class's scale and offset overfits. The labels therefore only choose among
a dozen rules that theory suggests, argmax among them (docs/math.md, "Exclusive classes").
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fbeta._calibrate.calibration import calibrated_classes, fit_calibration
from fbeta._core.arithmetic import first_best, ratio, sums
from fbeta._core.jit import as_doubles, as_floats
from fbeta._core.measures import Confusion, FBeta, Overlap
from fbeta._core.threads import map_threads
from fbeta._core.types import Bools, Floats, Ints
from fbeta._data.checks import are_probabilities
from fbeta._data.counts import as_averaged, counts_of_class_table
from fbeta._data.score_scale import check_direction
from fbeta._data.task import LabelledClassTask, LabelledTask
from fbeta._decide.class_rules import (
    ClassRule,
    GradientStep,
    assign,
    count_expected,
    count_outcomes,
    expected_counter,
    follow_gradient,
    likeliest_kept,
)
from fbeta._rule.predictors import WeightedArgmax
from fbeta._tune.fitted_rule import Fit, TuningFigures

_STRENGTHS = (0.25, 0.5, 0.75, 1.0)
# Shifting the priors also undoes class weights, which the gradient would take at their word.
_SHIFTS = [sign * strength for strength in _STRENGTHS for sign in (1, -1)]
_MATCHING_STEPS = 40
_LONGEST_STEP = 2.0


class _ClassItems(NamedTuple):
    """All the items of a task, of which some have weight. `p` has a row a class."""

    p: Floats
    truth: Ints
    weights: Floats
    are_probabilities: bool
    calibrated: Floats | None  # These are the calibrated `p`, if the candidates are to use them.

    def at_least_one(self, amounts: Floats) -> Floats:
        """Raise each class's amount to the weight of the lightest item."""
        return np.asarray(
            np.maximum(amounts, self.weights.min(where=self.weights > 0, initial=np.inf))
        )


def fit_class_rule(
    task: LabelledClassTask, *, any_scale: bool = False, calibrates: bool = False
) -> Fit:
    """Pick the best on these rows of the candidates that the scores, or their calibration, suggest.

    Without `any_scale`, the scores must be probabilities or logits. With `calibrates`, the
    candidates imitate the best rule for calibrated scores, so the rule holds no calibration.
    """
    p = task.class_probabilities(any_scale=any_scale)
    p = as_floats(p.reshape(len(p), p[0].size))
    truth = task.truth.values.array.reshape(-1)
    weights = task.item_weights()
    weights = np.ones(len(truth)) if weights is None else weights.astype(np.float64).ravel()
    check_direction(task)

    candidates = [ClassRule.argmax(len(p))]
    if weights.any():
        in_range = not any_scale or are_probabilities(p.min(), p.max())
        items = _ClassItems(p, truth, weights, in_range, calibrated=None)
        if not calibrates:
            candidates += _candidates(task, items)
        # No candidate of the micro average's own undoes class weights, so it borrows the plug-in's.
        if calibrates or (task.average == "micro" and items.are_probabilities):
            calibration = fit_calibration(task)
            calibrated = as_floats(calibrated_classes(calibration, p, axis=0))
            candidates += _candidates(task, items._replace(calibrated=calibrated))

    scores = _mean_scores(task, p, candidates)
    best = int(first_best(np.nan_to_num(scores)))
    predicted = task.with_values(assign(p, *candidates[best]).reshape(task.sets.shape))
    figures = TuningFigures.of_prediction(scores[best], predicted)
    return Fit(WeightedArgmax(*candidates[best]), figures=figures)


def _mean_scores(task: LabelledClassTask, p: Floats, rules: list[ClassRule]) -> list[float]:
    """Return what `score` would give for each rule's predictions."""
    shape = task.sets.shape
    data = task.with_values(task.truth.values.array).labelled_items()
    truth = np.array(data.items.truth, np.int32).ravel()
    first_of_sets = np.arange(data.sets.count, dtype=np.int32) * len(p)
    first_cell = np.broadcast_to(data.sets.spread(first_of_sets), shape).flatten()
    within_set = 1.0 if data.items.weights is None else data.items.weights
    weights = as_doubles(np.broadcast_to(within_set, shape)).ravel()

    def count(some: Floats) -> Floats:
        return count_outcomes(p, truth, first_cell, weights, some, data.sets.count * len(p))

    shares = np.array_split(np.array(rules), min(task.thread_count, len(rules)))
    tables = np.concatenate(list(map_threads(count, shares, task.thread_count)))
    by_set = tables.reshape(len(rules), 2, data.sets.count, len(p), 2)
    counts = (as_averaged(task, counts_of_class_table(task, data, table)) for table in by_set)
    return [each.mean_score(task.objective) for each in counts]


def _candidates(task: LabelledClassTask, items: _ClassItems) -> Iterator[ClassRule]:
    """Yield the rules to try beside argmax."""
    counted = task.classes.counted
    if task.average == "micro":
        yield from _micro_candidates(task, counted, items)
        return
    support = items.at_least_one(sums(items.truth, items.weights, len(counted)))
    rarity = support.max() / support
    argmax = ClassRule.argmax(len(counted))
    if not items.are_probabilities:
        spread = np.average(items.p.std(axis=0), weights=items.weights)
        for shift in _SHIFTS:
            yield argmax._replace(offset=-shift * np.log(rarity) * spread / 2)
        return

    worth = counted / rarity if task.average == "weighted" else counted.astype(np.float64)
    scale, offset = _best_in_expectation(task, items.p, items, worth).rule
    for strength in _STRENGTHS:
        yield ClassRule(scale**strength, strength * ratio(offset, scale) * scale**strength)
    if items.calibrated is None:
        for shift in _SHIFTS:
            yield argmax._replace(scale=rarity**shift)
    else:
        best = _best_in_expectation(task, items.calibrated, items, worth)
        yield from _imitations(best.rule, items.calibrated, items)


def _micro_candidates(
    task: LabelledTask, counted: Bools, items: _ClassItems
) -> Iterator[ClassRule]:
    """Yield those for the micro average. With no background, argmax already aims at that."""
    if not counted.all():
        yield _background_cut(task, counted, items)
    if items.calibrated is None:
        return
    best = ClassRule.argmax(len(counted))
    if not counted.all():
        best = _background_cut(
            task, counted, items._replace(p=items.calibrated, are_probabilities=True)
        )
    yield from _imitations(best, items.calibrated, items)


def _imitations(rule: ClassRule, calibrated: Floats, items: _ClassItems) -> Iterator[ClassRule]:
    """Yield rules for the raw scores that come ever nearer to this one for calibrated scores."""
    _, sizes = count_expected(calibrated, items.weights, *rule)
    scale = _scales_that_predict(sizes, items)
    for strength in _STRENGTHS:
        yield ClassRule(scale**strength, np.zeros(len(scale)))


def _best_in_expectation(
    task: LabelledTask, p: Floats, items: _ClassItems, worth: Floats
) -> GradientStep:
    # Only the measures of overlap have the gradient.
    guide = task.objective if isinstance(task.objective, Overlap) else FBeta()
    count = expected_counter(p, items.weights)
    steps = follow_gradient(count, items.at_least_one(p @ items.weights), worth, guide)
    return max(steps, key=lambda step: step.value)


def _scales_that_predict(sizes: Floats, items: _ClassItems) -> Floats:
    """Find scales for the raw scores, under which each class gets about so many items.

    The calibration thus says how often to predict each class, and the rule still needs none. A
    class's step grows while it keeps its direction, and halves when it turns.
    """
    log_scale = np.zeros(len(sizes))
    no_offset = np.zeros(len(sizes))
    steps = np.full(len(sizes), 0.5)
    directions = np.zeros(len(sizes))
    for _ in range(_MATCHING_STEPS):
        _, predicted = count_expected(items.p, items.weights, np.exp(log_scale), no_offset)
        agreement = directions * np.sign(sizes - predicted)
        directions = np.sign(sizes - predicted)
        steps *= np.select([agreement > 0, agreement < 0], [1.2, 0.5], 1.0)
        log_scale += directions * np.minimum(steps, _LONGEST_STEP)
    return np.asarray(np.exp(log_scale - log_scale.max()))


def _background_cut(task: LabelledTask, counted: Bools, items: _ClassItems) -> ClassRule:
    """Tune the threshold below which the likeliest counted class gives way to the background.

    Scores that are no probabilities have no common zero, so the background's is subtracted.
    """
    likeliest = likeliest_kept(items.p, counted)
    place = likeliest, np.arange(len(likeliest))
    evidence = items.p[place]
    scale = counted.astype(np.float64)
    if not items.are_probabilities:
        evidence = evidence - items.p[~counted].max(axis=0)
        scale = np.ones(len(counted))

    if items.calibrated is None:
        hits = items.weights * (likeliest == items.truth)
        positives = items.weights @ counted[items.truth]
    else:  # Expected counts are steadier than the labels' own.
        hits = items.weights * items.calibrated[place]
        positives = items.weights @ items.calibrated[counted].sum(axis=0)

    order = np.flatnonzero(items.weights)
    order = order[np.argsort(-evidence[order])]
    upper = np.append(evidence[order[0]] + 2, evidence[order])
    lower = np.append(evidence[order], evidence[order[-1]] - 2)
    edges = np.flatnonzero(upper > lower)
    tp = np.append(0, hits[order].cumsum())[edges]
    selected = np.append(0, items.weights[order].cumsum())[edges]
    fn = np.maximum(positives - tp, 0) + task.truth.missed.sum()
    negatives = np.full(len(edges), items.weights.sum() * counted.sum() - positives)
    best = edges[first_best(task.objective(Confusion(tp, selected - tp, fn, negatives)))]
    threshold = (lower[best] + upper[best]) / 2
    return ClassRule(scale, np.where(counted, threshold, 0.0))
