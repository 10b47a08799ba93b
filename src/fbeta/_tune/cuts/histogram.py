"""Histograms of labelled scores, the first pass over long sets (docs/math.md, "Thresholds")."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from fbeta._core.jit import as_doubles, as_floats, bare_kernel, subkernel
from fbeta._core.measures import Confusion
from fbeta._core.narrowing import (
    COUNT,
    HIGH,
    LOW,
    Cells,
    count_codes,
    grid_codes,
    order_key,
    shift_for,
)
from fbeta._core.streams import Items, Stream
from fbeta._core.types import Array, Bools, Floats, Ints
from fbeta._data.checks import BadValueError
from fbeta._data.truth import distinct_labels
from fbeta._tune.cuts.best_cut import Goal, Totals, positives_of, sort_rows

SAMPLE_SIZE = 256
FEWEST_POSITIVES = 16  # For a sample to say where the best cut is.
_LARGE_TIE = 0.05  # As a share of the items.
_WIDEST = 1e250  # Leaves room for a bucket beyond it, among the keys.

# A cell has the columns that `Totals` names, and then the rounding error of each of its four sums.
_TP = COUNT + 1
_GAIN = _TP + 2
_LOST = _GAIN + 2
_ROW = _LOST + 4
_NO_STEPS = np.empty(0)

# Each set's negatives and positives in each bucket, then any gains and losses; and the labels seen.
BucketCounts: TypeAlias = tuple[list[Ints], frozenset[Any]]


class Histograms(NamedTuple):
    """Each set's cells, one for each bucket from high scores to low, and the label values seen."""

    cells: list[Cells]
    labels: frozenset[Any]


class ScoreGrid(NamedTuple):
    """Buckets of equal width in the scores' bits, so of equal relative width.

    The first and the last take all that lies beyond. Magnitudes up to the key `floor` count as
    zero, or the thousand empty octaves around zero would use up the buckets.
    """

    floor: int
    shift: int
    first: int
    size: int

    @classmethod
    def around(cls, sample: Array, items: int) -> Self:
        """Return a grid for `items` scores like those of the sample, but for their outliers."""
        scores = np.sort(np.clip(np.nan_to_num(sample.astype(np.float64)), -_WIDEST, _WIDEST))
        sizes = np.abs(scores[scores != 0])
        if len(sizes) == 0:
            scores = sizes = np.ones(1)
        small = len(sizes) // 50
        floor = order_key(np.partition(sizes, small)[small] / 2, 0)
        outliers = len(scores) // 200
        low = order_key(scores[outliers], floor)
        high = order_key(scores[-1 - outliers], floor)
        # About √n buckets balance the table's cost against that of the items left open.
        shift = shift_for(low, high, min(max(int(4 * items**0.5), 256), 1 << 16))
        return cls(floor, shift, (low >> shift) - 1, (high >> shift) - (low >> shift) + 3)

    def codes(self, scores: Array) -> Ints:
        """Return each score's bucket."""
        codes = np.empty(len(scores), np.uint32)
        if not grid_codes(as_floats(scores), *self, codes):
            raise BadValueError
        return codes

    def cells(self, counts: Ints) -> Cells:
        """Return ascending cells that span the buckets, given their `BucketCounts`."""
        keys = (self.first + np.arange(1, self.size)) << self.shift
        edges = (np.abs(keys) + self.floor).view(np.float64) * np.where(keys > 0, 1, -1)
        with np.errstate(under="ignore"):
            highs = np.nextafter(edges, -np.inf)
        ranges = np.column_stack([np.append(-np.inf, edges), np.append(highs, np.inf)])
        negatives, positives, *steps = counts.T
        amounts = [negatives + positives, positives, negatives, *steps]
        return Cells.of(ranges, np.column_stack(amounts))


def grids_for(stream: Stream, pos_label: Hashable, focus: Goal | None) -> list[ScoreGrid]:
    """Return a grid for each set: over all its scores, or only where `focus` needs a fine one."""
    size = stream.shape[1]
    sample = sample_of(stream)
    if focus is None:
        return [ScoreGrid.around(row, size) for row in sample.values]
    rows = sort_rows(sample, pos_label)
    return [
        ScoreGrid.around(contenders(scores, Totals(sums), focus), size)
        for scores, sums in zip(rows.scores, rows.sums.table, strict=True)
    ]


def sample_of(stream: Stream) -> Items:
    """Sample enough items of each set to place its buckets."""
    return stream.sample(max(SAMPLE_SIZE, int(stream.shape[1] ** 0.5)))


def has_large_ties(stream: Stream) -> bool:
    """Tell whether some score is so common that splitting its bucket would cost a slow pass."""
    sample = sample_of(stream).values
    _, copies = np.unique(sample, return_counts=True)
    return bool(copies.max(initial=0) > _LARGE_TIE * sample.size)


def contenders(scores: Floats, sums: Totals, goal: Goal) -> Floats:
    """Drop the sampled scores that are so low that a single bucket should rule them out."""
    whole = sums.whole
    if whole.tp[0] < FEWEST_POSITIVES or goal.floors.given:
        return scores
    values = goal.objective(Confusion(sums.tp, sums.fp, whole.tp - sums.tp, whole.fp))
    best = values.argmax()
    margin = 2 * abs(values[best]) / max(sums.tp[best], 1) ** 0.5  # About three standard errors.
    # Lower down, even all the positives could not make up for the negatives selected.
    tp, fp = np.broadcast_arrays(whole.tp, sums.fp[:-1])
    bounds = goal.objective.upper_bound(Confusion(tp, fp, np.zeros(1), whole.fp))
    return np.compress(bounds >= values[best] - margin, scores)


def counted_histograms(
    stream: Stream, pos_label: Hashable, grids: Sequence[ScoreGrid]
) -> Histograms:
    """Count unweighted items. This is several times as fast, but cells span whole buckets."""
    counts, labels = stream.reduce(partial(_count_chunk, pos_label, grids), add_counts)
    cells = [grid.cells(each)[::-1] for grid, each in zip(grids, counts, strict=True)]
    return Histograms(cells, labels)


def _count_chunk(pos_label: Hashable, grids: Sequence[ScoreGrid], chunk: Items) -> BucketCounts:
    counts: list[Ints] = []
    labels = frozenset[Any]()
    for row, grid in enumerate(grids):
        truth = np.ascontiguousarray(chunk.truth[row])
        codes = grid.codes(chunk.values[row])
        labels |= distinct_labels(truth)
        gains_and_losses: Array = np.zeros((grid.size, 0), np.int64)
        if chunk.steps is not None:
            sums = np.zeros((2 * grid.size, 2))
            _sum_steps(codes, as_doubles(chunk.steps[row]), sums.reshape(-1))
            gains_and_losses = sums[:, 0].reshape(-1, 2)
        table = count_codes(codes, positives_of(truth, pos_label), grid.size)
        counts.append(np.hstack([table, gains_and_losses]))
    return counts, labels


@bare_kernel
def _sum_steps(codes: Ints, steps: Floats, sums: Floats) -> None:
    """Add up each bucket's gains, and then its losses. Kahan's correction follows each sum."""
    for i in range(len(codes)):
        total = np.uint64(4 * codes[i] + (2 if steps[i] < 0 else 0))
        lost = total + np.uint64(1)
        step = abs(steps[i]) - sums[lost]
        before = sums[total]
        sums[total] = before + step
        sums[lost] = ((before + step) - before) - step


def add_counts(first: BucketCounts, second: BucketCounts) -> BucketCounts:
    return list(map(np.add, first[0], second[0])), first[1] | second[1]


def summed_histograms(
    stream: Stream, pos_label: Hashable, grids: Sequence[ScoreGrid]
) -> Histograms:
    """Sum any items, into cells that span just the scores that they hold."""
    cells, labels = stream.reduce(partial(_sum_chunk, pos_label, grids), _merge_cells)
    return Histograms([each[::-1] for each in cells], labels)


def _sum_chunk(pos_label: Hashable, grids: Sequence[ScoreGrid], chunk: Items) -> Histograms:
    cells = []
    labels = frozenset[Any]()
    for row, grid in enumerate(grids):
        items = chunk.at(row)
        scores = as_floats(items.values)
        codes = grid.codes(scores)
        labels |= distinct_labels(items.truth)
        steps = _NO_STEPS if items.steps is None else items.steps
        weights = np.ones(len(scores)) if items.weights is None else items.weights
        table = Cells.empty(grid.size, _ROW - COUNT).table
        positive = positives_of(items.truth, pos_label)
        _sum_items(codes, scores, positive, as_doubles(weights), as_doubles(steps), table)
        cells.append(Cells(table[:, : _GAIN if items.steps is None else _LOST].copy()))
    return Histograms(cells, labels)


def _merge_cells(first: Histograms, second: Histograms) -> Histograms:
    cells = list(map(Cells.merge, first.cells, second.cells))
    return Histograms(cells, first.labels | second.labels)


@bare_kernel
def _sum_items(
    codes: Ints, scores: Floats, positive: Bools, weights: Floats, steps: Floats, cells: Floats
) -> None:
    """Do as `tabulate` with `amounts_of`, but touch only the columns that an item adds to."""
    for i in range(len(codes)):
        if weights[i] == 0:
            continue
        cell = cells[codes[i]]
        cell[LOW] = scores[i] if scores[i] < cell[LOW] else cell[LOW]
        cell[HIGH] = scores[i] if scores[i] > cell[HIGH] else cell[HIGH]
        cell[COUNT] += 1
        _add_exactly(cell, _TP + (not positive[i]), weights[i])
        if len(steps):
            _add_exactly(cell, _GAIN + (steps[i] < 0), abs(steps[i]))


@subkernel
def _add_exactly(cell: Floats, column: int, amount: float) -> None:
    """Add by Kahan's method. Adding one value a million times would otherwise drift by 1e-11."""
    lost = column + _LOST - _TP
    step = amount - cell[lost]
    before = cell[column]
    cell[column] = before + step
    cell[lost] = (cell[column] - before) - step
