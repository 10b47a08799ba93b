"""Guarantees that hold for every distribution, from Ye, Chai, Lee and Chieu (ICML 2012).

They assume only independent rows, and pay for it by being loose: at ordinary sizes they are
often above 1. For a practical margin of error use `fbeta.interval`.
"""

import math

from fbeta._core import messages as _messages
from fbeta._core.measure_names import check_beta as _check_beta

__all__ = ["deviation", "regret", "sample_size"]


def deviation(
    n: int,
    prevalence: float,
    *,
    beta: float = 1.0,
    confidence: float = 0.95,
    score: float | None = None,
    predicted_rate: float | None = None,
) -> float:
    """Bound how far a fixed classifier's F-beta on `n` rows is from its true F-beta.

    Parameters
    ----------
    n : int
        The number of independent rows. The classifier must not have been tuned on them.
    prevalence : float
        The population's share of positives.
    beta : float, default=1.0
        How many times more recall counts than precision.
    confidence : float, default=0.95
        The probability with which the bound holds.
    score, predicted_rate : float, optional
        The classifier's F-beta and the share that it flags, both in the population. Given
        together, they tighten the bound.

    Returns
    -------
    float
        The bound, or ``inf`` where there are too few rows for it to apply.

    Examples
    --------
    >>> from fbeta import bounds
    >>> round(bounds.deviation(100_000, 0.1), 3)
    0.365
    >>> round(bounds.deviation(100_000, 0.1, score=0.7, predicted_rate=0.1), 3)
    0.13
    """
    n = _messages.check_integer(n, "n", 1)
    prevalence, b, risk = _check_setting(prevalence, beta, confidence)
    radius = math.sqrt(math.log(6 / risk) / (2 * n))
    if score is None and predicted_rate is None:
        return _error_in_f(radius, 3, b * prevalence, b)
    if score is None or predicted_rate is None:
        raise ValueError("score and predicted_rate come together: give both, or neither")
    score = _messages.check_number(score, "score", 0, 1)
    predicted_rate = _messages.check_number(predicted_rate, "predicted_rate", 0, 1)
    return _error_in_f(radius, 2 * score + 1, b * prevalence + predicted_rate, b)


def regret(
    n: int, prevalence: float, vc_dimension: int, *, beta: float = 1.0, confidence: float = 0.95
) -> float:
    """Bound how far the classifier that is best on `n` rows falls short of the truly best.

    Parameters
    ----------
    n : int
        The number of independent rows.
    prevalence : float
        The population's share of positives.
    vc_dimension : int
        The VC dimension of the classifiers to choose from: 1 for a threshold on a fixed score,
        ``d + 1`` for linear classifiers of ``d`` features.
    beta : float, default=1.0
        How many times more recall counts than precision.
    confidence : float, default=0.95
        The probability with which the bound holds.

    Returns
    -------
    float
        The bound, or ``inf`` where there are too few rows for it to apply.

    Examples
    --------
    >>> from fbeta import bounds
    >>> round(bounds.regret(10_000_000, 0.1, vc_dimension=1), 3)
    0.195
    """
    n = _messages.check_integer(n, "n", 1)
    dimension = _messages.check_integer(vc_dimension, "vc_dimension", 1)
    prevalence, b, risk = _check_setting(prevalence, beta, confidence)
    if n < dimension:  # Sauer's lemma, which gives the growth term, needs n >= d.
        return math.inf
    growth = dimension * math.log(2 * math.e * n / dimension)
    return _error_in_f(math.sqrt((math.log(12 / risk) + growth) / n), 6, b * prevalence, b)


def sample_size(
    epsilon: float, prevalence: float, *, beta: float = 1.0, confidence: float = 0.95
) -> int:
    """The fewest rows for which `deviation` is below `epsilon`.

    Parameters
    ----------
    epsilon : float
        The largest error to allow in the measured F-beta, in (0, 1].
    prevalence : float
        The population's share of positives.
    beta : float, default=1.0
        How many times more recall counts than precision.
    confidence : float, default=0.95
        The probability with which the error must stay below `epsilon`.

    Returns
    -------
    int
        The number of rows.

    Examples
    --------
    >>> from fbeta import bounds
    >>> bounds.sample_size(0.01, 0.1) // 1_000_000
    87
    """
    epsilon = _messages.check_number(epsilon, "epsilon", 0, 1, ends="(]")
    prevalence, b, risk = _check_setting(prevalence, beta, confidence)
    radius = b / (1 + b) * prevalence * epsilon / (3 + 2 * epsilon)
    if radius < 1e-150:
        raise ValueError(f"epsilon={epsilon:g} at prevalence={prevalence:g} needs over 1e300 rows")
    return math.floor(math.log(6 / risk) / (2 * radius**2)) + 1


def _check_setting(prevalence: float, beta: float, confidence: float) -> tuple[float, float, float]:
    """Return the prevalence, beta squared, and the probability that the bound fails."""
    return (
        _messages.check_number(prevalence, "prevalence", 0, 1, ends="(]"),
        _check_beta(beta) ** 2,
        1 - _messages.check_number(confidence, "confidence", 0, 1, ends="()"),
    )


def _error_in_f(radius: float, factor: float, denominator: float, b: float) -> float:
    """Bound the error in F, given one of `radius` in each confusion rate (docs/uncertainty.md)."""
    room = denominator - 2 * (1 + b) * radius
    return factor * (1 + b) * radius / room if room > 0 else math.inf
