"""Confidence limits of a score. docs/uncertainty.md derives them."""

from typing import NamedTuple

import numpy as np
from scipy import special

from fbeta._base.arithmetic import ratio, sums
from fbeta._base.messages import warn
from fbeta._base.types import Floats, Ints
from fbeta._input.task import LabelledTask
from fbeta._objectives.objective import Confusion, Objective
from fbeta._objectives.proportion import Proportion
from fbeta._scoring.counts import SetCounts
from fbeta._uncertainty.units import PositiveItems, row_weights

# Each limit imagines one more item, this much of it unfavourable. Jeffreys' interval has 0.5 and
# covers too seldom at small counts; Clopper and Pearson's has 1 and covers too often.
_UNFAVOURABLE = 0.7
_ROUNDING = 1e-12
_FEWEST_UNUSUAL_SETS = 5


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

    def quantile(level: float, unseen_errors: float) -> Floats:
        hit_shape, hit_scale = hits.gamma(1 - unseen_errors)
        error_shape, error_scale = errors.gamma(unseen_errors)
        share = special.betaincinv(hit_shape, error_shape, level)
        return np.asarray(share * hit_scale / (share * hit_scale + (1 - share) * error_scale))

    low = quantile((1 - confidence) / 2, _UNFAVOURABLE)
    high = quantile((1 + confidence) / 2, 1 - _UNFAVOURABLE)
    return np.where(hits.total > 0, low, 0), np.where(errors.total > 0, high, 1)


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
    low, high = _ratio_limits(_Total(heads, heads, 1), _Total(tails, tails, 1), confidence)
    return float(low[0]), float(high[0])


def limits_of_any_mean(
    scores: Floats, shares: Floats, units: Ints, objective: Objective, confidence: float
) -> tuple[float, float]:
    """As `limits_of_mean`, for scores in any range. Without limits to it, they are Student's."""
    lowest, highest = objective.limits
    width = highest - lowest
    if width < np.inf:
        low, high = limits_of_mean((scores - lowest) / width, shares, units, confidence)
        return lowest + width * low, lowest + width * high
    count, variance = _jackknife(scores, shares, units)
    if count <= 1 + _ROUNDING:
        return lowest, highest
    if np.count_nonzero(scores != np.median(scores)) < _FEWEST_UNUSUAL_SETS:
        warn(
            "nearly all the sets have one score, and this measure has no known range, so the "
            "interval may be too narrow: it cannot allow for errors that these rows lack"
        )
    margin = student_quantile(count, confidence) * variance**0.5
    mean = float(scores @ shares)
    return mean - margin, mean + margin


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
    any_row = typical_size(row_weights(task)) or 1.0
    low, high = _limits_of_sets(items, confusion, objective, effect, any_row, confidence)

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
    any_row: float,
    confidence: float,
) -> tuple[Floats, Floats]:
    """As `limits_of_counts`, for weighted items that vary `design_effect` times as much."""
    hit = objective.hit
    miss = objective.miss
    sets = len(counts.tp)
    a_positive = typical_size(items.weights[items.is_true]) or any_row
    hit_squares = design_effect * sums(items.sets, items.hits(objective) ** 2, sets)
    error_squares = design_effect * sums(items.sets, items.errors(objective) ** 2, sets)
    hits = _Total(hit * counts.tp, hit_squares, design_effect * hit * a_positive)
    errors = _Total(
        total=objective.false_alarm * counts.fp + miss * counts.fn,
        squares=error_squares + miss**2 * items.missed,
        one=design_effect * max(objective.false_alarm * any_row, miss * a_positive),
    )
    return _ratio_limits(hits, errors, confidence)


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


def effective_count(sizes: Floats) -> float:
    """How many parts of equal size would vary as these do (Kish)."""
    return float(ratio(sizes.sum(), typical_size(sizes)))


def typical_size(sizes: Floats) -> float:
    """The size of the part in which a random piece of the total lies."""
    return float(ratio(sizes @ sizes, sizes.sum()))


def student_quantile(terms: float, confidence: float) -> float:
    """The standard errors in a two-sided margin, if the variance comes from so many terms."""
    freedom = min(max(terms - 1, 1), 1e9)
    return float(special.stdtrit(freedom, (1 + confidence) / 2))


def _widening(few: float, many: float, confidence: float) -> float:
    """By how much a variance must grow for having been estimated from `few` terms, not `many`."""
    growth = ratio(student_quantile(few, confidence), student_quantile(many, confidence))
    return max(1.0, float(growth) ** 2)
