"""Cross-validated thresholds of a long vector, exactly, for about the price of one `tune`.

One histogram for each fold shows a narrow band of scores that holds every fold's best cut. The
rows above it, and those below, then act as one weighted row of each class.
"""

from dataclasses import asdict
from typing import Any

import numpy as np

from fbeta._assess.study import Study
from fbeta._core.arrays import as_floats, read_only
from fbeta._core.buckets import COUNT, HIGH, LOW, count_codes, grid_codes
from fbeta._core.checks import BadValueError
from fbeta._core.measure import Measure
from fbeta._core.streams import CHUNK_ITEMS
from fbeta._core.types import Bools, Ints
from fbeta._thresholds.cuts import open_cells
from fbeta._thresholds.goal import Goal, Unscored
from fbeta._thresholds.survey import SAMPLE_SIZE, ScoreGrid
from fbeta._thresholds.tune import tune

LONG = 1 << 18
_MOST_FOLDS = 100


def is_long_vector(study: Study, folds: Ints) -> bool:
    """Whether `cross_tune_long` applies, given the empirical method."""
    extras = study.keys, study.weights, study.missed
    plain = study.scores.ndim == 1 and all(each is None for each in extras)
    return bool(plain and len(folds) > LONG and folds.max() < _MOST_FOLDS)


def cross_tune_long(study: Study, folds: Ints, keywords: dict[str, Any]) -> Bools:
    """What `cross_tune` gives."""
    measure = {name: keywords.get(name, default) for name, default in asdict(Measure()).items()}
    limits = {name: keywords.get(name) for name in ("min_precision", "min_recall", "max_rate")}
    goal, scores = Goal.parse(Measure.parse(**measure), **limits), study.scores
    grid = ScoreGrid.around(scores[:: len(scores) // SAMPLE_SIZE | 1], len(scores))
    tables = _histograms(study, folds, grid)
    training, ranges = tables.sum(axis=0) - tables, grid.ranges()

    low, high = np.float64(np.inf), np.float64(-np.inf)
    for counts in training:
        cells = np.column_stack([ranges, counts.sum(axis=1), counts[:, ::-1]])[::-1]
        cells = cells[cells[:, COUNT] > 0]
        opened = cells[open_cells(goal, Unscored(np.zeros(1), np.zeros(1)), cells)]
        low, high = opened[:, LOW].min(initial=low), opened[:, HIGH].max(initial=high)

    selected: Bools = scores > high
    band = np.flatnonzero((scores >= low) > selected)
    inside, truth, fold_of = scores[band], study.truth[band], folds[band]
    outside, ends = (ranges[:, HIGH] < low, ranges[:, LOW] > high), (scores.min(), scores.max())
    for fold, counts in enumerate(training):
        train = fold_of != fold
        weights = [
            np.ones(np.count_nonzero(train)),
            *(counts[side].sum(axis=0) for side in outside),
        ]
        rule = tune(
            np.append(truth[train], [False, True] * 2),
            np.append(inside[train], np.repeat(ends, 2)),
            sample_weight=np.concatenate(weights),
            **keywords,
        )
        selected[band[~train]] = rule.predict(inside[~train])
    return selected


def _histograms(study: Study, folds: Ints, grid: ScoreGrid) -> Ints:
    """The negatives and the positives of each fold in each bucket, from low scores to high."""
    count = int(folds.max()) + 1
    total = np.zeros((grid.size * count, 2), np.int64)
    for start in range(0, len(folds), CHUNK_ITEMS):
        rows = slice(start, start + CHUNK_ITEMS)
        codes = np.empty(len(folds[rows]), np.uint32)
        if not grid_codes(as_floats(study.scores[rows]), *grid, codes):
            raise BadValueError
        codes *= count
        codes += folds[rows]
        total += count_codes(codes, read_only(np.ascontiguousarray(study.truth[rows])), len(total))
    return total.reshape(grid.size, count, 2).swapaxes(0, 1)
