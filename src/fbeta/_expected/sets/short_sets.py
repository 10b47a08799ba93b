"""The best selection from each of many short sets."""

import numpy as np

from fbeta._base.types import Array, Bools, Floats
from fbeta._engine.memory import as_floats
from fbeta._expected.criterion import Criterion
from fbeta._expected.probabilities import as_probabilities
from fbeta._expected.sets.expectation import NONE, WORK_ROWS
from fbeta._expected.sets.quadrature import ladder
from fbeta._expected.sets.short_kernels import decide_sorted
from fbeta._expected.sets.survey import NO_SUMS
from fbeta._input.checks import BadValueError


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
