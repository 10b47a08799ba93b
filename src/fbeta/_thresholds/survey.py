"""The first pass over long sets of labelled scores: a histogram (docs/math.md, "Thresholds")."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from fbeta._core.arrays import as_floats, read_only
from fbeta._core.buckets import count_codes, grid_codes, order_key, shift_for, tabulate
from fbeta._core.checks import BadValueError
from fbeta._core.labels import distinct_labels, is_positive
from fbeta._core.narrowing import merge_cells
from fbeta._core.streams import Chunk, Stream
from fbeta._core.types import Array, Floats
from fbeta._thresholds.cuts import sort_rows
from fbeta._thresholds.goal import FP, TP, Contribution, Goal

SAMPLE_SIZE = 256
_FEWEST_POSITIVES = 16  # For a sample to say where the best cut is.
_WIDEST = 1e250  # Leaves room for a bucket beyond it, among the keys.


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
        """A grid for `items` scores like these, which ignores their outliers."""
        scores = np.sort(np.clip(np.nan_to_num(sample.astype(np.float64)), -_WIDEST, _WIDEST))
        sizes = np.abs(scores[scores != 0])
        if len(sizes) == 0:
            scores = sizes = np.ones(1)
        outliers = len(scores) // 200
        floor = order_key(np.partition(sizes, len(sizes) // 50)[len(sizes) // 50] / 2, 0)
        low, high = order_key(scores[outliers], floor), order_key(scores[-1 - outliers], floor)
        # About √n buckets balance the table's cost against that of the items left open.
        shift = shift_for(low, high, min(max(int(4 * items**0.5), 256), 1 << 16))
        return cls(floor, shift, (low >> shift) - 1, (high >> shift) - (low >> shift) + 3)

    def ranges(self) -> Floats:
        """The lowest and the highest score of each bucket."""
        keys = (self.first + np.arange(1, self.size)) << self.shift
        edges = (np.abs(keys) + self.floor).view(np.float64) * np.where(keys > 0, 1, -1)
        with np.errstate(under="ignore"):
            highs = np.nextafter(edges, -np.inf)
        return np.column_stack([np.append(-np.inf, edges), np.append(highs, np.inf)])


def grids_for(stream: Stream, contribution: Contribution, focus: Goal | None) -> list[ScoreGrid]:
    """A grid for each set: over all its scores, or only those where `focus` seems to need one."""
    size = stream.shape[1]
    scores, truth, *_ = stream.sample(max(SAMPLE_SIZE, int(size**0.5)))
    if focus is None:
        return [ScoreGrid.around(row, size) for row in scores]
    _, ordered, sums = sort_rows((scores, truth), contribution)
    return [
        ScoreGrid.around(_contested(*row, focus), size) for row in zip(ordered, sums, strict=True)
    ]


def _contested(scores: Floats, sums: Floats, goal: Goal) -> Floats:
    """The sampled scores, less the low ones that a single bucket should be enough to rule out."""
    tp, fp, positives, of_counts = sums[:, TP], sums[:, FP], sums[-1, TP], goal.measure.of_counts
    if positives < _FEWEST_POSITIVES or goal.constraints:
        return scores
    best = of_counts(tp, fp, positives - tp)
    floor = best.max() * (1 - 2 / tp[best.argmax()] ** 0.5)  # About three standard errors.
    # Lower down, even all the positives could not make up for the negatives selected.
    return np.compress(of_counts(positives, fp[:-1], 0) >= floor, scores)


class _Summary(NamedTuple):
    tables: list[Array]
    labels: frozenset[Any]


def survey(
    stream: Stream, contribution: Contribution, grids: Sequence[ScoreGrid], *, plain: bool
) -> tuple[list[Floats], frozenset[Any]]:
    """Each set's cells, one a bucket from high scores to low, and the label values seen.

    With `plain` items, which have no weights, counting is enough and several times as fast. The
    cells then span their buckets, rather than their items.
    """
    summarise = partial(_summarise, contribution, grids, plain)
    tables, labels = stream.fold(summarise, partial(_merge, plain))
    if plain:
        tables = [
            np.column_stack([grid.ranges(), counts[:, 0] + counts[:, 1], counts[:, ::-1]])
            for grid, counts in zip(grids, tables, strict=True)
        ]
    return [table[::-1] for table in tables], labels


def _summarise(
    contribution: Contribution, grids: Sequence[ScoreGrid], plain: bool, chunk: Chunk
) -> _Summary:
    tables: list[Array] = []
    labels = frozenset[Any]()
    for row, grid in enumerate(grids):
        scores, truth = as_floats(chunk[0][row]), np.ascontiguousarray(chunk[1][row])
        codes = np.empty(len(scores), np.uint32)
        if not grid_codes(scores, *grid, codes):
            raise BadValueError
        labels |= distinct_labels(truth)
        if plain:
            positive = read_only(is_positive(truth, contribution.pos_label))
            tables.append(count_codes(codes, positive, grid.size).astype(np.int64))
        else:
            amounts = contribution(scores, truth, *(array[row] for array in chunk[2:]))
            tables.append(tabulate(codes, scores, amounts, grid.size))
    return _Summary(tables, labels)


def _merge(plain: bool, first: _Summary, second: _Summary) -> _Summary:
    pairs = zip(first.tables, second.tables, strict=True)
    tables = [one + other if plain else merge_cells(one, other) for one, other in pairs]
    return _Summary(tables, first.labels | second.labels)
