"""The expected score of a given selection from each set."""

import numpy as np

from fbeta._base.types import Array, Bools, Floats
from fbeta._engine.items import Items
from fbeta._engine.memory import as_floats
from fbeta._engine.sets import Batch, Sets
from fbeta._engine.streams import ArrayStream, map_batches
from fbeta._expected.criterion import Criterion
from fbeta._expected.probabilities import as_probabilities
from fbeta._expected.sets.long_kernels import item_powers, outer_sums
from fbeta._expected.sets.series import largest_small, series_scores
from fbeta._expected.sets.short_kernels import expected_of_rows, tiles_for


def expected_of_sets(values: Array, selected: Bools, sets: Sets, criterion: Criterion) -> Floats:
    """Each set's expected score. The values must have been checked."""
    objective = criterion.objective
    expected = np.empty(sets.count)

    def score_batch(batch: Batch, stream: ArrayStream) -> None:
        rows, marks = stream.items.arrays
        if stream.is_short:
            p = as_probabilities(rows, criterion.logits)
            tiles = tiles_for(objective, batch.size)
            scores = expected_of_rows(p, marks.copy(), tiles, objective.over_union, objective.empty)
            expected[batch.ids] = scores
        else:
            pairs = zip(rows, marks, strict=True)
            expected[batch.ids] = [_of_long_set(*pair, criterion) for pair in pairs]

    map_batches(score_batch, sets, Items(values, selected), threads=1)
    return expected


def _of_long_set(values: Array, selected: Bools, criterion: Criterion) -> float:
    """From four groups of cells: the large and the small items, selected and not."""
    p = as_probabilities(values, criterion.logits)
    large = np.flatnonzero(p > largest_small(p.sum()))
    large_in = p[large[selected[large]]]
    large_out = p[large[~selected[large]]]
    # `outer_sums` parts items by a value: here 1 if selected, -1 if not, and 0 to skip the large.
    side = np.where(selected, np.float64(1), np.float64(-1))
    side[large] = 0
    small_in, small_out = outer_sums(as_floats(side), as_floats(p), (-2.0, 0.0, 0.0, 2.0))

    power_sums = np.vstack([item_powers(large_in), small_in, item_powers(large_out), small_out])
    listed = np.concatenate([large_in, [0], large_out, [0]])
    edge = len(large_in) + 1 if selected.any() else 0
    return float(series_scores(criterion.objective, power_sums, listed)[edge])
