"""`interval`."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from fbeta._assess.influence import limits_by_influence
from fbeta._assess.limits import (
    extreme_scores,
    limits_of_any_mean,
    limits_of_counts,
    limits_of_items,
)
from fbeta._assess.tails import Tail
from fbeta._assess.units import (
    PositiveItems,
    Prediction,
    is_plain,
    units_of_sets,
)
from fbeta._core.measures import Objective, Proportion
from fbeta._core.messages import check_integer, check_number
from fbeta._core.types import Axis, Data, Ints, Metric
from fbeta._data.arguments import Arguments
from fbeta._data.counts import SetCounts, set_scores_of
from fbeta._data.parsing import parse_predictions
from fbeta._data.task import LabelledTask


@dataclass(frozen=True)
class Interval:
    """A score and its confidence interval, made by `interval`.

    Attributes
    ----------
    estimate : float
        The score on these rows.
    low, high : float
        The limits for the score in the population.
    confidence : float
        How often such limits hold it.

    Examples
    --------
    >>> import fbeta
    >>> print(fbeta.interval([1, 1, 0, 0] * 100, [1, 0, 0, 0] * 100))
    0.667 (95% interval 0.602 to 0.726)
    """

    estimate: float
    low: float
    high: float
    confidence: float = 0.95

    def __str__(self) -> str:
        limits = f"{self.low:.3f} to {self.high:.3f}"
        return f"{self.estimate:.3f} ({100 * self.confidence:g}% interval {limits})"


def interval(
    y_true: Data,
    y_pred: Data,
    *,
    beta: float = 1.0,
    metric: Metric = "fbeta",
    zero_division: float | str = "warn",
    ignore_empty: bool = False,
    average: str = "binary",
    axis: Axis = None,
    by: Data = None,
    pos_label: Hashable = None,
    ignore_index: Data = None,
    sample_weight: Data = None,
    missed_positives: Data = 0,
    classes: Data = None,
    ignore_class: Data = None,
    confidence: float = 0.95,
    groups: Data = None,
    random_state: int = 0,
) -> Interval:
    """The score of hard predictions, with a confidence interval.

    The rows are taken as independent draws; under `by`, the keys are. The predictions must not
    have been tuned on these rows: for a tuned rule, use `evaluate`.

    Parameters
    ----------
    y_true, y_pred : array-like or sparse matrix, of one shape
        True and predicted labels.
    beta, metric, zero_division, ignore_empty, average, axis, by, pos_label, ignore_index, \
missed_positives, classes, ignore_class
        As in `score`.
    sample_weight : array-like of shape (n_rows,), optional
        Each row's weight in the score, such as the number of rows that it stands for in an audit
        or after downsampling. A heavy row is still one observation.
    confidence : float in (0, 1), default 0.95
        How often the interval should hold the population's score.
    groups : array-like of shape (n_rows,), optional
        Rows with the same key, such as one patient's, are resampled together.
    random_state : int, default 0
        Taken so that `interval` and `compare` share their keywords. The resampling here is the
        jackknife, which leaves out each unit in turn, so every seed gives the same answer.

    Returns
    -------
    Interval
        With ``estimate``, ``low`` and ``high``.

    See Also
    --------
    compare : The difference between two predictions.

    Examples
    --------
    >>> import fbeta
    >>> result = fbeta.interval([1] * 5 + [0] * 5, [1] * 5 + [0] * 5)
    >>> result.estimate, round(result.low, 2), result.high
    (1.0, 0.72, 1.0)
    """
    (task,) = parse_predictions(y_true, Arguments.among(locals()), y_pred=y_pred)
    confidence = check_number(confidence, "confidence", 0, 1, ends="()")
    check_integer(random_state, "random_state")
    return interval_of(task, confidence)


def interval_of(task: LabelledTask, confidence: float = 0.95) -> Interval:
    """The score of a task's predictions, with its limits."""
    return interval_of_prediction(Prediction(task), confidence)


def interval_of_prediction(prediction: Prediction, confidence: float = 0.95) -> Interval:
    """As `interval_of`."""
    task = prediction.task
    counts = prediction.counts
    objective = task.objective
    units = units_of_sets(task, len(counts.shares))
    if units is not None:
        return interval_of_sets(counts, units, objective, confidence)
    estimate = objective.mean(set_scores_of(counts, objective), counts.weights)
    if not counts.shares.any():
        limits = objective.limits
    elif is_plain(task) and isinstance(objective, Proportion):
        low, high = limits_of_counts(counts.confusion, objective, confidence)
        limits = float(low[0]), float(high[0])
    else:
        limits = _limits_across_units(task, counts, prediction.items, confidence)
    return _around(estimate, limits, objective, confidence)


def interval_of_sets(
    counts: SetCounts, units: Ints, objective: Objective, confidence: float = 0.95
) -> Interval:
    """The mean score with its limits, where each set lies within one of the `units`."""
    scores = set_scores_of(counts, objective)
    limits = objective.limits
    if counts.shares.any():
        limits = limits_of_any_mean(scores, counts, units, objective, confidence)
    return _around(objective.mean(scores, counts.weights), limits, objective, confidence)


def _around(
    estimate: float, limits: tuple[float, float], objective: Objective, confidence: float
) -> Interval:
    lowest, highest = objective.limits
    low = max(lowest, min(limits[0], estimate))
    high = min(highest, max(limits[1], estimate))
    return Interval(estimate, low, high, confidence)


def _limits_across_units(
    task: LabelledTask, counts: SetCounts, items: PositiveItems, confidence: float
) -> tuple[float, float]:
    """Where sets span units. The scarce labels of a long tail may have any score."""
    objective = task.objective
    tail = Tail.of(items, counts, objective)
    if not tail.is_long:
        return _limits_of_labels(task, counts, items, confidence)
    scarce_shares = tail.shares * tail.is_scarce
    limits = np.array(extreme_scores(counts.confusion, objective)) @ scarce_shares
    other_shares = tail.shares - scarce_shares
    if other_shares.any():
        others = SetCounts(counts.confusion, other_shares)
        limits += other_shares.sum() * np.array(_limits_of_labels(task, others, items, confidence))
    return float(limits[0]), float(limits[1])


def _limits_of_labels(
    task: LabelledTask, counts: SetCounts, items: PositiveItems, confidence: float
) -> tuple[float, float]:
    if isinstance(task.objective, Proportion):
        return limits_of_items(task, items, counts, task.objective, confidence)
    return limits_by_influence(task, items, counts, confidence)
