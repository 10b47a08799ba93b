"""The best selection from each set, while it is in cache (docs/math.md, "The band")."""

import numpy as np

from fbeta._core.jit import bare_kernel
from fbeta._core.lanes import AHEAD, LANES, load, maximum, prefetch, spread, store, total, where
from fbeta._core.memory import as_floats
from fbeta._core.types import Array, Bools, Floats, Ints
from fbeta._data.checks import BadValueError
from fbeta._decide.criterion import Criterion
from fbeta._decide.sets.band_kernels import HIGH, UNSETTLED, decide_rows
from fbeta._decide.sets.expectation import COUNT, WORK_ROWS, decay
from fbeta._decide.sets.quadrature import ladder
from fbeta._decide.sets.survey import BLOCK, NO_SUMS, SMALL, SUMS_SHAPE

_LEAST_WIDTH = int(1.5 / SMALL)  # More than the items that can be too large for the series.
_POOLED_SHARE = 16
_HOPELESS = 700.0  # Odds of exp(-700) count as none.


def decide_medium(rows: Array, criterion: Criterion, selected: Bools) -> Floats:
    """Mark each row's best items in `selected`; return the results of `decide_rows`."""
    return decide_by_band(kernel_probabilities(rows, criterion), NO_SUMS, criterion, selected)


def decide_by_band(rows: Floats, outer: Floats, criterion: Criterion, selected: Bools) -> Floats:
    """The same for probabilities, beside which the set has items with the power sums `outer`."""
    objective = criterion.objective
    size = rows.shape[1] + int(outer[0, 0] + outer[1, 0])
    least, most = criterion.item_limits.within(size)
    results = np.empty((HIGH + 1, len(rows)))
    decide_rows(
        rows,
        outer,
        float(objective.b),
        objective.over_union,
        -1.0 if least else float(objective.empty),
        ladder(),
        *workspace(size),
        np.empty(rows.shape[1] // _POOLED_SHARE, rows.dtype),
        selected,
        results,
    )
    if least > 1 or most < size:  # The best of all selections stands only if it is allowed.
        counts = results[COUNT]
        counts[(counts < least) | (counts > most)] = UNSETTLED
    return results


def kernel_probabilities(values: Array, criterion: Criterion) -> Floats:
    """Probabilities that a kernel has yet to check and clip. Only logits are copied."""
    if not criterion.logits:
        return as_floats(values)
    p = np.empty(values.shape)
    if not _sigmoid(as_floats(values).reshape(-1), p.reshape(-1)):
        raise BadValueError
    return as_floats(p)


@bare_kernel
def _sigmoid(logits: Floats, p: Floats) -> bool:
    """Write the probabilities, and say whether all the logits are finite."""
    zeros = spread(0.0)
    for at in range(0, len(logits), LANES):
        prefetch(logits, at + AHEAD)
        x = load(logits, at, 0.0)
        zeros += x * 0.0
        size = maximum(x, 0.0 - x)
        odds = where(size < _HOPELESS, decay(size)[0], 0.0)
        store(p, at, where(x > 0.0, 1.0, odds) / (1.0 + odds))
    return total(zeros) == 0


def workspace(size: int) -> tuple[Floats, Floats, Ints]:
    """The sums, the work array and the positions, for a set of `size`."""
    # The band is sorted in quadratic time, so a wider one would cost more than the passes.
    width = max(_LEAST_WIDTH, int(16 * size**0.5))
    return np.empty(SUMS_SHAPE), np.empty((WORK_ROWS, width)), np.empty(BLOCK + 1, np.uint32)
