"""Merging the near scores of long columns."""

import numpy as np

from fbeta._calibrate.kernels import add_to_bins, find_bins, survey_columns
from fbeta._calibrate.odds import chunks
from fbeta._core.types import Array, Floats, Ints

_MOST_BINS = 4096  # For a column.
_FEWEST_BINS = 64
# What the columns share. A longer column gets more, as it can resolve a finer curve.
_SHARED_BINS = 1 << 15
_BINS_PER_ROOT = 2
_ITEMS_A_BIN = 4  # Fewer are not worth merging.
_SURVEYED = 1 << 16


def is_worth_binning(items: int, count: int) -> bool:
    """Whether `count` columns with so many items in all would shrink enough."""
    return bool(items > _ITEMS_A_BIN * count * _bins_for(np.array(items / count), count))


def bin_columns(
    scores: Floats, weights: Floats, positives: Array, columns: Ints, count: int
) -> tuple[Floats, Floats, Floats, Ints]:
    """The mean score, the weight, the positive weight and the column of each occupied bin."""
    middle, scale = _location_and_scale(scores)

    def spread(some: Floats) -> Floats:
        """A scale that is even near the middle, and shrinks the tails."""
        return np.arcsinh((some - middle) / scale)

    sizes = np.zeros(count, np.intp)
    lowest = np.full(count, np.inf)
    highest = np.full(count, -np.inf)
    for part in chunks(len(scores)):
        survey_columns(scores[part], columns[part], sizes, lowest, highest)
    bin_counts = np.minimum(_bins_for(sizes, count), _ITEMS_A_BIN * sizes)
    edges = np.append(0, bin_counts.cumsum())
    low = spread(lowest)
    density = (bin_counts - 1) / np.maximum(spread(highest) - low, 1e-300)

    totals = np.zeros((edges[-1], 3))
    for part in chunks(len(scores)):
        some = scores[part]
        bins = np.empty(len(some), np.intp)
        find_bins(spread(some), columns[part], low, density, edges, bins)
        # In one type, so that the kernel compiles once.
        amounts = weights[part].copy(), positives[part].astype(np.float64)
        add_to_bins(bins, some, *amounts, totals)
    is_occupied = totals[:, 0] > 0
    weights, moments, positives = np.ascontiguousarray(totals[is_occupied].T)
    owners = np.repeat(np.arange(count, dtype=columns.dtype), bin_counts)
    return moments / weights, weights, positives, owners[is_occupied]


def _bins_for(sizes: Array, count: int) -> Ints:
    wanted = np.maximum(_SHARED_BINS / count, _BINS_PER_ROOT * np.sqrt(sizes))
    return np.asarray(np.clip(wanted, _FEWEST_BINS, _MOST_BINS), np.intp)


def _location_and_scale(scores: Floats) -> tuple[float, float]:
    """A centre and a spread of the scores, which a few wild ones do not move."""
    some = np.sort(scores[:: 1 + len(scores) // _SURVEYED])
    low, middle, high = some[np.rint(np.array([0.05, 0.5, 0.95]) * (len(some) - 1)).astype(int)]
    scale = (high - low) / 4 or np.ptp(scores) / 4 or 1
    return float(middle), float(scale)
