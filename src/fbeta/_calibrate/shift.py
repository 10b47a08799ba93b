"""Testing the assumption behind a new prevalence: that each class still scores as it did."""

import numpy as np

from fbeta._calibrate.odds import logit, sigmoid
from fbeta._core.arithmetic import ratio
from fbeta._core.types import Floats

_BINS = 10
# Without a reference, every one of these must be passed. See `_lacks_positives_implausibly`.
_FEWEST_EXPECTED = 30
_LEAST_OVERLAP = 1 / 3
_STANDARD_ERRORS = 4
_MOST_UNSEEN = 20


def chance_of_fit(new: Floats, old: Floats, old_proba: Floats, prevalence: float) -> float:
    """The p-value of the `new` scores, if they are the `old` ones' classes at this prevalence.

    `old_proba` is each old row's chance of being positive, which stands in for its label. The test
    is a two-sample chi-squared, on quantiles of the old scores.
    """
    from scipy.special import chdtrc  # It is slow to import.

    edges = np.unique(np.quantile(old, np.arange(1, _BINS) / _BINS, method="lower"))
    count = len(edges) + 1
    old_bins = edges.searchsorted(old)
    observed = np.bincount(edges.searchsorted(new), minlength=count) / len(new)

    expected = np.zeros(count)
    old_variance = np.zeros(count)
    for share, membership in (prevalence, old_proba), (1 - prevalence, 1 - old_proba):
        rows = membership.sum()
        if rows < 1:  # The old rows cannot show how this class scores.
            return 1.0
        density = np.bincount(old_bins, membership, count) / rows
        expected += share * density
        old_variance += share**2 * density / rows

    # The larger count keeps a few rows in a thin bin from looking decisive. And a batch counts for
    # no more than the old rows do, since one that was resampled repeats its rows.
    new_variance = np.maximum(np.maximum(observed, expected) / len(new), old_variance)
    statistic = ratio((observed - expected) ** 2, old_variance + new_variance).sum()
    return float(chdtrc(count - 1, statistic))


def is_pinned_implausibly(evidence: Floats, before: float, prevalence: float) -> bool:
    """Whether an estimate of 0 or 1 comes from scores that have moved, and not from a lost class.

    `evidence` is each row's log-likelihood ratio, and `before` the prevalence in training.
    """
    if prevalence == 0:
        return _lacks_positives_implausibly(evidence, before)
    return prevalence == 1 and _lacks_positives_implausibly(-evidence, 1 - before)


def _lacks_positives_implausibly(evidence: Floats, before: float) -> bool:
    """Whether rows that are all said to be negative score lower than negatives can.

    The likelihood ratios of negatives average 1. A sample falls short of that by chance, and by
    missing the rare high ratios, which make up nearly all of the mean if the classes lie apart.
    """
    ratios = np.exp(evidence)
    if sigmoid(evidence + logit(before)).sum() < _FEWEST_EXPECTED or ratios.mean() < _LEAST_OVERLAP:
        return False
    by_chance = _STANDARD_ERRORS * np.linalg.norm(1 - ratios)
    unseen = _MOST_UNSEEN * ratios.max()
    return bool(np.sum(1 - ratios) > max(by_chance, unseen))
