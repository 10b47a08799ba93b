"""Checks of the values and the rows of a user's arrays, with errors that name the place.

Hot paths only notice that something is wrong, as a by-product of their real work, and raise
`BadValueError`. Their caller then runs one of these checks on the user's own array.
"""

import numpy as np

from fbeta._core.messages import argument
from fbeta._core.types import Array, Bools, Data
from fbeta._data.backends import open_array
from fbeta._data.backends.backend import Backend, Predicate
from fbeta._data.backends.dask_input import check_same_order
from fbeta._data.conversion import LARGEST_EXACT_INTEGER, is_pandas

# Probabilities this far outside [0, 1] are rounding error, and are clipped.
SLACK = 1e-4
HEAVIEST = np.float64(1e100)


class BadValueError(ValueError):
    """Some value is not allowed; which one, and where, is yet to be found."""


def describe_first(data: Data, name: str, test: Predicate) -> str | None:
    """Say where the first value that passes `test` is, and what it is. Return None if none does."""
    return open_array(data, name, numeric=False).describe(name, test)


def check_finite(data: Data, name: str) -> None:
    if fault := describe_first(data, name, lambda values: ~np.isfinite(values)):
        raise ValueError(f"{name} must be finite, but {fault}") from None


def check_exact_in_float64(scores: Backend) -> None:
    """Refuse scores that would become equal when widened or rounded to float64."""
    dtype = scores.array.dtype
    if dtype.kind in "iu" and dtype.itemsize == 8:
        limit = LARGEST_EXACT_INTEGER
        fault = describe_first(scores, scores.name, lambda s: (s > limit) | (s < -limit))
    elif dtype.itemsize > 8:
        fault = describe_first(scores, scores.name, lambda s: abs(s - s.astype(float)) > 0)
    else:
        return
    if fault:
        raise ValueError(f"{fault}, which float64 cannot hold exactly; shift or rank the scores")


def are_probabilities(low: float, high: float) -> bool:
    """Tell whether values from `low` to `high` pass as probabilities. NaN does not."""
    return low >= -SLACK and high <= 1 + SLACK


def check_probabilities(data: Data, name: str, *, logits: bool = False) -> None:
    """Refuse anything but probabilities or, with `logits`, anything but finite numbers."""
    check_finite(data, name)
    if logits:
        return
    # As Python floats, the limits would be rounded to the precision of the data.
    low = np.float64(-SLACK)
    high = np.float64(1 + SLACK)
    if fault := describe_first(data, name, lambda p: (p < low) | (p > high)):
        raise ValueError(
            f"{name} must be probabilities in [0, 1], but {fault}; "
            f"for log-odds pass {argument('logits', True)} when you tune, calibrate or decide"
        ) from None


def check_non_negative(data: Data, name: str) -> None:
    """Refuse weights or counts that are negative, not finite, or large enough to overflow."""
    if fault := describe_first(data, name, _are_bad_weights):
        raise ValueError(f"{name} must be finite, not negative and at most 1e100, but {fault}")


def _are_bad_weights(values: Array) -> Bools:
    # As unsigned integers, negative floats and NaN are the greatest, so one read clears them all.
    is_plain = isinstance(values, np.ndarray) and values.dtype == np.float64
    if is_plain and values.view(np.uint64).max(initial=0) <= HEAVIEST.view(np.uint64):
        return np.zeros(values.shape, bool)
    return ~((values >= 0) & (values <= HEAVIEST))


def check_same_index(**arguments: Data) -> None:
    """Refuse pandas or Dask objects whose rows position would mispair."""
    indexes = [(name, data.index) for name, data in arguments.items() if is_pandas(data)]
    for name, index in indexes[1:]:
        first, reference = indexes[0]
        if len(index) == len(reference) and not index.equals(reference):
            raise ValueError(
                f"{first} and {name} have different pandas indexes; align them with "
                f"{name}.loc[{first}.index], or pass {name}.to_numpy() to pair rows by position"
            )
    check_same_order(arguments)
