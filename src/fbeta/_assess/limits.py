"""Confidence limits of a score. docs/uncertainty.md derives them."""

from typing import NamedTuple

import numpy as np
from scipy import special

from fbeta._assess.units import PositiveItems, effective_count
from fbeta._assess.unseen import UnseenWeights, unseen_share
from fbeta._core.arithmetic import ratio, sums
from fbeta._core.measures import Confusion, Objective, Proportion
from fbeta._core.types import Floats, Ints
from fbeta._data.counts import SetCounts
from fbeta._data.task import LabelledTask

# Each limit imagines one more item, this much of it unfavourable. Jeffreys' interval has 0.5 and
# covers too seldom at small counts; Clopper and Pearson's has 1 and covers too often.
_UNFAVOURABLE = 0.7
_ROUNDING = 1e-12
_FEWEST_UNUSUAL_SETS = 5
_NEARLY_NONE = 1e-6


class _Total(NamedTuple):
    """A sum of independent amounts, treated as a gamma variable with its first two moments."""

    total: Floats
    squares: Floats
    one: float  # The amount of an item that has not been seen.

    def gamma(self, unseen: float) -> tuple[Floats, Floats]:
        """The shape and the scale, with that share of a further item."""
        total = self.total + unseen * self.one
        scale = (self.squares + unseen * self.one**2) / total
        return total / scale, scale


def _ratio_limits(hits: _Total, errors: _Total, confidence: float) -> tuple[Floats, Floats]:
    """Limits of ``hits / (hits + errors)``, for each set."""
    return _lower_limit(hits, errors, confidence), 1 - _lower_limit(errors, hits, confidence)


def _lower_limit(part: _Total, rest: _Total, confidence: float) -> Floats:
    """The lower limit of ``part / (part + rest)``, for each set."""
    part_shape, part_scale = part.gamma(1 - _UNFAVOURABLE)
    rest_shape, rest_scale = rest.gamma(_UNFAVOURABLE)
    share = special.betaincinv(part_shape, rest_shape, (1 - confidence) / 2)
    low = share * part_scale / (share * part_scale + (1 - share) * rest_scale)
    return np.where(part.total > 0, low, 0)


def limits_of_counts(
    counts: Confusion, objective: Proportion, confidence: float
) -> tuple[Floats, Floats]:
    """Limits for each set, if its items are independent and of equal weight."""
    hit = objective.hit
    miss = objective.miss
    hits = _Total(hit * counts.tp, hit**2 * counts.tp, hit)
    false_alarm = objective.false_alarm
    errors = _Total(
        total=false_alarm * counts.fp + miss * counts.fn,
        squares=false_alarm**2 * counts.fp + miss**2 * counts.fn,
        one=max(false_alarm, miss),
    )
    return _ratio_limits(hits, errors, confidence)


def limits_of_mean(
    scores: Floats, shares: Floats, units: Ints, confidence: float
) -> tuple[float, float]:
    """Limits for a mean over sets that lie in independent units: as for so many coin tosses."""
    mean = float(scores @ shares)
    count, variance = _jackknife(scores, shares, units)
    if count <= 1 + _ROUNDING:
        return 0.0, 1.0
    tosses = count
    if variance > _ROUNDING**2:
        tosses = max(count, mean * (1 - mean) / variance / _widening(count, np.inf, confidence))
    heads = np.array([mean * tosses])
    tails = np.array([max(0, 1 - mean) * tosses])
    deviations = sums(units, shares * (scores - mean))
    one = max(1.0, tosses * unseen_share(sums(units, shares), deviations))
    low = _lower_limit(_Total(heads, heads, 1), _Total(tails, tails, one), confidence)
    high = 1 - _lower_limit(_Total(tails, tails, 1), _Total(heads, heads, one), confidence)
    return float(low[0]), float(high[0])


def limits_of_any_mean(
    scores: Floats, counts: SetCounts, units: Ints, objective: Objective, confidence: float
) -> tuple[float, float]:
    """As `limits_of_mean`, for scores in any range. Without limits to it, they are Student's."""
    shares = counts.shares
    count, variance = _jackknife(scores, shares, units)
    if count <= 1 + _ROUNDING:
        return objective.limits
    # Where nearly all the sets have one score, its variance says nothing of the errors they lack.
    unusual_sets = np.count_nonzero(scores != np.median(scores))
    if not objective.has_finite_range and unusual_sets >= _FEWEST_UNUSUAL_SETS:
        mean = float(scores @ shares)
        margin = student_quantile(count, confidence) * variance**0.5
        return mean - margin, mean + margin
    worst, best = extreme_scores(counts.confusion, objective)
    lowest = float(worst.min())
    width = float(best.max()) - lowest
    low, high = limits_of_mean(ratio(scores - lowest, width), shares, units, confidence)
    return lowest + width * low, lowest + width * high


def extreme_scores(counts: Confusion, objective: Objective) -> tuple[Floats, Floats]:
    """The range of each set's score. If none is known, that from all wrong to all right."""
    if objective.has_finite_range:
        lowest, highest = objective.limits
        return np.full(len(counts.tp), lowest), np.full(len(counts.tp), highest)
    # No count is quite zero, since a user's function may divide by any of them.
    positives = np.maximum(counts.positives, _NEARLY_NONE)
    negatives = np.maximum(counts.negatives, _NEARLY_NONE)
    scores = [objective(counts)]
    for right in (_NEARLY_NONE, 1 - _NEARLY_NONE):
        wrong = 1 - right
        scores.append(
            objective(Confusion(right * positives, wrong * negatives, wrong * positives, negatives))
        )
    return np.min(scores, axis=0), np.max(scores, axis=0)


def _jackknife(scores: Floats, shares: Floats, units: Ints) -> tuple[float, float]:
    """The effective number of units, and the variance of the mean."""
    sizes = sums(units, shares)
    count = effective_count(sizes)
    changes = ratio(sums(units, shares * (scores - scores @ shares)), 1 - sizes)
    return count, float(changes @ changes) * (count - 1) / count


def limits_of_items(
    task: LabelledTask,
    items: PositiveItems,
    counts: SetCounts,
    objective: Proportion,
    confidence: float,
) -> tuple[float, float]:
    """Limits for a mean over sets that span units: each set's own, added in quadrature."""
    confusion = counts.confusion
    is_seen = ~objective.is_undefined(confusion)
    if not is_seen.any():
        return 0.0, 1.0
    effect = _design_effect(items, counts, objective, confidence, task.average == "weighted")
    unseen = UnseenWeights.of(task, items)
    low, high = _limits_of_sets(items, confusion, objective, effect, unseen, confidence)

    scores = objective(confusion)
    shares = counts.shares
    mean = float(scores @ shares)
    below = float(np.linalg.norm(shares * (low - scores)))
    above = float(np.linalg.norm(shares * (high - scores)))
    bias = bias_of_mean(items, counts, objective)
    return mean - below - max(bias, 0), mean + above - min(bias, 0)


def bias_of_mean(items: PositiveItems, counts: SetCounts, objective: Proportion) -> float:
    """The jackknife's estimate. A rare label's score is biased, and bias does not average out."""
    scores = objective(counts.confusion)
    if len(scores) == 1:
        return 0.0
    parts = items.sets, items.hits(objective), items.errors(objective)
    bias = -float(_fall_without(*parts, counts, objective).sum())
    seen_shares = counts.shares * ~objective.is_undefined(counts.confusion)
    if seen_shares.any():  # The score of an empty set is a convention, and no estimate.
        bias += float(scores @ counts.shares - np.average(scores, weights=seen_shares))
    return bias


def _limits_of_sets(
    items: PositiveItems,
    counts: Confusion,
    objective: Proportion,
    design_effect: float,
    unseen: UnseenWeights,
    confidence: float,
) -> tuple[Floats, Floats]:
    """As `limits_of_counts`, for weighted items that vary `design_effect` times as much."""
    hit = objective.hit
    miss = objective.miss
    sets = len(counts.tp)
    hit_squares = design_effect * sums(items.sets, items.hits(objective) ** 2, sets)
    error_squares = design_effect * sums(items.sets, items.errors(objective) ** 2, sets)
    hits = _Total(hit * counts.tp, hit_squares, design_effect * hit * unseen.tp)
    errors = _Total(
        total=objective.false_alarm * counts.fp + miss * counts.fn,
        squares=error_squares + miss**2 * items.missed,
        one=design_effect * max(objective.false_alarm * unseen.fp, miss * unseen.fn),
    )
    # A heavy imagined error would raise the upper limit too, by blurring the errors that are known.
    light_error = design_effect * max(objective.false_alarm, miss) * min(unseen.fp, unseen.fn)
    high = 1 - _lower_limit(errors._replace(one=light_error), hits, confidence)
    return _lower_limit(hits, errors, confidence), high


def _fall_without(
    sets: Ints, hits: Floats, errors: Floats, counts: SetCounts, objective: Proportion
) -> Floats:
    """How far the mean score falls without each of these parts of a set."""
    scores = objective(counts.confusion)[sets]
    totals = objective.denominator(counts.confusion)[sets]
    rest = totals - hits - errors
    rest[rest < 1e-6 * totals] = 0  # The whole set, but for rounding.
    return counts.shares[sets] * ratio(hits - scores * (hits + errors), rest)


def _design_effect(
    items: PositiveItems,
    counts: SetCounts,
    objective: Proportion,
    confidence: float,
    by_support: bool,
) -> float:
    """The score's jackknife variance over units, as a multiple of that over single items."""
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
    if by_support:
        by_unit += support_effect(items, counts, objective(counts.confusion), len(by_unit))

    unit_count = effective_count(sums(items.units, sizes))
    item_count = effective_count(sizes)
    if np.abs(by_item).max() > _ROUNDING:
        effect = float(by_unit @ by_unit) / float(by_item @ by_item)
        effect *= (1 - 1 / max(2, unit_count)) / (1 - 1 / max(2, item_count))
    else:  # All right or all wrong: nothing shows that a unit's items are not copies of each other.
        effect = item_count / unit_count
    return max(1.0, effect) * _widening(unit_count, item_count, confidence)


def support_effect(items: PositiveItems, counts: SetCounts, scores: Floats, units: int) -> Floats:
    """Each unit's pull on a "weighted" mean of `scores`, through the weights of the sets."""
    centred = ratio(scores - scores @ counts.shares, counts.confusion.positives.sum())
    return sums(items.units, items.weights * items.is_true * centred[items.sets], units)


def student_quantile(terms: float, confidence: float) -> float:
    """The standard errors in a two-sided margin, if the variance comes from so many terms."""
    freedom = min(max(terms - 1, 1), 1e9)
    return float(special.stdtrit(freedom, (1 + confidence) / 2))


def _widening(few: float, many: float, confidence: float) -> float:
    """By how much a variance must grow for having been estimated from `few` terms, not `many`."""
    growth = ratio(student_quantile(few, confidence), student_quantile(many, confidence))
    return max(1.0, float(growth) ** 2)
