"""1/x as a sum of exponentials (docs/math.md, "The quadrature")."""

from functools import lru_cache

import numpy as np

from fbeta._base.types import Floats
from fbeta._engine.memory import read_only
from fbeta._objectives.overlap import Overlap

# The rows of a table of nodes: t, its weight, u = 1 - exp(-bt) and v = 1 - exp(-t).
T, WEIGHT, U, V = range(4)

_STEP = 0.26


def reciprocal_rule(low: float, high: float, multiple_of: int = 1) -> tuple[Floats, Floats]:
    """Nodes t and weights w with sum(w * exp(-x * t)) = 1/x for x in [low, high]."""
    first = -3.6
    last = np.log(36 * high / low)
    needed = (last - first) / _STEP + 1
    count = multiple_of * int(np.ceil(needed / multiple_of))
    # The trapezoid rule in s, after a change of variable that makes both tails fall fast.
    s, step = np.linspace(first, last, count, retstep=True)
    t = np.exp(s - np.exp(-s)) / high
    return t, step * t * (1 + np.exp(-s))


@lru_cache(maxsize=256)
def nodes_for(objective: Overlap, size: int, multiple_of: int = 8) -> Floats:
    """The nodes for any selection from a set of `size` items, as many as fill whole vectors.

    For F-beta the weights include the factor (1 + b) z of the formula.
    """
    b = objective.b
    size = max(size, 1)
    if objective.over_union:
        t, weight = reciprocal_rule(1, size, multiple_of)
    else:
        t, weight = reciprocal_rule(1 + b, size * (1 + b), multiple_of)
        weight = weight * (1 + b) * np.exp(-b * t)
    return read_only(np.array([t, weight, -np.expm1(-b * t), -np.expm1(-t)]))
