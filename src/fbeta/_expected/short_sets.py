"""The best selection from each of many short sets."""

from fbeta._core.arrays import as_floats
from fbeta._core.checks import BadValueError
from fbeta._core.types import Array, Bools, Floats
from fbeta._expected.probabilities import as_probabilities
from fbeta._expected.request import Request
from fbeta._expected.short_kernels import best_of_rows, extremes, mark_rows, tiles_for


def decide_short(rows: Array, request: Request, selected: Bools) -> Floats:
    """Mark each row's best items in `selected`; return the outcomes, a column a set."""
    values = as_floats(rows)
    ordered = p = values.copy()
    ordered.sort()
    low, high = extremes(ordered)
    if not request.accepts(low, high):
        raise BadValueError
    if request.logits or values.itemsize < 8 or low < 0 or high > 1:
        p = as_probabilities(ordered, request.logits)
    measure, size = request.measure, values.shape[1]
    outcomes = best_of_rows(
        p,
        tiles_for(measure, size),
        measure.b,
        measure.jaccard,
        measure.empty,
        *request.limits(size),
    )
    mark_rows(values, ordered, outcomes[0], selected)
    return outcomes
