"""The threshold to report for a cut between two scores."""

import math

import numpy as np

from fbeta._core.types import Floats
from fbeta._data.precision import FloatFormat

_EXACT_POWERS = 22  # 10 ** 22 is the last power of ten that float64 holds exactly.
_POWERS_OF_TEN = np.array([float(10**k) for k in range(_EXACT_POWERS + 1)])


def readable_thresholds(lower: Floats, upper: Floats, precision: FloatFormat) -> Floats:
    """The shortest decimal in the middle half of each gap (lower, upper].

    It makes the same cut in float64 and in the scores' own `precision`, to which NumPy and torch
    round a Python float before comparing. Where the gap holds no other float, or has no end, it
    is the first float from `upper` on.
    """
    if len(lower) == 1:
        threshold = _in_plain_gap(float(lower[0]), float(upper[0]), precision)
        if threshold is not None:
            return np.array([threshold])
    with np.errstate(all="ignore"):
        thresholds = np.where(np.isfinite(upper), precision.at_least(upper), upper)
        has_room = precision.above(lower) < upper
        bounded = np.flatnonzero(np.isfinite(lower) & np.isfinite(upper) & has_room)
        lower = lower[bounded]
        upper = upper[bounded]
        middle = lower / 2 + upper / 2  # Divided first, so that nothing overflows.
        reach = upper / 4 - lower / 4
        # The middle half holds a multiple of this power of ten, and at most one of the next. Any
        # shorter decimal is that one.
        exponent = np.floor(np.log10(np.maximum(2 * reach, 1e-300)))
        for power in (exponent, exponent + 1):
            candidate = _decimal(np.rint(middle / 10**power), power)
            fits = np.abs(candidate - middle) <= reach * (1 + 1e-9)
            fits &= (lower < candidate) & (candidate <= upper)
            fits &= lower < precision.nearest(candidate)
            thresholds[bounded[fits]] = candidate[fits]
    return thresholds + 0.0  # No negative zero.


def _in_plain_gap(lower: float, upper: float, precision: FloatFormat) -> float | None:
    """The same for one gap of an ordinary width, in a thirtieth of the time that arrays take."""
    middle = lower / 2 + upper / 2
    reach = upper / 4 - lower / 4
    # Too wide for rounding to the scores' precision to carry the threshold out of it.
    if not max(8 * precision.epsilon, 1e-12) * max(abs(middle), 1) < reach < 1e12:
        return None
    exponent = math.floor(math.log10(2 * reach))
    for power in (exponent + 1, exponent):
        candidate = float(f"{round(middle / 10.0**power)}e{power}")
        if abs(candidate - middle) <= reach * (1 + 1e-9):
            return candidate
    return None


def _decimal(digits: Floats, power: Floats) -> Floats:
    """The float that ``digits * 10 ** power`` is read as."""
    exact = _POWERS_OF_TEN[np.minimum(np.abs(power), _EXACT_POWERS).astype(int)]
    values: Floats = np.where(power < 0, digits / exact, digits * exact)
    for at in np.flatnonzero((np.abs(power) > _EXACT_POWERS) & np.isfinite(digits)):
        values[at] = float(f"{digits[at]:.0f}e{power[at]:.0f}")
    return values
