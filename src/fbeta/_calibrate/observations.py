"""A task's stored scores, flat and on the log-odds scale."""

from typing import NamedTuple

import numpy as np

from fbeta._calibrate.calibration import check_scores
from fbeta._calibrate.layout import flat_columns
from fbeta._calibrate.odds import finite_range, on_log_odds_scale
from fbeta._calibrate.sample import Sample
from fbeta._core.types import Bools, Floats, Ints
from fbeta._data.task import LabelledTask


class Observations(NamedTuple):
    """All the items, row by row. One of weight zero teaches nothing, but may inform its row."""

    scores: Floats
    truth: Bools
    weights: Floats | None  # In items: the priors are measured against them.
    columns: Ints
    column_count: int
    clip: tuple[float, float] | None  # What the log-odds of probabilities were clipped to.

    def sample(self) -> Sample:
        """The same in few entries, column by column."""
        if self.weights is None:
            return Sample.of(self.scores, None, self.truth, self.columns, self.column_count)
        kept = self.weights > 0
        weights = self.weights[kept]
        positives = weights * self.truth[kept]
        return Sample.of(
            self.scores[kept], weights, positives, self.columns[kept], self.column_count
        )


def observe(task: LabelledTask, *, by_column: bool) -> Observations:
    """Check the task's scores, and pair them with their truth."""
    values = task.values.in_memory("calibration")
    check_scores(values, task.logits)
    items = task.with_boolean_truth().labelled_items().items.map(np.ravel)
    columns = flat_columns(values) if by_column else np.zeros(len(items.values), np.int32)
    counted = items.values if items.weights is None else items.values[items.weights > 0]
    if not len(counted):
        raise ValueError("there is nothing to calibrate on: no score has a weight above zero")
    weights = None
    if items.weights is not None:
        weights = items.weights.astype(np.float64)
        if weights.sum() < len(counted):  # They are shares, not counts.
            weights /= weights.sum() / len(counted)
    clip = None if task.logits else finite_range(counted)
    scores = on_log_odds_scale(items.values, clip)
    count = values.shape[1] if by_column else 1
    return Observations(scores, items.truth, weights, columns, count, clip)
