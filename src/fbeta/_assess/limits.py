"""Confidence limits of a score. docs/uncertainty.md derives them."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from fbeta._assess.outcomes import FP, Items, costs, set_shares
from fbeta._calibration.sample import sums
from fbeta._core.measure import Measure, ratio
from fbeta._core.types import Floats, Ints
from fbeta._scoring.counts import Counts

# Each limit imagines one more item, this much of it unfavourable. Jeffreys' interval has 0.5 and
# covers too seldom at small counts; Clopper and Pearson's has 1 and covers too often.
_UNFAVOURABLE = 0.7
_ROUNDING = 1e-12


@dataclass(frozen=True)
class _Total:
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


def limits_of_counts(counts: Counts, measure: Measure, confidence: float) -> tuple[Floats, Floats]:
    """Limits for each set, if its items are independent and of equal weight."""
    hit, _, miss = costs(measure)
    hits = _Total(hit * counts.tp, hit**2 * counts.tp, hit)
    errors = _Total(counts.fp + miss * counts.fn, counts.fp + miss**2 * counts.fn, max(1, miss))
    return _ratio_limits(hits, errors, confidence)


def limits_of_mean(
    scores: Floats, shares: Floats, units: Ints, confidence: float
) -> tuple[float, float]:
    """Limits for a mean over sets that lie in independent units: as for so many coin tosses."""
    mean, sizes = float(scores @ shares), sums(units, shares)
    count = effective_count(sizes)
    if count <= 1 + _ROUNDING:
        return 0.0, 1.0
    jackknife = ratio(sums(units, shares * (scores - mean)), 1 - sizes)
    variance = float(jackknife @ jackknife) * (count - 1) / count
    tosses = count
    if variance > _ROUNDING**2:
        tosses = max(count, mean * (1 - mean) / variance / _widening(count, np.inf, confidence))
    heads, tails = np.array([mean * tosses]), np.array([max(0, 1 - mean) * tosses])
    low, high = _ratio_limits(_Total(heads, heads, 1), _Total(tails, tails, 1), confidence)
    return float(low[0]), float(high[0])


def limits_of_items(
    items: Items,
    counts: Counts,
    row_weights: Floats | None,
    measure: Measure,
    confidence: float,
    *,
    by_support: bool,
) -> tuple[float, float]:
    """Limits for a mean over sets that span units: each set's own, added in quadrature."""
    if not np.any([counts.tp, counts.fp, counts.fn]):
        return 0.0, 1.0
    (hit, _, miss), count = costs(measure), len(counts.tp)
    scores, shares = measure.of_counts(counts.tp, counts.fp, counts.fn), set_shares(counts)
    hits, errors = items.hits_and_errors(measure)
    effect = _design_effect(items, counts, measure, confidence, by_support)
    any_row = 1.0 if row_weights is None else _typical(row_weights) or 1.0
    positive = _typical(items.weights[items.kinds != FP]) or any_row
    low, high = _ratio_limits(
        _Total(hit * counts.tp, effect * sums(items.sets, hits**2, count), effect * hit * positive),
        _Total(
            counts.fp + miss * counts.fn,
            effect * sums(items.sets, errors**2, count) + miss**2 * items.missed,
            effect * max(any_row, miss * positive),
        ),
        confidence,
    )
    mean = float(scores @ shares)
    below, above = (float(np.linalg.norm(shares * (end - scores))) for end in (low, high))
    bias = 0.0
    if count > 1:  # A rare label's score is biased, and bias does not average out as noise does.
        bias = -float(_left_out(items.sets, hits, errors, counts, measure).sum())
        if shares @ (seen := counts.tp + counts.fp + counts.fn > 0):
            bias += mean - float(np.average(scores[seen], weights=shares[seen]))
    return mean - below - max(bias, 0), mean + above - min(bias, 0)


def _left_out(sets: Ints, hits: Floats, errors: Floats, counts: Counts, measure: Measure) -> Floats:
    """How far the mean score falls without each of these parts of a set."""
    scores = measure.of_counts(counts.tp, counts.fp, counts.fn)[sets]
    totals = (costs(measure) @ np.array([counts.tp, counts.fp, counts.fn]))[sets]
    rest = totals - hits - errors
    rest[rest < 1e-6 * totals] = 0  # The whole set, but for rounding.
    return set_shares(counts)[sets] * ratio(hits - scores * (hits + errors), rest)


def _design_effect(
    items: Items, counts: Counts, measure: Measure, confidence: float, by_support: bool
) -> float:
    """The score's jackknife variance over units, as a multiple of that over single items."""
    hits, errors = items.hits_and_errors(measure)
    sizes, count = hits + errors, len(counts.tp)
    if not sizes.any():
        return 1.0

    cells, cell = np.unique(items.units * count + items.sets, return_inverse=True)
    cell_units, cell_sets = np.divmod(cells, count)
    by_cell = _left_out(cell_sets, sums(cell, hits), sums(cell, errors), counts, measure)
    by_unit = sums(cell_units, by_cell)
    if by_support:
        scores = measure.of_counts(counts.tp, counts.fp, counts.fn)
        by_unit += support_effect(items, counts, scores, len(by_unit))
    by_item = _left_out(items.sets, hits, errors, counts, measure)

    unit_count, item_count = effective_count(sums(items.units, sizes)), effective_count(sizes)
    if np.abs(by_item).max() > _ROUNDING:
        effect = float(by_unit @ by_unit) / float(by_item @ by_item)
        effect *= (1 - 1 / max(2, unit_count)) / (1 - 1 / max(2, item_count))
    else:  # All right or all wrong: nothing shows that a unit's items are not copies of each other.
        effect = item_count / unit_count
    return max(1.0, effect) * _widening(unit_count, item_count, confidence)


def support_effect(items: Items, counts: Counts, scores: Floats, units: int) -> Floats:
    """Each unit's pull on a "weighted" mean of `scores`, through the weights of the sets."""
    centred = ratio(scores - scores @ set_shares(counts), np.sum(counts.tp + counts.fn))
    return sums(items.units, items.weights * (items.kinds != FP) * centred[items.sets], units)


def effective_count(sizes: Floats) -> float:
    """How many parts of equal size would vary as these do (Kish)."""
    return float(ratio(sizes.sum(), _typical(sizes)))


def _typical(sizes: Floats) -> float:
    """The size of the part in which a random piece of the total lies."""
    return float(ratio(sizes @ sizes, sizes.sum()))


def _widening(few: float, many: float, confidence: float) -> float:
    """By how much a variance must grow for having been estimated from `few` terms, not `many`."""
    freedom = np.clip(np.array([few, many]) - 1, 1, 1e9)
    quantiles = special.stdtrit(freedom, (1 + confidence) / 2)
    return max(1.0, float(ratio(quantiles[0], quantiles[1])) ** 2)
