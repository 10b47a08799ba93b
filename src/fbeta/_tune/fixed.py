"""How given thresholds do on a task's rows."""

from typing import NamedTuple

import numpy as np

from fbeta._core.arithmetic import ratio
from fbeta._core.measures import Confusion
from fbeta._core.types import Array, Bools, Data, Floats
from fbeta._data.backends.backend import Backend
from fbeta._data.counts import as_averaged, count_marks
from fbeta._data.task import LabelledTask
from fbeta._rule.layout import with_limited_sets
from fbeta._rule.limits import within_limits


class Thresholds(NamedTuple):
    """One threshold, or one for each label, and how each does on the tuning rows."""

    values: Floats
    score: float
    counts: Confusion  # Of the items under each threshold.
    missed: Floats  # The part of their positives that was never scored.

    @property
    def items(self) -> Floats:
        """The weight of the items under each threshold."""
        return self.counts.positives + self.counts.negatives - self.missed

    @property
    def rate(self) -> Floats:
        """The share of them that is selected."""
        return np.minimum(ratio(self.counts.selected, self.items), 1)


def assess_thresholds(task: LabelledTask, thresholds: Floats) -> Thresholds:
    """These thresholds with their figures, within any limits on items."""
    counts = count_marks(task.labelled_items(), _selection(task, thresholds))
    score = as_averaged(task, counts).mean_score(task.objective)
    return Thresholds(thresholds, score, by_threshold(task, counts.confusion), task.pooled_missed)


def by_threshold(task: LabelledTask, counts: Confusion) -> Confusion:
    """The counts of each set, summed over the sets that share a threshold."""
    if task.per_label:
        return counts
    return Confusion(*np.array(counts).dot(task.set_weights)[:, None])


def _selection(task: LabelledTask, thresholds: Floats) -> Data:
    values = task.values
    marks = values.mark_items(_reaches, thresholds if task.per_label else thresholds.reshape(()))
    if not task.item_limits.given:
        return marks
    sets = values.item_sets(with_limited_sets(task).real_sets)
    scores = values.in_memory("a rule with limits").items
    return within_limits(scores, marks, sets, task.item_limits)


def _reaches(scores: Backend, thresholds: Array) -> Bools:
    return np.asarray(scores.items >= thresholds)
