"""Expected scores of a long set from its cells (docs/math.md, "Long sets")."""

import numpy as np

from fbeta._core.buckets import running_sums
from fbeta._core.overlap import Overlap
from fbeta._core.types import Floats
from fbeta._decide.sets.long_kernels import edge_scores
from fbeta._decide.sets.quadrature import T, U, nodes_for
from fbeta._decide.sets.survey import POWERS, SMALL

_NEGLIGIBLE_EXPONENT = 40


def largest_small(total: float) -> float:
    """The largest probability that the series can take, if all of them sum to `total`."""
    return SMALL * max(total, 1.0)


def series_scores(objective: Overlap, sums: Floats, large: Floats) -> Floats:
    """The expected score of selecting no cell, the first, the first two, and so on.

    A row of `sums` is a cell's count and power sums. `large` is the probability of the cell's
    items if they are too large for the series, and then all equal; otherwise 0.
    """
    sizes = sums[:, 0].cumsum()
    total = float(sums[:, 1].sum())
    size = int(sizes[-1]) if len(sizes) else 0
    nodes = nodes_for(objective, size)
    # Nodes at which the product over all items has died away add nothing.
    decay = (total - 1) * nodes[U] - np.log(nodes[T] * (size + 1) * (1 + objective.b))
    nodes = np.ascontiguousarray(nodes[:, decay < _NEGLIGIBLE_EXPONENT])
    is_large = large > 0
    small = running_sums(np.where(is_large[:, None], 0.0, sums[:, 1:]))
    listed = np.column_stack([large, sums[:, 0]])
    scores = edge_scores(sizes, small, listed, nodes, objective.b, objective.over_union)
    of_nothing = 0.0
    if objective.empty:
        of_nothing = objective.empty * chance_of_none(sums, large)
    return np.append(of_nothing, scores)


def chance_of_none(sums: Floats, large: Floats) -> float:
    """The chance that no item is positive."""
    is_large = large > 0
    series = sums[~is_large, 1:].sum(axis=0) / np.arange(1, POWERS + 1)
    with np.errstate(divide="ignore", under="ignore"):
        log_large = (sums[is_large, 0] * np.log1p(-large[is_large])).sum()
        return float(np.exp(log_large - series.sum()))
