"""Measures that the user defines: any function of the four counts, or a cost for each error."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fbeta._core.objective import Confusion, Objective
from fbeta._core.types import Bools, Floats


@dataclass(frozen=True, kw_only=True)
class Custom(Objective):
    """A user's ``function(tp, fp, fn, tn)``. Where it gives NaN, the score is `zero_division`."""

    function: Callable[..., Any]

    metric = "custom"
    limits = (-np.inf, np.inf)
    undefined_without = "value for the metric"
    can_be_bounded = False  # It may rise and fall in any way between two cuts.

    @property
    def name(self) -> str:
        """Nothing more is known of it."""
        return "score"

    def __call__(self, counts: Confusion) -> Floats:
        """The function of each set of counts."""
        values = self._evaluate(counts)
        if (infinite := np.isinf(values)).any():
            tp, fp, fn, tn = (each[infinite][0] for each in _as_arguments(counts))
            raise ValueError(
                f"metric must be finite, but gives {values[infinite][0]} at tp={tp:g}, fp={fp:g}, "
                f"fn={fn:g}, tn={tn:g}"
            )
        return np.where(np.isnan(values), self.empty, values)

    def upper_bound(self, corner: Confusion) -> Floats:
        """None is known."""
        return np.full(corner.tp.shape, np.inf)

    def is_undefined(self, counts: Confusion) -> Bools:
        """Where the function gives NaN."""
        return np.isnan(self._evaluate(counts))

    def _evaluate(self, counts: Confusion) -> Floats:
        arguments = _as_arguments(counts)
        with np.errstate(divide="ignore", invalid="ignore"):
            values = np.asarray(self.function(*arguments), np.float64)
        if values.shape != arguments[0].shape:
            raise ValueError(
                f"metric must give a score for each entry of its arrays, the shape "
                f"{arguments[0].shape}, but gives {values.shape}; use NumPy's elementwise functions"
            )
        return values


@dataclass(frozen=True, kw_only=True)
class Costs(Objective):
    """Minus the total cost of the errors. Unlike just any function, it can be narrowed."""

    false_positive: float
    false_negative: float

    metric = "custom"
    limits = (-np.inf, 0.0)

    @property
    def name(self) -> str:
        """Higher is better, so the cost has a minus sign."""
        return "negative cost"

    def __call__(self, counts: Confusion) -> Floats:
        """The negative cost of each set of counts."""
        return np.asarray(0.0 - self.false_positive * counts.fp - self.false_negative * counts.fn)


def _as_arguments(counts: Confusion) -> list[Floats]:
    """The four counts in one shape, as copies that the function is free to change."""
    arrays = np.broadcast_arrays(counts.tp, counts.fp, np.maximum(counts.fn, 0), counts.tn)
    return [np.array(each, np.float64) for each in arrays]
