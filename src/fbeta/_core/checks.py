"""Checks of the values in an array, with errors that name the place.

Hot paths only notice that something is wrong, as a by-product of their real work, and raise
`BadValueError`. Their caller then runs one of these checks on the user's own array.
"""

import math
from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise

import numpy as np

from fbeta._core.arrays import LARGEST_EXACT_INTEGER, is_lazy, is_sparse, place
from fbeta._core.messages import argument
from fbeta._core.types import Array, Bools, Data

# Probabilities this far outside [0, 1] are rounding error, and are clipped.
SLACK = 1e-4
_HEAVIEST = np.float64(1e100)
_ITEMS_AT_ONCE = 1 << 18


class BadValueError(ValueError):
    """Some value is not allowed; which one, and where, is yet to be found."""


def first_place(data: Data, name: str, test: Callable[[Array], Bools]) -> str | None:
    """Words for the first value that passes `test`, if any does, in bounded memory."""
    if is_sparse(data):
        entries = data.tocoo()
        if not (found := test(entries.data)).any():
            return None
        at = found.argmax()
        return place(name, (entries.row[at], entries.col[at]), entries.data[at])
    for start, rows in row_blocks(data):
        if (found := test(rows)).any():
            index = np.unravel_index(found.argmax(), rows.shape)
            return place(name, [start + int(index[0]), *map(int, index[1:])], rows[index])
    return None


def row_blocks(data: Data) -> Iterator[tuple[int, Array]]:
    """A NumPy or Dask array, a few rows at a time, with the index of the first."""
    step = max(1, _ITEMS_AT_ONCE // max(1, math.prod(data.shape[1:])))
    edges = [0, *accumulate(data.chunks[0])] if is_lazy(data) else range(0, len(data) + step, step)
    for start, stop in pairwise(edges):
        yield start, np.asarray(data[start:stop])


def check_finite(data: Data, name: str) -> None:
    """Refuse NaN and infinity."""
    if fault := first_place(data, name, lambda values: ~np.isfinite(values)):
        raise ValueError(f"{name} must be finite, but {fault}") from None


def check_exact_in_float64(data: Data, name: str) -> None:
    """Refuse scores that would become equal when widened or rounded to float64."""
    if data.dtype.kind in "iu" and data.dtype.itemsize == 8:
        limit = LARGEST_EXACT_INTEGER
        fault = first_place(data, name, lambda values: (values > limit) | (values < -limit))
    elif data.dtype.itemsize > 8:
        fault = first_place(data, name, lambda values: abs(values - values.astype(float)) > 0)
    else:
        return
    if fault:
        raise ValueError(f"{fault}, which float64 cannot hold exactly; shift or rank the scores")


def are_probabilities(low: float, high: float) -> bool:
    """Whether values from `low` to `high` pass as probabilities. NaN does not."""
    return low >= -SLACK and high <= 1 + SLACK


def check_probabilities(data: Data, name: str, *, logits: bool = False) -> None:
    """Refuse anything but probabilities or, with `logits`, anything but finite numbers."""
    check_finite(data, name)
    low, high = np.float64(-SLACK), np.float64(1 + SLACK)
    if not logits and (fault := first_place(data, name, lambda p: (p < low) | (p > high))):
        raise ValueError(
            f"{name} must be probabilities in [0, 1], but {fault}; "
            f"for log-odds pass {argument('logits', True)}"
        ) from None


def are_amounts(values: Data) -> Data:
    """Which values pass as weights or counts: not negative, and far from overflowing a sum."""
    return (values >= 0) & (values <= _HEAVIEST)


def check_non_negative(data: Data, name: str) -> None:
    """Refuse weights or counts that are negative, not finite, or large enough to overflow."""
    if fault := first_place(data, name, lambda values: ~are_amounts(values)):
        raise ValueError(f"{name} must be finite, not negative and at most 1e100, but {fault}")
