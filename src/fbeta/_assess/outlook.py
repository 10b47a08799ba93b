"""What to expect of a rule: how many items it selects, catches and misses, with limits.

Each count is a sum over independent units. Its limits are those of a gamma variable with the same
two moments, and the upper one imagines one more unit. For a rare outcome they are Poisson's.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from fbeta._assess.held_out import as_one_set, interval_under
from fbeta._assess.interval import Interval, interval_of
from fbeta._assess.predictions import (
    CountedItems,
    CountedSets,
    classes_in_mean,
    count_task,
    effective_count,
    labelled_row_weights,
    typical_size,
)
from fbeta._assess.unseen import UnseenWeights
from fbeta._core.arithmetic import ratio, sums
from fbeta._core.measures import Precision, Proportion, Recall
from fbeta._core.types import Bools, Floats
from fbeta._data.counts import SetCounts
from fbeta._data.tag_task import EntityTask
from fbeta._data.task import LabelledClassTask, LabelledTask

_TAIL = 0.025  # Each limit is wrong this often.
_PRECISION = Precision(zero_division=0.0)
_RECALL = Recall(zero_division=0.0)


class Outlook(NamedTuple):
    """The figures of all the items together. A count is its mean over batches of the same size."""

    selected: Interval
    caught: Interval
    false_alarms: Interval
    missed: Interval
    precision: Interval
    recall: Interval

    @property
    def positives(self) -> float:
        return self.caught.estimate + self.missed.estimate

    def rounded(self, digits: int) -> "Outlook":
        """Round the estimates of the counts so that they still add up."""
        selected = round(self.selected.estimate, digits)
        caught = round(self.caught.estimate, digits)
        counts = selected, caught, selected - caught, round(self.positives, digits) - caught
        rounded = [replace(self[at], estimate=count) for at, count in enumerate(counts)]
        return Outlook._make([*rounded, self.precision, self.recall])


def outlook_of(predicted: LabelledTask) -> Outlook:
    """Count a prediction that was not fitted to the task's truth."""
    counted = count_task(predicted)
    if isinstance(counted, CountedSets):
        return outlook_of_sets(counted, predicted.set_weights)
    return _outlook_of_items(counted)


def outlook_of_tuned_rule(own: Outlook, held_out: Outlook) -> Outlook:
    """Combine a rule's figures on its tuning rows with the held-out ones of its method.

    The folds' rules may cut far from this one, so only its own figures tell how much it selects.
    But it has been fitted to its own hits, so it gets no more than were held out, or than the
    held-out precision would give it. Each interval spans both.
    """
    selected = own.selected.estimate
    unfitted = max(held_out.caught.estimate, held_out.precision.estimate * selected)
    caught = min(own.caught.estimate, unfitted)
    counts = selected, caught, selected - caught, own.positives - caught
    estimates = [*counts, *ratio(caught, np.array([selected, own.positives])).tolist()]
    return Outlook._make(
        Interval(estimate, min(estimate, a.low, b.low), max(estimate, a.high, b.high))
        for estimate, a, b in zip(estimates, own, held_out, strict=True)
    )


def outlook_of_sets(counted: CountedSets, set_weights: Floats) -> Outlook:
    """Pool sets that lie within units. Each exclusive class has the weight of its set."""
    counts = counted.counts.confusion
    classes = len(counts.tp) // len(set_weights)
    weights = set_weights.repeat(classes)
    sizes = sums(counted.units, weights)
    sizes *= ratio(weights @ (counts.positives + counts.negatives), classes * sizes.sum())

    def total(amounts: Floats) -> Interval:
        return _total(sums(counted.units, weights * amounts), sizes, typical_size(weights))

    def pooled(share: Proportion) -> Interval:
        by_size = SetCounts(counts, weights * share.denominator(counts))
        return interval_of(CountedSets(by_size, share, counted.units))

    totals = map(total, [counts.selected, counts.tp, counts.fp, counts.fn])
    return Outlook._make([*totals, pooled(_PRECISION), pooled(_RECALL)])


def _outlook_of_items(counted: CountedItems) -> Outlook:
    task = counted.task
    items = counted.items
    weights = labelled_row_weights(task)
    sizes = weights if task.truth.groups is None else sums(task.truth.groups, weights)
    counts = counted.counts.confusion
    all_items = np.sum(counts.positives + counts.negatives) / classes_in_mean(task)
    sizes = sizes * ratio(all_items, sizes.sum())
    if isinstance(task, EntityTask):  # Its rows are no fixed stock: a sentence may have any number.
        sizes = np.full(len(sizes), all_items)
    unseen = UnseenWeights.of(counted)

    def total(marks: Bools, one_item: float, unscored: float = 0.0) -> Interval:
        amounts = sums(items.units, items.weights * marks, len(sizes))
        return _total(amounts, sizes, one_item, unscored)

    has_classes = isinstance(task, LabelledClassTask)
    pooled = replace(task, average="micro") if has_classes else as_one_set(task)
    return Outlook(
        selected=total(items.is_predicted, unseen.fp),
        caught=total(items.is_predicted & items.is_true, unseen.tp),
        false_alarms=total(~items.is_true, unseen.fp),
        missed=total(~items.is_predicted, unseen.fn, float(items.missed.sum())),
        precision=interval_under(_PRECISION, pooled),
        recall=interval_under(_RECALL, pooled),
    )


def _total(amounts: Floats, sizes: Floats, one_item: float, unscored: float = 0.0) -> Interval:
    """Add up the `amounts` of units that have so many items as their `sizes` say.

    Each of the `unscored` positives is a unit of its own.
    """
    estimate = float(amounts.sum()) + unscored
    residuals = amounts - sizes * ratio(amounts.sum(), sizes.sum())
    variance = float(residuals @ residuals) + unscored

    # A variance that comes from few units is too small, and is itself uncertain.
    freedom = max(effective_count(sizes) - 1, 1)
    widening = special.stdtrit(freedom, _TAIL) / special.ndtri(_TAIL)
    variance *= widening**2 * (freedom + 1) / freedom

    imagined = max(one_item, typical_size(amounts))
    low = _gamma_quantile(estimate, variance, _TAIL)
    high = _gamma_quantile(estimate + imagined, variance + imagined**2, 1 - _TAIL)
    return Interval(estimate, low, min(high, max(estimate, float(sizes.sum()))))


def _gamma_quantile(mean: float, variance: float, level: float) -> float:
    if not variance:
        return mean
    scale = variance / mean
    return float(scale * special.gammaincinv(mean / scale, level))
