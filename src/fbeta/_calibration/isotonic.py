"""Isotonic regression, drawn towards Platt's line where its blocks are small."""

import numpy as np

from fbeta._base.arithmetic import sums
from fbeta._base.forks import postponing_forks
from fbeta._base.types import Bools, Floats, Ints
from fbeta._calibration.curves import Link
from fbeta._calibration.odds import logit, sigmoid
from fbeta._calibration.sample import Sample

# Each block gets this many further items, labelled by Platt's line, so none is 0 or 1.
_PRIOR_ITEMS = 10
_SUREST = 1e-12
_ROUNDING = 1e-12
# The share of Platt's slope that a level stretch keeps, so that it ties no scores.
_LEVEL = 0.01
# A jump in the rate shows at four standard errors.
_SHOWS = 4**2


def fit_isotonic(sample: Sample, platt: Link) -> Link:
    """A curve through the centres of the blocks: unlike their steps, it keeps scores apart."""
    scores, entry = np.unique(sample.scores, return_inverse=True)
    weights = sums(entry, sample.weights)
    positives = sums(entry, sample.positives)
    starts = _block_starts(positives / weights, weights)
    starts = _with_pure_ends_split(starts, weights, positives)
    size = np.add.reduceat(weights, starts)
    moment = np.add.reduceat(weights * scores, starts)
    found = np.add.reduceat(positives, starts)
    expected = np.add.reduceat(weights * sigmoid(platt(scores)), starts)
    rates = (found + _PRIOR_ITEMS * expected / size) / (size + _PRIOR_ITEMS)
    rates = np.clip(rates, _SUREST, 1 - _SUREST)

    starts = _block_starts(rates, size)  # The prior can put neighbours out of order.
    found = np.add.reduceat(rates * size, starts)
    moment = np.add.reduceat(moment, starts)
    size = np.add.reduceat(size, starts)
    knots, log_odds = _knots(scores, weights, size, moment / size, found / size)
    # Where the outermost item is of the wrong class, the rate levels off rather than go on.
    span = scores[-1] - scores[0]
    rise = _LEVEL * platt.slope * span
    if positives[0] > 0:
        knots = np.r_[knots[0] - span, knots]
        log_odds = np.r_[log_odds[0] - rise, log_odds]
    if positives[-1] < weights[-1]:
        knots = np.r_[knots, knots[-1] + span]
        log_odds = np.r_[log_odds, log_odds[-1] + rise]
    rising = _above_all_before(knots) & _above_all_before(log_odds)  # Rounding can tie them.
    return Link(tuple(knots[rising].tolist()), tuple(log_odds[rising].tolist()), platt.slope)


def _knots(
    scores: Floats, weights: Floats, size: Floats, centres: Floats, rates: Floats
) -> tuple[Floats, Floats]:
    """The blocks' centres and log-odds, and shoulders beside a jump too sharp to be a slope."""
    log_odds = logit(rates)
    middle = (rates[1:] + rates[:-1]) / 2
    jump = np.diff(rates)
    reach = _SHOWS * middle * (1 - middle) / jump**2  # The items that it takes to show the jump.
    knots = [centres]
    heights = [log_odds]
    # A shoulder lies `reach` items from the boundary, on either side whose block has the room.
    for side, block in ((-1, slice(None, -1)), (1, slice(1, None))):
        sharp = size[block] > 4 * reach
        at = np.searchsorted(np.cumsum(weights), (np.cumsum(size)[:-1] + side * reach)[sharp])
        knots.append(scores[at])
        heights.append((log_odds[block] - side * _LEVEL * np.diff(log_odds))[sharp])
    order = np.argsort(np.concatenate(knots), kind="stable")
    return np.concatenate(knots)[order], np.concatenate(heights)[order]


def _block_starts(rates: Floats, weights: Floats) -> Ints:
    # Slow to import, and not needed to predict.
    with postponing_forks():
        from scipy.optimize import isotonic_regression

    fitted = isotonic_regression(rates, weights=weights).x
    return np.flatnonzero(np.append(True, fitted[1:] > fitted[:-1] * (1 + _ROUNDING)))


def _with_pure_ends_split(starts: Ints, weights: Floats, positives: Floats) -> Ints:
    """Give the inner edge of a one-class end block a knot, or the curve would rise too early."""
    before = np.cumsum(weights) - weights
    first_positive = before[positives > 0].min(initial=before[-1] + weights[-1])
    last_negative = (before + weights)[positives < weights].max(initial=0)
    edges = np.array([first_positive - _PRIOR_ITEMS, last_negative + _PRIOR_ITEMS])
    edges = np.searchsorted(before, edges - _ROUNDING * before[-1])
    return np.union1d(starts, edges[edges < len(weights)])


def _above_all_before(values: Floats) -> Bools:
    return np.append(True, values[1:] > np.maximum.accumulate(values)[:-1])
