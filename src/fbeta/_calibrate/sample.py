"""The labelled scores that a calibration is fitted to: flattened, and then sorted or binned."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from fbeta._calibrate.curves import cache_sized_slices, on_log_odds_scale
from fbeta._calibrate.regression import log_losses, sums_between
from fbeta._core.arithmetic import logit
from fbeta._core.jit import bare_kernel
from fbeta._core.types import Array, Bools, Floats, Ints
from fbeta._data.backends.backend import Backend, InMemory
from fbeta._data.checks import are_probabilities, check_probabilities, describe_first
from fbeta._data.task import LabelledTask

# The squares of larger scores could overflow.
_LARGEST = np.float64(1e100)
# Nearer to 0 or 1 than this, a probability says more about rounding than about the item.
_NEAREST = 1e-15

# The limits on one column's bins.
_MOST_BINS = 4096
_FEWEST_BINS = 64
# The columns share so many bins. A longer column gets more, as it can resolve a finer curve.
_SHARED_BINS = 1 << 15
_BINS_PER_ROOT = 2
_ITEMS_A_BIN = 4  # Fewer are not worth merging.
_SURVEYED = 1 << 16


class Observations(NamedTuple):
    """A task's stored items, flat and row by row.

    An item of weight zero teaches nothing, but stacking may use its score for the rest of its row.
    """

    scores: Floats  # On the log-odds scale.
    truth: Bools
    weights: Floats | None  # They count items, since the priors are measured against them.
    columns: Ints
    column_count: int
    clip: tuple[float, float] | None  # As in `Curves`.

    @classmethod
    def of(cls, task: LabelledTask, *, by_column: bool) -> Self:
        """Check the task's scores, and pair them with their truth."""
        values = task.values.in_memory("calibration")
        check_scores(values, task.logits)
        items = task.with_boolean_truth().labelled_items().items.map(np.ravel)
        columns = flat_columns(values) if by_column else np.zeros(len(items.values), np.int32)
        counted = items.values if items.weights is None else items.values[items.weights > 0]
        if not len(counted):
            raise ValueError("there is nothing to calibrate on: no score has a weight above zero")
        weights = None if items.weights is None else _as_counts(items.weights.astype(np.float64))
        clip = None if task.logits else _clipping_range(counted)
        scores = on_log_odds_scale(items.values, clip)
        count = values.shape[1] if by_column else 1
        return cls(scores, items.truth, weights, columns, count, clip)

    def sample(self) -> "Sample":
        if self.weights is None:
            return Sample.of(self.scores, None, self.truth, self.columns, self.column_count)
        kept = self.weights > 0
        weights = self.weights[kept]
        positives = weights * self.truth[kept]
        return Sample.of(
            self.scores[kept], weights, positives, self.columns[kept], self.column_count
        )


@dataclass(frozen=True)
class Sample:
    """Entries sorted by column and then by score. Each is one item, or several of a like score."""

    scores: Floats  # On the log-odds scale.
    weights: Floats  # All above zero.
    positives: Floats  # The part of the weight that is positive.
    columns: Ints
    count: int  # The number of columns, some of which may have no entry.

    @classmethod
    def of(
        cls, scores: Floats, weights: Floats | None, positives: Array, columns: Ints, count: int
    ) -> Self:
        """Sort the items or, if they are many, bin them, so that a fit's cost stops growing."""
        if weights is None:
            weights = np.broadcast_to(1.0, len(scores))
        bins = count * _bins_for(np.array(len(scores) / count), count)
        if len(scores) > _ITEMS_A_BIN * bins:
            return cls(*_bin_columns(scores, weights, positives, columns, count), count)
        order = np.argsort(scores)
        order = order[np.argsort(columns[order].astype(np.min_scalar_type(count)), kind="stable")]
        positives = positives[order].astype(np.float64)
        return cls(scores[order], weights[order], positives, columns[order], count)

    @cached_property
    def edges(self) -> Ints:
        """Where each column begins, and where the last ends."""
        return np.searchsorted(self.columns, np.arange(self.count + 1, dtype=self.columns.dtype))

    @cached_property
    def sizes(self) -> Ints:
        return np.diff(self.edges)

    def only(self, wanted: Bools) -> Self:
        """Return the `wanted` columns, numbered anew."""
        kept = self.for_each_entry(wanted)
        count = int(wanted.sum())
        columns = np.repeat(np.arange(count, dtype=self.columns.dtype), self.sizes[wanted])
        parts = self.scores[kept], self.weights[kept], self.positives[kept]
        return type(self)(*parts, columns, count)

    def pooled(self) -> Self:
        """Return all the columns as one."""
        if self.count == 1:
            return self
        return self.of(self.scores, self.weights, self.positives, np.zeros_like(self.columns), 1)

    def for_each_entry(self, per_column: Array) -> Array:
        return np.repeat(per_column, self.sizes)

    def totals(self, values: Floats) -> Floats:
        """Return the sum of the entries' `values` in each column."""
        return sums_between(self.edges, values)

    def along_lines(self, intercepts: Floats, slopes: Floats) -> Floats:
        """Return each entry's log-odds, on its column's line."""
        log_odds = self.for_each_entry(slopes) * self.scores
        log_odds += self.for_each_entry(intercepts)
        return log_odds

    def losses(self, log_odds: Floats) -> Floats:
        """Return each column's log loss."""
        return self.totals(log_losses(log_odds, self.weights, self.positives))

    def quantiles(self, share: float) -> Floats:
        """Return the score of the entry this far through each column. No column may be empty."""
        places = np.rint(share * (self.sizes - 1)).astype(np.intp)
        return np.asarray(self.scores[self.edges[:-1] + places])


def check_scores(scores: Backend, logits: bool) -> None:
    """Refuse scores that are not probabilities or, with `logits`, are too large to square."""
    if scores.is_in_memory:
        # The extremes are quicker to find than a fault is. NaN fails both tests.
        low = float(scores.items.min(initial=0))
        high = float(scores.items.max(initial=0))
        are_moderate = -_LARGEST <= low <= high <= _LARGEST
        if are_moderate and (logits or are_probabilities(low, high)):
            return
    check_probabilities(scores, "scores", logits=logits)
    if logits and (fault := describe_first(scores, "scores", lambda s: np.abs(s) > _LARGEST)):
        raise ValueError(f"{fault}, which is too large to calibrate; rescale the scores")


def flat_columns(matrix: InMemory, numbers: Ints | None = None) -> Ints:
    """Return each stored item's column, by position or by its entry in `numbers`."""
    if numbers is None:
        numbers = np.arange(matrix.shape[1])
    columns = matrix.for_each_column(numbers.astype(np.int32))
    return np.broadcast_to(columns, matrix.items.shape).flatten()


def _as_counts(weights: Floats) -> Floats:
    """Scale weights to the evidence that they are, which a calibration's priors are set against.

    If even the lightest item stands for many, they were sampled, and it is still one observation.
    If they average below 1, they are shares.
    """
    counted = weights[weights > 0]
    return np.asarray(weights / np.clip(1, counted.min(), counted.mean()))


def _clipping_range(proba: Array) -> tuple[float, float]:
    """Return the log-odds at which to clip these probabilities.

    A forest's vote of exactly 0 means "less than one tree", so it goes halfway to the next value.
    """
    from_zero = from_one = 0.0
    if proba.min() <= 0:
        from_zero = float(proba[proba > 0].min(initial=0.02)) / 2
    if proba.max() >= 1:
        from_one = (1 - float(proba[proba < 1].max(initial=0.98))) / 2
    return float(logit(max(from_zero, _NEAREST))), -float(logit(max(from_one, _NEAREST)))


def _bin_columns(
    scores: Floats, weights: Floats, positives: Array, columns: Ints, count: int
) -> tuple[Floats, Floats, Floats, Ints]:
    """Return the mean score, weight, positive weight and column of each occupied bin."""
    middle, scale = _robust_location_and_scale(scores)

    def compress_tails(some: Floats) -> Floats:
        return np.arcsinh((some - middle) / scale)

    sizes = np.zeros(count, np.intp)
    lowest = np.full(count, np.inf)
    highest = np.full(count, -np.inf)
    for part in cache_sized_slices(len(scores)):
        _survey_columns(scores[part], columns[part], sizes, lowest, highest)
    bin_counts = np.minimum(_bins_for(sizes, count), _ITEMS_A_BIN * sizes)
    edges = np.append(0, bin_counts.cumsum())
    low = compress_tails(lowest)
    density = (bin_counts - 1) / np.maximum(compress_tails(highest) - low, 1e-300)

    totals = np.zeros((edges[-1], 3))
    for part in cache_sized_slices(len(scores)):
        some = scores[part]
        bins = np.empty(len(some), np.intp)
        _find_bins(compress_tails(some), columns[part], low, density, edges, bins)
        # The copies are of one type whatever the input, so that the kernel compiles once.
        amounts = weights[part].copy(), positives[part].astype(np.float64)
        _add_to_bins(bins, some, *amounts, totals)

    is_occupied = totals[:, 0] > 0
    weights, moments, positives = np.ascontiguousarray(totals[is_occupied].T)
    owners = np.repeat(np.arange(count, dtype=columns.dtype), bin_counts)
    return moments / weights, weights, positives, owners[is_occupied]


def _bins_for(sizes: Array, count: int) -> Ints:
    wanted = np.maximum(_SHARED_BINS / count, _BINS_PER_ROOT * np.sqrt(sizes))
    return np.asarray(np.clip(wanted, _FEWEST_BINS, _MOST_BINS), np.intp)


def _robust_location_and_scale(scores: Floats) -> tuple[float, float]:
    some = np.sort(scores[:: 1 + len(scores) // _SURVEYED])
    places = np.rint(np.array([0.05, 0.5, 0.95]) * (len(some) - 1))
    low, middle, high = some[places.astype(int)]
    scale = (high - low) / 4 or np.ptp(scores) / 4 or 1
    return float(middle), float(scale)


@bare_kernel
def _survey_columns(scores: Floats, columns: Ints, sizes: Ints, low: Floats, high: Floats) -> None:
    """Count each column's scores, and find the lowest and the highest."""
    for at in range(len(scores)):
        column = np.uintp(columns[at])
        sizes[column] += 1
        low[column] = min(low[column], scores[at])
        high[column] = max(high[column], scores[at])


@bare_kernel
def _find_bins(
    values: Floats, columns: Ints, low: Floats, density: Floats, edges: Ints, bins: Ints
) -> None:
    """Find each value's bin. A column's bins are even, and numbered between two of the `edges`."""
    for at in range(len(values)):
        column = np.uintp(columns[at])
        within = int((values[at] - low[column]) * density[column])
        bins[at] = min(edges[column] + max(within, 0), edges[column + 1] - 1)


@bare_kernel
def _add_to_bins(
    bins: Ints, scores: Floats, weights: Floats, positives: Floats, totals: Floats
) -> None:
    for at in range(len(bins)):
        row = np.uintp(bins[at])
        totals[row, 0] += weights[at]
        totals[row, 1] += weights[at] * scores[at]
        totals[row, 2] += positives[at]
