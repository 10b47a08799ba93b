"""The best selection from each of many short sets."""

import numpy as np

from fbeta._core.memory import as_floats
from fbeta._core.types import Array, Bools, Floats
from fbeta._data.checks import BadValueError
from fbeta._decide.criterion import Criterion
from fbeta._decide.probabilities import as_probabilities
from fbeta._decide.sets.expectation import NONE, WORK_ROWS
from fbeta._decide.sets.quadrature import ladder
from fbeta._decide.sets.short_kernels import decide_sorted
from fbeta._decide.sets.survey import NO_SUMS


def decide_short(rows: Array, criterion: Criterion, selected: Bools) -> Floats:
    """Mark each row's best items in `selected`; return the `Outcomes`, a column a set."""
    values = as_floats(rows)
    ordered = values.copy()
    ordered.sort()
    count, size = values.shape
    objective = criterion.objective
    outcomes = np.empty((NONE + 1, count))
    is_valid = decide_sorted(
        values,
        ordered,
        as_probabilities(ordered, logits=True) if criterion.logits else ordered,
        criterion.valid_range,
        float(objective.b),
        objective.over_union,
        float(objective.empty),
        criterion.item_limits.within(size),
        ladder(),
        NO_SUMS,
        np.empty((WORK_ROWS, size + 1)),
        selected,
        outcomes,
    )
    if not is_valid:
        raise BadValueError
    return outcomes
