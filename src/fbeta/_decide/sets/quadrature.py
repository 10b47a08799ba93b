"""1/x as a sum of exponentials (docs/math.md, "The quadrature")."""

from functools import cache, lru_cache

import numpy as np
from numpy.polynomial.laguerre import laggauss, lagvander

from fbeta._core.lanes import LANES
from fbeta._core.memory import read_only
from fbeta._core.overlap import Overlap
from fbeta._core.types import Floats

# The rows of a table of nodes: t, its weight, and u = 1 - exp(-bt).
T, WEIGHT, U = range(3)
# A row of the `ladder` has `LANES` nodes, their weights, and the reach of the rule they are in.
REACH = 2 * LANES

_STEP = 0.26
_FIRST = -3.6
_LAST_EXPONENT = 36
# The Gauss-Laguerre rules, by their number of nodes, and the ratio of x that each can cover.
_LAGUERRE_REACH = {16: 4.0, 32: 13.0}
_MOST_NODES = 160
_A_VECTOR = 8


def reciprocal_rule(low: float, high: float, multiple_of: int = 1) -> tuple[Floats, Floats]:
    """Nodes t and weights w with sum(w * exp(-x * t)) = 1/x for x in [low, high]."""
    last = np.log(_LAST_EXPONENT * high / low)
    needed = (last - _FIRST) / _STEP + 1
    count = multiple_of * int(np.ceil(needed / multiple_of))
    # The trapezoid rule in s, after a change of variable that makes both tails fall fast.
    s, step = np.linspace(_FIRST, last, count, retstep=True)
    t = np.exp(s - np.exp(-s)) / high
    return t, step * t * (1 + np.exp(-s))


@lru_cache(maxsize=256)
def nodes_for(objective: Overlap, size: int) -> Floats:
    """The nodes for any selection from a set of `size` items, as many as fill whole vectors.

    For F-beta the weights include the factor (1 + b) z of the formula.
    """
    b = objective.b
    size = max(size, 1)
    if objective.over_union:
        t, weight = reciprocal_rule(1, size, _A_VECTOR)
    else:
        t, weight = reciprocal_rule(1 + b, size * (1 + b), _A_VECTOR)
        weight = weight * (1 + b) * np.exp(-b * t)
    return read_only(np.array([t, weight, -np.expm1(-b * t)]))


@cache
def ladder() -> Floats:
    """Ever longer rules for 1/x on [1, reach], each in rows that share their reach."""
    rules = []
    for count, reach in _LAGUERRE_REACH.items():
        # Exact at the geometric middle of the range.
        s, weight = _gauss_laguerre(count)
        rules.append((s / reach**0.5, weight / reach**0.5, reach))
    for count in range(max(_LAGUERRE_REACH) + LANES, _MOST_NODES + 1, LANES):
        reach = np.exp(_FIRST + (count - 1.01) * _STEP) / _LAST_EXPONENT
        rules.append((*reciprocal_rule(1, reach, LANES), reach))
    rows = [
        np.concatenate([t[at : at + LANES], weight[at : at + LANES], [reach]])
        for t, weight, reach in rules
        for at in range(0, len(t), LANES)
    ]
    end = np.full(REACH + 1, np.inf)
    return read_only(np.array([*rows, end]))


def _gauss_laguerre(count: int) -> tuple[Floats, Floats]:
    """The nodes, and the weights for an integrand that includes its factor exp(-s)."""
    s, _ = laggauss(count)
    # NumPy's own weights lose two digits. Christoffel's sum of squares does not.
    squares = np.square(lagvander(s, count - 1)).sum(axis=1)
    return s, np.exp(s) / squares
