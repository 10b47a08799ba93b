"""`decide` among candidates of which only some have survived their conflicts."""

import numpy as np

from fbeta._core.arithmetic import first_best
from fbeta._core.measures import Overlap
from fbeta._core.types import Bools, Floats
from fbeta._decide.power_sums import item_powers, largest_small
from fbeta._decide.quadrature import expected_of_cells


def decide_survivors(proba: Floats, survives: Bools, objective: Overlap) -> tuple[Bools, float]:
    """Return the selection of survivors that expects most, and what it expects.

    The candidates are one set, and count as independent. Those that lost may still be true.
    """
    ranked = np.flatnonzero(survives)
    ranked = ranked[np.argsort(-proba[ranked], kind="stable")]
    is_large = proba > largest_small(proba.sum())

    # The survivors come first, as a cell each. The unlikely losers share the last cell.
    listed = np.append(ranked, np.flatnonzero(~survives & is_large))
    rest = item_powers(proba[~survives & ~is_large]).sum(axis=0)
    cells = np.vstack([item_powers(proba[listed]), rest])
    large = np.append(proba[listed] * is_large[listed], 0.0)
    expected = expected_of_cells(objective, cells, large)[: len(ranked) + 1]

    count = int(first_best(expected))
    selected = np.zeros(len(proba), bool)
    selected[ranked[:count]] = True
    return selected, float(expected[count])
