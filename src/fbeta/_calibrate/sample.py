"""A task's stored scores, flat and on the log-odds scale.

The labelled items that a calibration is fitted to, in few entries.

Merging the near scores of long columns.

Where the stored items of a matrix lie. Whatever the storage, they come row by row.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from fbeta._calibrate.curves import add_to_bins, find_bins, survey_columns
from fbeta._calibrate.odds import chunks, finite_range, on_log_odds_scale, softplus
from fbeta._core.sets import Grid
from fbeta._core.types import Array, Bools, Floats, Ints
from fbeta._data.backends.backend import Backend, InMemory
from fbeta._data.checks import are_probabilities, check_probabilities, first_place
from fbeta._data.task import LabelledTask


class Observations(NamedTuple):
    """All the items, row by row. One of weight zero teaches nothing, but may inform its row."""

    scores: Floats
    truth: Bools
    weights: Floats | None  # In items: the priors are measured against them.
    columns: Ints
    column_count: int
    clip: tuple[float, float] | None  # What the log-odds of probabilities were clipped to.

    def sample(self) -> "Sample":
        """The same in few entries, column by column."""
        if self.weights is None:
            return Sample.of(self.scores, None, self.truth, self.columns, self.column_count)
        kept = self.weights > 0
        weights = self.weights[kept]
        positives = weights * self.truth[kept]
        return Sample.of(
            self.scores[kept], weights, positives, self.columns[kept], self.column_count
        )


def observe(task: LabelledTask, *, by_column: bool) -> Observations:
    """Check the task's scores, and pair them with their truth."""
    values = task.values.in_memory("calibration")
    check_scores(values, task.logits)
    items = task.with_boolean_truth().labelled_items().items.map(np.ravel)
    columns = flat_columns(values) if by_column else np.zeros(len(items.values), np.int32)
    counted = items.values if items.weights is None else items.values[items.weights > 0]
    if not len(counted):
        raise ValueError("there is nothing to calibrate on: no score has a weight above zero")
    weights = None
    if items.weights is not None:
        weights = items.weights.astype(np.float64)
        if weights.sum() < len(counted):  # They are shares, not counts.
            weights /= weights.sum() / len(counted)
    clip = None if task.logits else finite_range(counted)
    scores = on_log_odds_scale(items.values, clip)
    count = values.shape[1] if by_column else 1
    return Observations(scores, items.truth, weights, columns, count, clip)


@dataclass(frozen=True)
class Sample:
    """Flat arrays, in which one entry stands for one item or for several with a like score.

    They are sorted by column, and then by score.
    """

    scores: Floats  # On the log-odds scale.
    weights: Floats  # Above zero, and in items: the priors are measured against them.
    positives: Floats  # The part of the weight that is positive.
    columns: Ints
    count: int  # Of the columns, some of which may have no entry.

    @classmethod
    def of(
        cls, scores: Floats, weights: Floats | None, positives: Array, columns: Ints, count: int
    ) -> Self:
        """A sample of items in any order. Many are binned, so that a fit's cost stops growing."""
        if weights is None:
            weights = np.broadcast_to(1.0, len(scores))
        if is_worth_binning(len(scores), count):
            return cls(*bin_columns(scores, weights, positives, columns, count), count)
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
        """The number of entries in each column."""
        return np.diff(self.edges)

    def only(self, wanted: Bools) -> Self:
        """The `wanted` columns, numbered anew."""
        kept = self.for_each_entry(wanted)
        count = int(wanted.sum())
        columns = np.repeat(np.arange(count, dtype=self.columns.dtype), self.sizes[wanted])
        parts = self.scores[kept], self.weights[kept], self.positives[kept]
        return type(self)(*parts, columns, count)

    def pooled(self) -> Self:
        """All columns as one."""
        if self.count == 1:
            return self
        return self.of(self.scores, self.weights, self.positives, np.zeros_like(self.columns), 1)

    def for_each_entry(self, per_column: Array) -> Array:
        """Each entry's value of its column."""
        return np.repeat(per_column, self.sizes)

    def totals(self, values: Floats) -> Floats:
        """The sum of `values` in each column."""
        if self.sizes.all():
            return np.add.reduceat(values, self.edges[:-1])
        totals = np.zeros(self.count)
        is_occupied = self.sizes > 0
        totals[is_occupied] = np.add.reduceat(values, self.edges[:-1][is_occupied])
        return totals

    def losses(self, log_odds: Floats) -> Floats:
        """Each column's log loss."""
        return self.totals(self.weights * softplus(log_odds) - self.positives * log_odds)

    def quantiles(self, share: float) -> Floats:
        """The score of the entry that lies this far through each column. None may be empty."""
        places = np.rint(share * (self.sizes - 1)).astype(np.intp)
        return np.asarray(self.scores[self.edges[:-1] + places])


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


def flat_columns(matrix: InMemory, numbers: Ints | None = None) -> Ints:
    """The column of each item. The columns have these `numbers`, or else their positions."""
    if numbers is None:
        numbers = np.arange(matrix.shape[1])
    columns = matrix.for_each_column(numbers.astype(np.int32))
    return np.broadcast_to(columns, matrix.items.shape).flatten()


def row_offsets(matrix: InMemory) -> Ints:
    """Where each row's items begin, and where the last row's end."""
    sizes = matrix.item_sets(Grid(matrix.shape, (1,))).sizes
    return np.append(0, np.cumsum(sizes, dtype=np.intp))


_LARGEST = np.float64(1e100)


def check_scores(scores: Backend, logits: bool) -> None:
    """Refuse scores that are not probabilities or, with `logits`, too large to square."""
    if scores.is_in_memory and _are_in_range(scores, logits):
        return
    check_probabilities(scores, "scores", logits=logits)
    if logits and (fault := first_place(scores, "scores", lambda s: np.abs(s) > _LARGEST)):
        raise ValueError(f"{fault}, which is too large to calibrate; rescale the scores")


def _are_in_range(scores: Backend, logits: bool) -> bool:
    """By the extremes, which is quicker than to search for a fault. NaN is not in range."""
    low = float(scores.items.min(initial=0))
    high = float(scores.items.max(initial=0))
    return bool(low >= -_LARGEST and high <= _LARGEST) if logits else are_probabilities(low, high)
