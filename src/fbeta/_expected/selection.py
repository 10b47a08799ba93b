"""The expected score of a given selection from each set."""

import numpy as np

from fbeta._core.arrays import as_floats
from fbeta._core.sets import Batch, Sets
from fbeta._core.streams import ArrayStream, map_batches
from fbeta._core.types import Array, Bools, Floats
from fbeta._expected.long_kernels import item_powers, outer_sums
from fbeta._expected.probabilities import as_probabilities
from fbeta._expected.request import Request
from fbeta._expected.series import largest_small, series_scores
from fbeta._expected.short_kernels import expected_of_rows, tiles_for


def expected_of_sets(
    values: Array, selected: Bools, sets: Sets, request: Request, threads: int = 1
) -> Floats:
    """Each set's expected score. The values must have been checked."""
    measure, expected = request.measure, np.empty(sets.count)

    def evaluate(batch: Batch, stream: ArrayStream) -> None:
        rows, marks = stream.arrays
        if batch.is_short:
            p, tiles = as_probabilities(rows, request.logits), tiles_for(measure, batch.size)
            scores = expected_of_rows(p, marks.copy(), tiles, measure.jaccard, measure.empty)
            expected[batch.ids] = scores
        else:
            expected[batch.ids] = [
                _of_long_set(*pair, request) for pair in zip(rows, marks, strict=True)
            ]

    map_batches(evaluate, sets, [values, selected], threads)
    return expected


def _of_long_set(values: Array, selected: Bools, request: Request) -> float:
    """From four groups of cells: the large and the small items, selected and not."""
    p = as_probabilities(values, request.logits)
    large = np.flatnonzero(p > largest_small(p.sum()))
    side = np.where(selected, np.float64(1), np.float64(-1))
    side[large] = 0
    small_in, small_out = outer_sums(as_floats(side), as_floats(p), (-2.0, 0.0, 0.0, 2.0))
    large_in, large_out = p[large[selected[large]]], p[large[~selected[large]]]
    edge = len(large_in) + 1 if selected.any() else 0
    sums = np.vstack([item_powers(large_in), small_in, item_powers(large_out), small_out])
    listed = np.concatenate([large_in, [0], large_out, [0]])
    return float(series_scores(request.measure, sums, listed)[edge])
