"""`interval`: a score with its confidence limits, which docs/uncertainty.md outlines.

A mean over sets that lie within independent units is treated as so many coin tosses. Where sets
span units, a proportion such as F-beta is a ratio of two gamma variables, and any other measure is
linearised by the delta method.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from fbeta._assess.predictions import (
    CountedItems,
    CountedPrediction,
    CountedSets,
    PositiveItems,
    classes_in_mean,
    count_each,
    count_in_engine,
    effective_count,
    labelled_row_weights,
    typical_size,
)
from fbeta._assess.unseen import Tail, UnseenWeights, unseen_share
from fbeta._core.arithmetic import ratio, sums
from fbeta._core.measures import Confusion, Objective, Proportion
from fbeta._core.messages import check_integer, check_number
from fbeta._core.sets import Keyed
from fbeta._core.types import Axis, Data, Floats, Ints, Metric
from fbeta._data import frames
from fbeta._data.arguments import Arguments
from fbeta._data.counts import SetCounts, set_scores_of
from fbeta._data.task import LabelledTask

# Each limit imagines one more item, this much of it unfavourable. Jeffreys' interval has 0.5 and
# covers too seldom at small counts; Clopper and Pearson's has 1 and covers too often.
_UNFAVOURABLE = 0.7
_ROUNDING = 1e-12
_FEWEST_UNUSUAL_SETS = 5
_NEARLY_NONE = 1e-6
# The delta method adds this to each of a set's four counts, so that an outcome that was not seen
# still has a say.
_IMAGINED_ITEMS = 0.5
_RELATIVE_STEP = 1e-4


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
    data: Data = None,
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
    spans: bool | None = None,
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
    data, beta, metric, zero_division, ignore_empty, average, axis, by, pos_label, ignore_index, \
missed_positives, classes, ignore_class, spans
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
    if data is not None:
        if frames.is_in_engine(data):
            table = frames.LazyTable(data, y_true, y_pred, "y_pred", arguments)
            return interval_of(count_in_engine(table), confidence)
        y_true, y_pred, arguments = frames.read_columns(data, y_true, y_pred, "y_pred", arguments)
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
        low, high = _limits_within_units(prediction, scores, confidence)
    else:
        low, high = _limits_across_units(prediction, confidence)
    low = max(lowest, min(low, estimate))
    high = min(highest, max(high, estimate))
    return Interval(estimate, low, high, confidence)


def _limits_within_units(
    prediction: CountedSets, scores: Floats, confidence: float
) -> tuple[float, float]:
    """Return the limits of the mean of the sets' `scores`."""
    counts, objective, units = prediction
    shares = counts.shares
    count, variance = _jackknife(scores, shares, units)
    if count <= 1 + _ROUNDING:
        return objective.limits
    # Where nearly all the sets have one score, its variance says nothing of the errors they lack.
    unusual_sets = np.count_nonzero(scores != np.median(scores))
    if not objective.has_finite_range and unusual_sets >= _FEWEST_UNUSUAL_SETS:
        mean = float(scores @ shares)
        margin = _student_quantile(count, confidence) * variance**0.5
        return mean - margin, mean + margin
    worst, best = extreme_scores(counts.confusion, objective)
    lowest = float(worst.min())
    width = float(best.max()) - lowest
    low, high = _limits_of_tosses(ratio(scores - lowest, width), shares, units, confidence)
    return lowest + width * low, lowest + width * high


def _limits_across_units(prediction: CountedItems, confidence: float) -> tuple[float, float]:
    """Return the limits of the mean score. The scarce labels of a long tail may have any score."""
    confusion = prediction.counts.confusion
    objective = prediction.objective
    if prediction.is_plain and isinstance(objective, Proportion):
        low, high = limits_of_counts(confusion, objective, confidence)
        return float(low[0]), float(high[0])

    def limits_of(counts: SetCounts) -> tuple[float, float]:
        if isinstance(objective, Proportion):
            return _limits_of_proportions(prediction, counts, objective, confidence)
        return _limits_by_influence(prediction, counts, confidence)

    tail = Tail.of(prediction)
    if not tail.is_long:
        return limits_of(prediction.counts)
    scarce_shares = tail.shares * tail.is_scarce
    limits = np.array(extreme_scores(confusion, objective)) @ scarce_shares
    other_shares = tail.shares - scarce_shares
    if other_shares.any():
        limits += other_shares.sum() * np.array(limits_of(SetCounts(confusion, other_shares)))
    return float(limits[0]), float(limits[1])


def extreme_scores(counts: Confusion, objective: Objective) -> tuple[Floats, Floats]:
    """Return the range of each set's score: if none is known, that from all wrong to all right."""
    if objective.has_finite_range:
        lowest, highest = objective.limits
        return np.full(len(counts.tp), lowest), np.full(len(counts.tp), highest)
    # No count is quite zero, since a user's function may divide by any of them.
    positives = np.maximum(counts.positives, _NEARLY_NONE)
    negatives = np.maximum(counts.negatives, _NEARLY_NONE)
    scores = [objective(counts)]
    for right in (_NEARLY_NONE, 1 - _NEARLY_NONE):
        wrong = 1 - right
        extreme = Confusion(right * positives, wrong * negatives, wrong * positives, negatives)
        scores.append(objective(extreme))
    return np.min(scores, axis=0), np.max(scores, axis=0)


def _student_quantile(terms: float, confidence: float) -> float:
    """Return the standard errors in a two-sided margin whose variance comes from so many terms."""
    freedom = min(max(terms - 1, 1), 1e9)
    return float(special.stdtrit(freedom, (1 + confidence) / 2))


def _widening(few: float, many: float, confidence: float) -> float:
    """Return how much a variance must grow for being estimated from `few` terms, not `many`."""
    growth = ratio(_student_quantile(few, confidence), _student_quantile(many, confidence))
    return max(1.0, float(growth) ** 2)


# A ratio of two gamma variables.


class _GammaSum(NamedTuple):
    """A sum of independent amounts, treated as a gamma variable with its first two moments."""

    total: Floats
    squares: Floats
    one: float  # The amount of an item that has not been seen.

    def shape_and_scale(self, unseen: float) -> tuple[Floats, Floats]:
        """Return the parameters of the sum with this share of a further item."""
        total = self.total + unseen * self.one
        scale = (self.squares + unseen * self.one**2) / total
        return total / scale, scale


def _lower_limit(part: _GammaSum, rest: _GammaSum, confidence: float) -> Floats:
    """Return the lower limit of ``part / (part + rest)``, for each set."""
    part_shape, part_scale = part.shape_and_scale(1 - _UNFAVOURABLE)
    rest_shape, rest_scale = rest.shape_and_scale(_UNFAVOURABLE)
    share = special.betaincinv(part_shape, rest_shape, (1 - confidence) / 2)
    low = share * part_scale / (share * part_scale + (1 - share) * rest_scale)
    return np.where(part.total > 0, low, 0)


def limits_of_counts(
    counts: Confusion, objective: Proportion, confidence: float
) -> tuple[Floats, Floats]:
    """Return the limits of each set's score, if its items are independent and of equal weight."""
    hit = objective.hit
    miss = objective.miss
    false_alarm = objective.false_alarm
    hits = _GammaSum(hit * counts.tp, hit**2 * counts.tp, hit)
    errors = _GammaSum(
        total=false_alarm * counts.fp + miss * counts.fn,
        squares=false_alarm**2 * counts.fp + miss**2 * counts.fn,
        one=max(false_alarm, miss),
    )
    return _lower_limit(hits, errors, confidence), 1 - _lower_limit(errors, hits, confidence)


# A mean over independent units.


def _limits_of_tosses(
    scores: Floats, shares: Floats, units: Ints, confidence: float
) -> tuple[float, float]:
    """Return the limits of a mean of scores in [0, 1], as of coin tosses with the same variance."""
    mean = float(scores @ shares)
    count, variance = _jackknife(scores, shares, units)
    tosses = count
    if variance > _ROUNDING**2:
        tosses = max(count, mean * (1 - mean) / variance / _widening(count, np.inf, confidence))
    deviations = sums(units, shares * (scores - mean))
    heavy_toss = max(1.0, tosses * unseen_share(sums(units, shares), deviations))

    def lower_limit(successes: Floats, failures: Floats) -> float:
        part = _GammaSum(successes, successes, 1)
        rest = _GammaSum(failures, failures, heavy_toss)
        return float(_lower_limit(part, rest, confidence)[0])

    heads = np.array([mean * tosses])
    tails = np.array([max(0, 1 - mean) * tosses])
    return lower_limit(heads, tails), 1 - lower_limit(tails, heads)


def _jackknife(scores: Floats, shares: Floats, units: Ints) -> tuple[float, float]:
    """Return the effective number of units, and the variance of the mean."""
    sizes = sums(units, shares)
    count = effective_count(sizes)
    deviations = sums(units, shares * (scores - scores @ shares))
    changes = ratio(deviations, 1 - sizes)
    return count, float(changes @ changes) * (count - 1) / count


# Proportions, over sets that span units.


def _limits_of_proportions(
    prediction: CountedItems, counts: SetCounts, objective: Proportion, confidence: float
) -> tuple[float, float]:
    """Add each set's own margins in quadrature, and allow for the bias of the mean."""
    confusion = counts.confusion
    if objective.is_undefined(confusion).all():
        return 0.0, 1.0
    effect = _design_effect(prediction, counts, objective, confidence)
    low, high = _limits_of_weighted_sets(prediction, objective, effect, confidence)
    scores = objective(confusion)
    shares = counts.shares
    mean = float(scores @ shares)
    below = float(np.linalg.norm(shares * (low - scores)))
    above = float(np.linalg.norm(shares * (high - scores)))
    bias = jackknife_bias(prediction.items, counts, objective)
    return mean - below - max(bias, 0), mean + above - min(bias, 0)


def _limits_of_weighted_sets(
    prediction: CountedItems, objective: Proportion, design_effect: float, confidence: float
) -> tuple[Floats, Floats]:
    """Return `limits_of_counts` for weighted items that vary `design_effect` times as much."""
    items = prediction.items
    counts = prediction.counts.confusion
    unseen = UnseenWeights.of(prediction)
    hit = objective.hit
    miss = objective.miss
    sets = len(counts.tp)
    hit_squares = design_effect * sums(items.sets, items.hits(objective) ** 2, sets)
    error_squares = design_effect * sums(items.sets, items.errors(objective) ** 2, sets)
    hits = _GammaSum(hit * counts.tp, hit_squares, design_effect * hit * unseen.tp)
    errors = _GammaSum(
        total=objective.false_alarm * counts.fp + miss * counts.fn,
        squares=error_squares + miss**2 * items.missed,
        one=design_effect * max(objective.false_alarm * unseen.fp, miss * unseen.fn),
    )
    # A heavy imagined error would raise the upper limit too, by blurring the errors that are known.
    light_error = design_effect * max(objective.false_alarm, miss) * min(unseen.fp, unseen.fn)
    high = 1 - _lower_limit(errors._replace(one=light_error), hits, confidence)
    return _lower_limit(hits, errors, confidence), high


def _design_effect(
    prediction: CountedItems, counts: SetCounts, objective: Proportion, confidence: float
) -> float:
    """Return the score's jackknife variance over units, as a multiple of that over single items."""
    items = prediction.items
    hits = items.hits(objective)
    errors = items.errors(objective)
    sizes = hits + errors
    if not sizes.any():
        return 1.0
    by_item = _fall_without(items.sets, hits, errors, counts, objective)
    if items.are_alone:
        by_unit = sums(items.units, by_item)
    else:
        # A part is the items that one unit has in one set.
        set_count = len(counts.confusion.tp)
        parts, part = np.unique(items.units * set_count + items.sets, return_inverse=True)
        part_units, part_sets = np.divmod(parts, set_count)
        by_part = _fall_without(part_sets, sums(part, hits), sums(part, errors), counts, objective)
        by_unit = sums(part_units, by_part)
    if prediction.task.average == "weighted":
        by_unit += support_effect(items, counts, objective(counts.confusion), len(by_unit))

    unit_count = effective_count(sums(items.units, sizes))
    item_count = effective_count(sizes)
    if np.abs(by_item).max() > _ROUNDING:
        effect = float(by_unit @ by_unit) / float(by_item @ by_item)
        effect *= (1 - 1 / max(2, unit_count)) / (1 - 1 / max(2, item_count))
    else:  # All right or all wrong: nothing shows that a unit's items are not copies of each other.
        effect = item_count / unit_count
    return max(1.0, effect) * _widening(unit_count, item_count, confidence)


def jackknife_bias(items: PositiveItems, counts: SetCounts, objective: Proportion) -> float:
    """Estimate the bias of the mean. A rare label's score has one, which does not average out."""
    scores = objective(counts.confusion)
    if len(scores) == 1:
        return 0.0
    hits = items.hits(objective)
    errors = items.errors(objective)
    bias = -float(_fall_without(items.sets, hits, errors, counts, objective).sum())
    seen_shares = counts.shares * ~objective.is_undefined(counts.confusion)
    if seen_shares.any():  # The score of an empty set is a convention, and no estimate.
        bias += float(scores @ counts.shares - np.average(scores, weights=seen_shares))
    return bias


def _fall_without(
    sets: Ints, hits: Floats, errors: Floats, counts: SetCounts, objective: Proportion
) -> Floats:
    """Return how far the mean score falls without each of these parts of a set."""
    scores = objective(counts.confusion)[sets]
    totals = objective.denominator(counts.confusion)[sets]
    rest = totals - hits - errors
    rest[rest < 1e-6 * totals] = 0  # The part is the whole set, but for rounding.
    return counts.shares[sets] * ratio(hits - scores * (hits + errors), rest)


def support_effect(items: PositiveItems, counts: SetCounts, scores: Floats, units: int) -> Floats:
    """Return each unit's influence on a "weighted" mean of `scores`, through the sets' weights."""
    centred = ratio(scores - scores @ counts.shares, counts.confusion.positives.sum())
    return sums(items.units, items.weights * items.is_true * centred[items.sets], units)


# Any other measure, over sets that span units: the delta method.


class Influence(NamedTuple):
    """A mean score, linearised in the weights of the units."""

    of_units: Floats  # They sum to zero.
    unit_shares: Floats
    further_variance: float  # From the missed positives, and from the imagined items.
    smoothed_score: float  # With the imagined items.
    bias: float


def _limits_by_influence(
    prediction: CountedItems, counts: SetCounts, confidence: float
) -> tuple[float, float]:
    """Return limits a Student's t margin beyond the raw, the smoothed and the debiased score."""
    found = influence(prediction, counts)
    units = effective_count(found.unit_shares)
    if units < 2:
        return prediction.objective.limits
    variance = found.of_units @ found.of_units * units / (units - 1) + found.further_variance
    margin = _student_quantile(units, confidence) * float(np.sqrt(variance))
    estimate = counts.mean_score(prediction.objective)
    centres = estimate, found.smoothed_score, estimate - found.bias
    return min(centres) - margin, max(centres) + margin


def influence(prediction: CountedItems, counts: SetCounts) -> Influence:
    """Linearise the mean score of a prediction, whose sets have the weights in `counts`."""
    task = prediction.task
    items = prediction.items
    confusion = counts.confusion
    weights = labelled_row_weights(task)
    unseen = np.array(UnseenWeights.of(prediction))[:, None]
    table = np.array([confusion.tp, confusion.fp, confusion.fn, confusion.tn])
    smoothed = table + _IMAGINED_ITEMS * unseen
    slopes = _gradient(task.objective, smoothed) * counts.shares
    by_tp, by_fp, by_fn, by_tn = slopes

    # Every item is first taken for a true negative, and the few others are then put right.
    units = np.arange(len(weights)) if task.truth.groups is None else task.truth.groups
    of_units = sums(units, weights * _sum_over_each_row(task, by_tn))
    if_true = np.where(items.is_predicted, by_tp[items.sets], by_fn[items.sets])
    own = np.where(items.is_true, if_true, by_fp[items.sets])
    of_units += sums(items.units, items.weights * (own - by_tn[items.sets]), len(of_units))
    if task.average == "weighted":
        of_units += support_effect(items, counts, task.objective(confusion), len(of_units))

    from_the_mean = slopes - np.average(slopes, axis=0, weights=smoothed)
    imagined = _IMAGINED_ITEMS * np.sum((unseen * from_the_mean) ** 2)
    sizes = sums(units, weights)
    return Influence(
        of_units=of_units - ratio(of_units.sum(), len(of_units)),
        unit_shares=ratio(sizes, sizes.sum()),
        further_variance=float(imagined + items.missed @ by_fn**2),
        smoothed_score=float(_score_table(task.objective, smoothed) @ counts.shares),
        bias=_bias_of_table(task.objective, table, counts.shares, typical_size(weights) or 1.0),
    )


def _score_table(objective: Objective, table: Floats) -> Floats:
    tp, fp, fn, tn = table
    return objective(Confusion(tp, fp, fn, fp + tn))


def _gradient(objective: Objective, table: Floats) -> Floats:
    """Return the slope of each set's score in each of the four counts, by central differences."""
    slopes = np.empty(table.shape)
    for outcome in range(len(table)):
        step = np.zeros(table.shape)
        step[outcome] = _RELATIVE_STEP * table[outcome]
        rise = _score_table(objective, table + step) - _score_table(objective, table - step)
        slopes[outcome] = rise / (2 * step[outcome])
    return slopes


def _bias_of_table(objective: Objective, table: Floats, shares: Floats, one_item: float) -> float:
    """Return `jackknife_bias` for any measure.

    The counts without each item are scaled back up to the set's size, as a total cost needs.
    """
    if len(shares) == 1:
        return 0.0
    scores = _score_table(objective, table)
    sizes = table.sum(axis=0)
    biases = np.zeros(len(shares))
    for outcome in range(len(table)):
        without = table.copy()
        without[outcome] = np.maximum(table[outcome] - one_item, 0)
        without *= ratio(sizes, without.sum(axis=0))
        biases += table[outcome] / one_item * (_score_table(objective, without) - scores)
    tp, fp, fn, _ = table
    seen_shares = shares * (tp + fp + fn > 0)
    if not seen_shares.any():
        return 0.0
    return float((biases + scores) @ shares - np.average(scores, weights=seen_shares))


def _sum_over_each_row(task: LabelledTask, per_set: Floats) -> Floats | float:
    """Sum, over each row's items, a value that each item has from its set."""
    sets = task.sets
    if task.average == "micro":
        per_set = per_set * classes_in_mean(task)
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
