"""Slow, obvious versions of the intervals and tests."""

import itertools

import numpy as np
from scipy import stats


def binomial_low(heads, tails, confidence=0.95):
    """The lower limit of the chance of heads, with one more toss that is 0.7 tails."""
    return stats.beta.ppf((1 - confidence) / 2, heads + 0.3, tails + 0.7) if heads else 0


def f1_limits(tp, errors, confidence=0.95):
    """A binomial interval for the Jaccard index, carried over to F1."""
    low = binomial_low(tp, errors, confidence)
    high = 1 - binomial_low(errors, tp, confidence)
    return 2 * low / (1 + low), 2 * high / (1 + high)


def bootstrap_limits(statistic, units, rng, draws=300):
    """Normal limits from resampling the units, where `statistic` takes row numbers."""
    members = [np.flatnonzero(units == unit) for unit in np.unique(units)]
    values = [
        statistic(np.concatenate([members[at] for at in picks]))
        for picks in rng.integers(len(members), size=(draws, len(members)))
    ]
    return statistic(np.arange(len(units))) + 1.96 * np.std(values) * np.array([-1, 1])


def permutation_p_value(differences):
    """The exact paired test of a mean, over all choices of sign."""
    signs = np.array(list(itertools.product([-1, 1], repeat=len(differences))))
    return np.mean(np.abs(signs @ differences) >= abs(differences.sum()) - 1e-12)
