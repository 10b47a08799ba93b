"""`interval`: a score with its confidence limits."""

from collections.abc import Hashable
from dataclasses import dataclass

from fbeta._assess.confidence_limits import limits_across_units, limits_within_units
from fbeta._assess.predictions import CountedPrediction, CountedSets, count_each
from fbeta._core.messages import check_integer, check_number
from fbeta._core.types import Axis, Data, Metric
from fbeta._data.arguments import Arguments
from fbeta._data.counts import set_scores_of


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
    arguments = Arguments.among(locals())
    confidence = check_number(confidence, "confidence", 0, 1, ends="()")
    check_integer(random_state, "random_state")
    (prediction,) = count_each(y_true, arguments, y_pred=y_pred)
    return interval_of(prediction, confidence)


def interval_of(prediction: CountedPrediction, confidence: float = 0.95) -> Interval:
    """Return a prediction's score, with limits that hold it and lie in the measure's range."""
    counts = prediction.counts
    objective = prediction.objective
    scores = set_scores_of(counts, objective)
    estimate = objective.mean(scores, counts.weights)
    lowest, highest = objective.limits
    if not counts.shares.any():
        low, high = lowest, highest
    elif isinstance(prediction, CountedSets):
        low, high = limits_within_units(prediction, scores, confidence)
    else:
        low, high = limits_across_units(prediction, confidence)
    low = max(lowest, min(low, estimate))
    high = min(highest, max(high, estimate))
    return Interval(estimate, low, high, confidence)
