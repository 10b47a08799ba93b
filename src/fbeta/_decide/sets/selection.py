"""The expected score of a given selection from each set."""

import numpy as np

from fbeta._core.items import Items
from fbeta._core.memory import read_only
from fbeta._core.sets import Batch, Sets
from fbeta._core.streams import ArrayStream, map_batches
from fbeta._core.types import Array, Bools, Floats
from fbeta._decide.criterion import Criterion
from fbeta._decide.sets.band_kernels import score_rows
from fbeta._decide.sets.medium_sets import kernel_probabilities, workspace
from fbeta._decide.sets.quadrature import ladder


def expected_of_sets(values: Array, selected: Bools, sets: Sets, criterion: Criterion) -> Floats:
    """Each set's expected score. The values must have been checked."""
    objective = criterion.objective

    def score_batch(_: Batch, stream: ArrayStream) -> Floats:
        rows, marks = stream.items.arrays
        scores = np.empty(len(rows))
        score_rows(
            kernel_probabilities(rows, criterion),
            read_only(np.ascontiguousarray(marks)),
            float(objective.b),
            objective.over_union,
            float(objective.empty),
            ladder(),
            *workspace(0),
            np.empty(0, bool),
            scores,
        )
        return scores

    expected = np.empty(sets.count)
    for ids, scores in map_batches(score_batch, sets, Items(values, selected), threads=1):
        expected[ids] = scores
    return expected
