"""The check on a matrix of features."""

import numpy as np

from fbeta._core.types import Array, Bools, Data
from fbeta._data.checks import first_place
from fbeta._learn.margin.matrices import stored_values

# The solver squares sums of features, and then multiplies those squares.
_LARGEST = 1e50


def check_features(X: Data, name: str) -> None:
    """Refuse NaN, infinity and values so large that training would overflow."""
    values = stored_values(X)
    if values.size == 0 or max(float(values.max()), -float(values.min())) <= _LARGEST:
        return
    fault = first_place(X, name, _is_out_of_range)
    raise ValueError(f"{name} must be finite (no NaN or inf) and within ±{_LARGEST:g}, but {fault}")


def _is_out_of_range(values: Array) -> Bools:
    return ~(np.abs(values, dtype=float) <= _LARGEST)  # Negated, so that NaN is too.
