"""How thresholds that were not searched for do on the rows given."""

import numpy as np

from fbeta._backends.backend import Backend
from fbeta._base.types import Array, Bools, Floats
from fbeta._input.task import LabelledTask
from fbeta._input.truth import LabelledItems
from fbeta._objectives.objective import Confusion
from fbeta._scoring.counts import SetCounts, count_marks
from fbeta._thresholds.empirical import Thresholds


def assess_thresholds(task: LabelledTask, thresholds: Floats) -> Thresholds:
    """These thresholds with their figures."""
    data = task.labelled_items()
    counts = counts_at(task, data, thresholds)
    pooled = for_each_threshold(task, data, counts.confusion)
    return Thresholds(
        thresholds, counts.mean_score(task.objective), pooled.precision, pooled.recall
    )


def counts_at(task: LabelledTask, data: LabelledItems, thresholds: Floats) -> SetCounts:
    """Each set's counts, given one threshold or one for each label."""
    per_column = thresholds if task.per_label else thresholds.reshape(())
    return count_marks(data, task.values.mark_items(_reaches, per_column))


def for_each_threshold(task: LabelledTask, data: LabelledItems, counts: Confusion) -> Confusion:
    """The counts of each set, summed over the sets that share a threshold."""
    return Confusion(*[sum_by_threshold(task, data, amounts) for amounts in counts])


def sum_by_threshold(task: LabelledTask, data: LabelledItems, per_set: Floats) -> Floats:
    """An amount of each set, summed over the sets that share a threshold."""
    if task.per_label:
        return per_set
    weighted = per_set if data.set_weights is None else per_set * data.set_weights
    return np.asarray(weighted.sum(keepdims=True))


def _reaches(scores: Backend, thresholds: Array) -> Bools:
    return np.asarray(scores.items >= thresholds)
