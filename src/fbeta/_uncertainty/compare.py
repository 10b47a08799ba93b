"""`compare`."""

import math
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
from scipy import special

from fbeta._base.scalars import check_integer, check_number
from fbeta._base.types import Axis, Data, Floats
from fbeta._input.arguments import Arguments
from fbeta._input.parsing import parse_predictions
from fbeta._input.task import LabelledTask
from fbeta._objectives.objective import Confusion, Objective
from fbeta._objectives.overlap import require_overlap
from fbeta._scoring.counts import SetCounts, count_predictions, set_scores_of
from fbeta._uncertainty.differences import terms_of_items, terms_of_sets
from fbeta._uncertainty.sign_flips import paired_test
from fbeta._uncertainty.units import units_of_sets, with_safe_squares


@dataclass(frozen=True)
class Comparison:
    """The difference between two scores on the same rows, made by `compare`.

    Attributes
    ----------
    difference : float
        The first prediction's score minus the second's.
    low, high : float
        The limits for that difference in the population.
    p_value : float
        Two-sided, for no difference. It is below ``1 - confidence`` just when the limits leave
        out zero.
    confidence : float
        How often such limits hold the true difference.

    Examples
    --------
    >>> import fbeta
    >>> fbeta.compare([1, 1, 0], [1, 1, 0], [1, 1, 0]).p_value
    1.0
    """

    difference: float
    low: float
    high: float
    p_value: float
    confidence: float = 0.95

    def __str__(self) -> str:
        limits = f"{100 * self.confidence:g}% interval {self.low:+.3f} to {self.high:+.3f}"
        return f"{self.difference:+.3f} ({limits}, p = {self.p_value:.2g})"


def compare(
    y_true: Data,
    pred_a: Data,
    pred_b: Data,
    *,
    beta: float = 1.0,
    metric: str = "fbeta",
    zero_division: float | str = "warn",
    average: str = "binary",
    axis: Axis = None,
    by: Data = None,
    pos_label: Hashable = None,
    sample_weight: Data = None,
    missed_positives: Data = 0,
    classes: Data = None,
    ignore_class: Hashable = None,
    confidence: float = 0.95,
    groups: Data = None,
    random_state: int = 0,
) -> Comparison:
    """Test whether two predictions for the same rows differ in score.

    Being paired, it finds differences that two overlapping intervals would hide.

    Parameters
    ----------
    y_true, pred_a, pred_b : array-like or sparse matrix, of one shape
        The true labels and the two predictions.
    beta, metric, zero_division, average, axis, by, pos_label, missed_positives, classes, \
ignore_class
        As in `score`. By default the classes are those that occur in any of the three arrays.
    sample_weight, confidence, groups
        As in `interval`.
    random_state : int, default 0
        The seed of the resampling.

    Returns
    -------
    Comparison
        With ``difference`` (a minus b), ``low``, ``high`` and ``p_value``. The p-value comes
        from 10,000 draws, so it is never below 0.0002 at the usual confidence.

    Examples
    --------
    >>> import fbeta
    >>> y = [1, 1, 0, 0] * 20
    >>> result = fbeta.compare(y, [1, 1, 0, 0] * 20, [1, 0, 0, 0] * 20)
    >>> round(result.difference, 3), result.p_value < 0.05
    (0.333, True)
    """
    tasks = parse_predictions(y_true, Arguments.among(locals()), pred_a=pred_a, pred_b=pred_b)
    confidence = check_number(confidence, "confidence", 0, 1, ends="()")
    return compare_tasks(tasks, confidence, check_integer(random_state, "random_state"))


def compare_tasks(tasks: list[LabelledTask], confidence: float, seed: int) -> Comparison:
    """The comparison of two tasks that differ only in their predictions."""
    tasks = [with_safe_squares(task) for task in tasks]
    objective = require_overlap(tasks[0].objective, "compare")
    counts = [count_predictions(task) for task in tasks]
    first, second = _scores_of_both(counts, objective)
    weights = counts[0].weights
    difference = objective.mean(first, weights) - objective.mean(second, weights)

    units = units_of_sets(tasks[0], len(first))
    if units is None:
        terms = terms_of_items(tasks, counts, objective)
    else:
        terms = terms_of_sets(units, counts[0].shares, first - second)
    total = terms.sizes @ terms.copies
    if not total > 0:
        return Comparison(difference, -1.0, 1.0, 1.0, confidence)

    low, high, p_value = paired_test(
        terms.gains, terms.sizes / total, terms.copies, confidence, seed
    )
    # Resampling cannot show disagreements that never occurred, so allow for a few beyond zero.
    unseen = terms.one_item * special.ndtri((1 + confidence) / 2)
    if low <= 0:
        low = difference - math.hypot(difference - low, unseen)
    if high >= 0:
        high = difference + math.hypot(difference - high, unseen)
    low = max(-1.0, min(low, difference))
    high = min(1.0, max(high, difference))
    return Comparison(difference, low, high, p_value, confidence)


def _scores_of_both(counts: list[SetCounts], objective: Objective) -> Floats:
    """A row of set scores for each prediction. They are scored together, to warn only once."""
    both = Confusion(*np.concatenate([each.confusion for each in counts], axis=1))
    weights = counts[0].weights
    tiled = None if weights is None else np.tile(weights, 2)
    return set_scores_of(SetCounts(both, tiled), objective).reshape(2, -1)
