"""How many rows an interval needs in practice, to set beside `bounds.sample_size`."""

import math
from statistics import NormalDist

import numpy as np

from fbeta._core.measure_names import check_beta
from fbeta._core.messages import check_number


def practical_sample_size(
    epsilon: float,
    prevalence: float,
    *,
    beta: float = 1.0,
    confidence: float = 0.95,
    score: float | None = None,
) -> int:
    """The rows at which `interval` reaches about `epsilon` either side of the score.

    It takes precision and recall both to equal `score`; by default, the score that varies most.
    """
    epsilon = check_number(epsilon, "epsilon", 0, 1, ends="(]")
    prevalence = check_number(prevalence, "prevalence", 0, 1, ends="(]")
    confidence = check_number(confidence, "confidence", 0, 1, ends="()")
    b = check_beta(beta) ** 2
    f = np.linspace(0, 1, 1001) if score is None else check_number(score, "score", 0, 1, ends="()")
    # The delta method's variance, for one positive.
    variance = float(np.max(f * (1 - f) * (1 - f + f * (1 + b**2) / (1 + b) ** 2)))
    z = -NormalDist().inv_cdf((1 - confidence) / 2)
    # A product overflows to infinity, where a power would raise.
    rows = variance / prevalence * (z / epsilon) * (z / epsilon)
    if rows == math.inf:
        raise ValueError(f"epsilon={epsilon:g} at prevalence={prevalence:g} needs over 1e300 rows")
    return max(1, math.ceil(rows))
