"""Slow, obvious versions of the calibration routines."""

import numpy as np
from scipy import optimize, special


def platt(y, scores, new):
    """Platt's fit to his softened targets, by a general-purpose optimiser."""
    positives, negatives = y.sum(), (~y).sum()
    targets = np.where(y, (positives + 1) / (positives + 2), 1 / (negatives + 2))

    def loss(line):
        log_odds = line[0] * scores + line[1]
        return np.sum(np.logaddexp(0, log_odds) - targets * log_odds)

    slope, intercept = optimize.minimize(loss, [1, 0], method="Nelder-Mead", tol=1e-10).x
    return special.expit(slope * new + intercept)


def em_prevalence(proba, before, steps=5000):
    share = before
    for _ in range(steps):
        positive, negative = proba * share / before, (1 - proba) * (1 - share) / (1 - before)
        share = np.mean(positive / (positive + negative))
    return share


def plugin_selection(proba, beta):
    """The top items with the best F of expected counts."""
    ordered = np.sort(proba)[::-1]
    values = [ordered[:k].sum() / (k + beta**2 * proba.sum()) for k in range(1, len(proba) + 1)]
    return proba >= ordered[np.argmax(values)]
