"""Cross-validated thresholds of a long vector, exactly, for about the price of one `tune`.

One histogram for each fold shows a narrow band of scores that holds every fold's best cut. The
rows above it, and those below, then act as one weighted row of each class.
"""

from dataclasses import replace

import numpy as np

from fbeta._core.jit import read_only
from fbeta._core.narrowing import Cells, count_codes
from fbeta._core.sets import Grid
from fbeta._core.streams import CHUNK_ITEMS
from fbeta._core.types import Array, Bools, Ints
from fbeta._data.backends import open_array
from fbeta._data.task import LabelledTask
from fbeta._data.truth import Truth, Unscored
from fbeta._tune.cuts.best_cut import Goal, Totals, open_cells
from fbeta._tune.cuts.histogram import SAMPLE_SIZE, ScoreGrid
from fbeta._tune.methods.empirical import empirical_thresholds

LONG = 1 << 18
_MOST_FOLDS = 100


def is_long_vector(task: LabelledTask, folds: Ints) -> bool:
    """Whether `cross_tune_long` applies."""
    one_vector = isinstance(task.sets, Grid) and len(task.values.shape) == 1
    is_unweighted = task.item_weights() is None and not task.truth.missed.any()
    is_long = len(folds) > LONG and folds.max() < _MOST_FOLDS
    # A certificate would count the few weighted rows as items that all come at one score.
    has_a_band = task.objective.can_be_bounded and task.floors.confidence is None
    return bool(has_a_band and one_vector and is_unweighted and is_long)


def cross_tune_long(task: LabelledTask, folds: Ints) -> Bools:
    """Return each row's prediction by the empirical threshold of the other folds."""
    scores = task.values.array
    truth = task.truth.values.array
    grid = ScoreGrid.around(scores[:: len(scores) // SAMPLE_SIZE | 1], len(scores))
    held_out = _histograms(scores, truth, folds, grid)
    training = [grid.cells(counts)[::-1] for counts in held_out.sum(axis=0) - held_out]
    low, high = _band(training, Goal(task.objective, task.floors))

    selected: Bools = scores > high
    band = np.flatnonzero((scores >= low) > selected)
    extremes = np.array([scores.min(), scores.max()])
    for fold, cells in enumerate(training):
        is_held_out = folds[band] == fold
        rows = band[~is_held_out]
        outside = [cells[cells.high < low], cells[cells.low > high]]
        found, _ = empirical_thresholds(_condensed(task, rows, outside, extremes))
        selected[band[is_held_out]] = scores[band[is_held_out]] >= found.values
    return selected


def _band(tables: list[Cells], goal: Goal) -> tuple[np.float64, np.float64]:
    """The lowest and the highest score of the cells that could hold any fold's best cut."""
    nothing = Unscored(*np.zeros((3, 1)))
    occupied = [cells.occupied() for cells in tables]
    opened = Cells.concatenate([cells[open_cells(goal, nothing, cells)] for cells in occupied])
    return opened.low.min(initial=np.inf), opened.high.max(initial=-np.inf)


def _condensed(
    task: LabelledTask, rows: Ints, outside: list[Cells], extremes: Array
) -> LabelledTask:
    """The task of these rows, and of a negative and a positive for those below and those above."""
    totals = Totals(np.array([cells.amounts.sum(axis=0) for cells in outside]))
    weights = np.append(np.ones(len(rows)), np.column_stack([totals.fp, totals.tp]))
    labels = np.append(task.truth.values.array[rows], [False, True] * 2)
    scores = np.append(task.values.array[rows], np.repeat(extremes, 2))
    truth = Truth(open_array(labels, "y_true"), missed=np.zeros(1), weights=weights)
    return replace(task.with_values(scores), truth=truth, sets=Grid.whole(scores.shape))


def _histograms(scores: Array, truth: Bools, folds: Ints, grid: ScoreGrid) -> Ints:
    """The negatives and the positives of each fold in each bucket, from low scores to high."""
    count = int(folds.max()) + 1
    total = np.zeros((grid.size * count, 2), np.int64)
    for start in range(0, len(folds), CHUNK_ITEMS):
        rows = slice(start, start + CHUNK_ITEMS)
        codes = grid.codes(scores[rows])
        codes *= count
        codes += folds[rows]
        total += count_codes(codes, read_only(np.ascontiguousarray(truth[rows])), len(total))
    return total.reshape(grid.size, count, 2).swapaxes(0, 1)
