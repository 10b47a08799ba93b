"""Platt scaling: a straight line from score to log-odds, for many columns at once."""

from dataclasses import replace

import numpy as np

from fbeta._calibrate.kernels import sum_derivatives
from fbeta._calibrate.links import Links
from fbeta._calibrate.odds import logit, sigmoid
from fbeta._calibrate.sample import Sample
from fbeta._core.types import Floats

# A calibration never reorders scores, so a slope that wants to be negative stops here.
FLATTEST = 1e-6
_RIDGE = 1e-6
_SUREST = 1 - 1e-15
_MOST_STEPS = 100
_CONVERGED = 1e-12


def fit_platt(sample: Sample) -> Links:
    """The best line through each column."""
    each = sample.for_each_entry
    total = sample.totals(sample.weights)
    positives = sample.totals(sample.positives)
    # Platt's softened targets keep the line finite where the classes are separable.
    high = each((positives + 1) / (positives + 2))
    low = each(1 / (total - positives + 2))
    targets = high * sample.positives + low * (sample.weights - sample.positives)
    middle = sample.quantiles(0.5)
    scale = _scales(sample)
    scores = (sample.scores - each(middle)) / each(scale)
    rates = np.minimum(sample.totals(targets) / total, _SUREST)  # Huge weights can round it to 1.
    flat = np.array([np.full(sample.count, FLATTEST), logit(rates)])
    standard = replace(sample, scores=scores, positives=targets)
    slopes, intercepts = fit_lines(standard, flat, (_RIDGE, _RIDGE))
    return Links(np.arange(sample.count + 1), middle, intercepts, slopes / scale)


def fit_lines(sample: Sample, prior: Floats, precision: tuple[float, float]) -> Floats:
    """The columns' slopes and intercepts, in two rows, under a Gaussian prior on each."""
    pull = np.array(precision)[:, None]

    def assess(lines: Floats) -> tuple[Floats, Floats]:
        """Each entry's log-odds, and each column's objective."""
        log_odds = along_lines(sample, lines)
        penalty = (pull * (lines - prior) ** 2).sum(axis=0) / 2
        return log_odds, sample.losses(log_odds) + penalty

    lines = prior
    log_odds, value = assess(lines)
    for _ in range(_MOST_STEPS):
        step, gain = _newton_step(sample, log_odds, lines, pull * (lines - prior), pull)
        noise = _CONVERGED * (1 + value)
        if np.all(gain <= noise):
            break
        log_odds, tried = assess(lines - step)
        while (worse := tried > value + noise).any():
            step[:, worse] /= 2
            log_odds, tried = assess(lines - step)
        lines = lines - step
        value = tried
    return np.array([np.maximum(lines[0], FLATTEST), lines[1]])


def along_lines(sample: Sample, lines: Floats) -> Floats:
    """Each entry's log-odds, given its column's slope and intercept."""
    slopes, intercepts = map(sample.for_each_entry, lines)
    return np.asarray(slopes * sample.scores + intercepts)


def _newton_step(
    sample: Sample, log_odds: Floats, lines: Floats, prior_gradient: Floats, pull: Floats
) -> tuple[Floats, Floats]:
    """What to take off each line, and its product with the gradient."""
    sums = np.empty((5, sample.count))
    entries = sample.scores, sample.weights, sample.positives
    sum_derivatives(sample.edges, *entries, sigmoid(log_odds), sums)
    # The gradient, and the Hessian [[squares, cross], [cross, ones]], of each column.
    by_slope, by_intercept = sums[:2] + prior_gradient
    squares, ones = sums[2::2] + pull
    cross = sums[3]

    # The intercept is solved for whatever step the slope may take.
    curvature = np.maximum(squares - cross**2 / ones, pull[0])
    slope_step = (by_slope - by_intercept * cross / ones) / curvature
    slope_step = np.minimum(slope_step, lines[0] - FLATTEST)
    intercept_step = (by_intercept - cross * slope_step) / ones
    gain = slope_step * by_slope + intercept_step * by_intercept
    return np.array([slope_step, intercept_step]), gain


def _scales(sample: Sample) -> Floats:
    """A spread of each column's scores, which a few wild ones do not move."""
    inner = (sample.quantiles(0.95) - sample.quantiles(0.05)) / 4
    whole = (sample.quantiles(1) - sample.quantiles(0)) / 4
    return np.select([inner > 0, whole > 0], [inner, whole], 1.0)
