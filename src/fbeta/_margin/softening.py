"""Planes from mixtures of labellings. See "Wide data" in docs/math-training.md.

With many features, thousands of rows end up exactly on their margin, and the dual needs each of
them flipped in part. Whole labellings approach such shares only slowly, by averaging.
"""

import numpy as np

from fbeta._base.types import Bools, Data, Floats
from fbeta._engine.jit import vector_kernel
from fbeta._margin.matrices import stored_values

_BISECTIONS = 52
_SOFTENING = 30.0


def softening_step(X: Data, C: float) -> float | None:
    """A multiple of the change in a row's share that would move its own score by 1."""
    values = stored_values(X)
    curvature = C * float(values @ values) / X.shape[0]
    return _SOFTENING / curvature if curvature else None


def soften(flipped: Bools, gains: Floats, truth: Bools, guide: Floats, step: float) -> Floats:
    """The shares in [0, 1] nearest to ``guide + step * gains`` with the counts of `flipped`.

    They are a mean of labellings that all have the loss of `flipped`, so their plane is valid.
    """
    shares = np.zeros(len(gains))
    for members in (truth, ~truth):
        _project(flipped, gains, members, guide, step, shares)
    return shares


@vector_kernel
def _project(
    flipped: Bools, gains: Floats, members: Bools, guide: Floats, step: float, shares: Floats
) -> None:
    wanted = 0
    edge = np.inf
    for item in range(len(gains)):
        if flipped[item] and members[item]:
            wanted += 1
            edge = min(edge, gains[item])
    # Measured from the last flipped item, the shift that restores the count is within ±1.
    items = np.empty(len(gains), np.int64)
    values = np.empty(len(gains))
    size = 0
    for item in range(len(gains)):
        value = guide[item] + step * (gains[item] - edge)
        if value >= 2 and members[item]:
            shares[item] = 1.0
            wanted -= 1
        elif value > -1 and members[item]:
            items[size] = item
            values[size] = value
            size += 1
    # The items that are left share the rest of the count. Bisect for the shift that gives it.
    shift = 0.0
    reach = 0.5
    for _ in range(_BISECTIONS):
        total = 0.0
        for at in range(size):
            total += min(max(values[at] - shift, 0.0), 1.0)
        shift += reach if total > wanted else -reach
        reach /= 2
    for at in range(size):
        shares[items[at]] = min(max(values[at] - shift, 0.0), 1.0)
