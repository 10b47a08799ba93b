"""The delta method, for measures that are no proportion: each unit's pull on the score."""

from typing import NamedTuple

import numpy as np

from fbeta._assess.limits import student_quantile, support_effect
from fbeta._assess.units import PositiveItems, effective_count, row_weights, typical_size
from fbeta._assess.unseen import UnseenWeights
from fbeta._core.arithmetic import ratio, sums
from fbeta._core.measures import Confusion, Objective
from fbeta._core.sets import Keyed
from fbeta._core.types import Floats
from fbeta._data.counts import SetCounts
from fbeta._data.task import LabelledTask

# Added to each of a set's four counts, so that a kind of item that was not seen still has a say.
_IMAGINED_ITEMS = 0.5
_STEP = 1e-4


class Influence(NamedTuple):
    """A mean score, linearised in the weights of the units."""

    of_units: Floats  # They sum to zero.
    unit_shares: Floats
    further_variance: float  # From the missed positives, and from the imagined items.
    smoothed_score: float  # With the imagined items.
    bias: float


def influence(task: LabelledTask, items: PositiveItems, counts: SetCounts) -> Influence:
    """That of a task's predictions, whose sets span units."""
    confusion = counts.confusion
    weights = np.broadcast_to(row_weights(task), task.sets.shape[:1])
    if task.truth.exists is not None:
        weights = weights * task.truth.exists.reshape(len(weights), -1).any(axis=1)
    unseen = np.array(UnseenWeights.of(task, items))[:, None]
    table = np.array([confusion.tp, confusion.fp, confusion.fn, confusion.tn])
    smoothed = table + _IMAGINED_ITEMS * unseen
    slopes = _gradient(task.objective, smoothed) * counts.shares
    by_tp, by_fp, by_fn, by_tn = slopes

    # Every item is first taken for a true negative, and the few others are then put right.
    units = np.arange(len(weights)) if task.truth.groups is None else task.truth.groups
    pulls = sums(units, weights * _sum_over_each_row(task, by_tn))
    own = np.where(
        items.is_true,
        np.where(items.is_predicted, by_tp[items.sets], by_fn[items.sets]),
        by_fp[items.sets],
    )
    pulls += sums(items.units, items.weights * (own - by_tn[items.sets]), len(pulls))
    if task.average == "weighted":
        pulls += support_effect(items, counts, task.objective(confusion), len(pulls))

    from_the_mean = slopes - np.average(slopes, axis=0, weights=smoothed)
    imagined = _IMAGINED_ITEMS * np.sum((unseen * from_the_mean) ** 2)
    sizes = sums(units, weights)
    return Influence(
        of_units=pulls - ratio(pulls.sum(), len(pulls)),
        unit_shares=ratio(sizes, sizes.sum()),
        further_variance=float(imagined + items.missed @ by_fn**2),
        smoothed_score=float(_score(task.objective, smoothed) @ counts.shares),
        bias=_bias(task.objective, table, counts.shares, typical_size(weights) or 1.0),
    )


def limits_by_influence(
    task: LabelledTask, items: PositiveItems, counts: SetCounts, confidence: float
) -> tuple[float, float]:
    """Limits that reach by a Student's t margin from the score, also smoothed and debiased."""
    found = influence(task, items, counts)
    units = effective_count(found.unit_shares)
    if units < 2:
        return task.objective.limits
    variance = found.of_units @ found.of_units * units / (units - 1) + found.further_variance
    margin = student_quantile(units, confidence) * float(np.sqrt(variance))
    estimate = counts.mean_score(task.objective)
    centres = estimate, found.smoothed_score, estimate - found.bias
    return min(centres) - margin, max(centres) + margin


def _bias(objective: Objective, table: Floats, shares: Floats, one_item: float) -> float:
    """As `bias_of_mean`. Counts are scaled back up without each item, as a total cost needs."""
    if len(shares) == 1:
        return 0.0
    scores = _score(objective, table)
    sizes = table.sum(axis=0)
    biases = np.zeros(len(shares))
    for kind in range(len(table)):
        without = table.copy()
        without[kind] = np.maximum(table[kind] - one_item, 0)
        without *= ratio(sizes, without.sum(axis=0))
        biases += table[kind] / one_item * (_score(objective, without) - scores)
    tp, fp, fn, _ = table
    seen_shares = shares * (tp + fp + fn > 0)
    if not seen_shares.any():
        return 0.0
    return float((biases + scores) @ shares - np.average(scores, weights=seen_shares))


def _score(objective: Objective, table: Floats) -> Floats:
    tp, fp, fn, tn = table
    return objective(Confusion(tp, fp, fn, fp + tn))


def _gradient(objective: Objective, table: Floats) -> Floats:
    """The slope of each set's score in each of the four counts, by central differences."""
    slopes = np.empty(table.shape)
    for kind in range(len(table)):
        step = np.zeros(table.shape)
        step[kind] = _STEP * table[kind]
        rise = _score(objective, table + step) - _score(objective, table - step)
        slopes[kind] = rise / (2 * step[kind])
    return slopes


def _sum_over_each_row(task: LabelledTask, per_set: Floats) -> Floats | float:
    """The sum, over a row's items, of a value that each has from its set."""
    sets = task.sets
    if task.classes is not None and task.average == "micro":
        per_set = per_set * task.classes.counted.sum()
    per_set = per_set.reshape(sets.count, -1).sum(axis=1)  # An item is in the set of every class.
    exists = task.truth.exists
    if isinstance(sets, Keyed):
        per_item = per_set[sets.codes]
    elif exists is None:
        return float(per_set.sum() * ratio(sets.size, sets.shape[0]))
    else:
        per_item = per_set.reshape(sets.keepdims_shape)
    if exists is not None:
        per_item = per_item * exists
    return np.asarray(per_item.reshape(sets.shape[0], -1).sum(axis=1))
