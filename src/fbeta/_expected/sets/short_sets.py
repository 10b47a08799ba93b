"""The best selection from each of many short sets."""

from fbeta._base.types import Array, Bools, Floats
from fbeta._engine.memory import as_floats
from fbeta._expected.criterion import Criterion
from fbeta._expected.probabilities import as_probabilities
from fbeta._expected.sets.short_kernels import best_sizes, extremes, mark_rows, tiles_for
from fbeta._input.checks import BadValueError


def decide_short(rows: Array, criterion: Criterion, selected: Bools) -> Floats:
    """Mark each row's best items in `selected`; return the `Outcomes`, a column a set."""
    values = as_floats(rows)
    ordered = values.copy()
    ordered.sort()
    low, high = extremes(ordered)
    if not criterion.accepts(low, high):
        raise BadValueError
    p = ordered
    if criterion.logits or values.itemsize < 8 or low < 0 or high > 1:
        p = as_probabilities(ordered, criterion.logits)

    objective = criterion.objective
    size = values.shape[1]
    least, most = criterion.item_limits.within(size)
    tiles = tiles_for(objective, size)
    outcomes = best_sizes(p, tiles, objective.b, objective.over_union, objective.empty, least, most)
    mark_rows(values, ordered, outcomes[0], selected)
    return outcomes
