"""Platt scaling: a straight line from score to log-odds, for many columns at once."""

from dataclasses import replace

import numpy as np

from fbeta._base.types import Floats
from fbeta._calibration.curves import Link
from fbeta._calibration.odds import logit, sigmoid
from fbeta._calibration.sample import Sample

# A calibration never reorders scores, so a slope that wants to be negative stops here.
FLATTEST = 1e-6
_RIDGE = 1e-6
_MOST_STEPS = 100
_CONVERGED = 1e-12


def fit_platt(sample: Sample) -> Link:
    """The best line through a sample of one column."""
    total = sample.weights.sum()
    positives = sample.positives.sum()
    # Platt's softened targets keep the line finite where the classes are separable.
    high = (positives + 1) / (positives + 2)
    low = 1 / (total - positives + 2)
    targets = high * sample.positives + low * (sample.weights - sample.positives)
    middle, scale = sample.location_and_scale()
    standard = replace(sample, scores=(sample.scores - middle) / scale, positives=targets)
    flat = FLATTEST, float(logit(targets.sum() / total))
    (slope,), (intercept,) = fit_lines(standard, 1, flat, (_RIDGE, _RIDGE))
    return Link((middle,), (float(intercept),), float(slope) / scale)


def fit_lines(
    sample: Sample, count: int, prior: tuple[float, float], precision: tuple[float, float]
) -> Floats:
    """The slopes and the intercepts of `count` columns, under a Gaussian prior on each pair."""
    scores = sample.scores
    centre = np.array(prior)[:, None]
    pull = np.array(precision)[:, None]

    def log_odds(lines: Floats) -> Floats:
        return np.asarray(lines[0][sample.columns] * scores + lines[1][sample.columns])

    def objective(lines: Floats) -> Floats:
        penalty = (pull * (lines - centre) ** 2).sum(axis=0) / 2
        return np.asarray(sample.totals(sample.losses(log_odds(lines)), count) + penalty)

    lines = np.repeat(centre, count, axis=1)
    value = objective(lines)
    for _ in range(_MOST_STEPS):
        proba = sigmoid(log_odds(lines))
        residuals = sample.weights * proba - sample.positives
        variances = sample.weights * proba * (1 - proba)
        # The gradient, and the Hessian [[squares, cross], [cross, ones]], of each column.
        prior_gradient = pull * (lines - centre)
        by_slope = sample.totals(residuals * scores, count) + prior_gradient[0]
        by_intercept = sample.totals(residuals, count) + prior_gradient[1]
        squares = sample.totals(variances * scores**2, count) + pull[0]
        cross = sample.totals(variances * scores, count)
        ones = sample.totals(variances, count) + pull[1]

        # Newton's step, with the intercept solved for whatever step the slope may take.
        curvature = np.maximum(squares - cross**2 / ones, pull[0])
        slope_step = (by_slope - by_intercept * cross / ones) / curvature
        slope_step = np.minimum(slope_step, lines[0] - FLATTEST)
        step = np.array([slope_step, (by_intercept - cross * slope_step) / ones])
        noise = _CONVERGED * (1 + value)
        if np.all(step[0] * by_slope + step[1] * by_intercept <= noise):
            break
        tried = objective(lines - step)
        while (worse := tried > value + noise).any():
            step[:, worse] /= 2
            tried = objective(lines - step)
        lines = lines - step
        value = tried
    return np.array([np.maximum(lines[0], FLATTEST), lines[1]])
