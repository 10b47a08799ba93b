"""The best selection from each of many short sets."""

import numpy as np

from fbeta._core.arrays import as_floats
from fbeta._core.checks import BadValueError
from fbeta._core.types import Array, Bools, Floats
from fbeta._expected.probabilities import as_probabilities
from fbeta._expected.request import Request
from fbeta._expected.short_kernels import best_of_rows, mark_rows, tiles_for


def decide_short(rows: Array, request: Request, selected: Bools) -> Floats:
    """Mark each row's best items in `selected`; return the outcomes, a column a set."""
    values = as_floats(rows)
    ordered = p = np.sort(values)
    if values.size:
        low, high = float(ordered[:, 0].min()), float(ordered[:, -1].max())
        if not request.accepts(low, high):
            raise BadValueError
        if request.logits or values.dtype != np.float64 or low < 0 or high > 1:
            p = as_probabilities(ordered, request.logits)
    measure, size = request.measure, values.shape[1]
    outcomes = best_of_rows(
        p.astype(np.float64, copy=False),
        tiles_for(measure, size),
        measure.b,
        measure.jaccard,
        measure.empty,
        *request.limits(size),
    )
    mark_rows(values, ordered, outcomes[0].astype(np.int64), selected)
    return outcomes
