"""The result of `decide`."""

import math
from dataclasses import dataclass

import numpy as np

from fbeta._core.messages import argument, warn
from fbeta._core.objective import Objective
from fbeta._core.types import Array, Bools, Data, Floats, Ints


@dataclass(frozen=True, eq=False, repr=False)
class Decision:
    """A prediction, and the score that it can expect.

    Attributes
    ----------
    selected : bool array shaped like the probabilities
        The items to predict positive. Sparse for sparse input, lazy for Dask input, and a list
        for a list of cases of different sizes. A tensor on an accelerator gives one on its device.
    labels : ndarray or None
        With exclusive classes, each item's class. It too may be a list.
    expected : float
        The expected score, averaged over sets.
    exact : bool
        Whether no other prediction can expect more. It is not known for most averages of exclusive
        classes, for "weighted", or under ``zero_division=nan``. It is False where a mask stays
        empty for want of a ``zero_division``.
    set_keys, set_expected, set_counts : ndarray of shape (n_sets,)
        For each set: its key, column name or number; its expected score; its selected items.
        With exclusive classes the key is the class, and classes vary fastest.
    set_none : bool ndarray of shape (n_sets,), or None
        With ``none_label``, whether each set's prediction includes the label for nothing.

    Examples
    --------
    >>> import fbeta
    >>> fbeta.decide([0.9, 0.4, 0.1])
    Decision(selected 1 of 3, expected=0.756, sets=1, exact=True)
    """

    selected: Data
    labels: Data
    expected: float
    exact: bool
    set_keys: Array
    set_expected: Floats
    set_counts: Ints
    set_none: Bools | None = None

    def __repr__(self) -> str:
        cases = self.selected if isinstance(self.selected, list) else [self.selected]
        items = sum(math.prod(case.shape) for case in cases)
        return (
            f"Decision(selected {self.set_counts.sum():,} of {items:,}, "
            f"expected={self.expected:.4g}, sets={len(self.set_keys):,}, exact={self.exact})"
        )


def warn_of_empty_sets(objective: Objective, chance_of_none: Floats) -> None:
    """Say so if the default ``zero_division`` forces a selection from sets that look empty."""
    if objective.warns and (likely := np.count_nonzero(chance_of_none > 0.5)):
        many = len(chance_of_none) > 1
        which = f"{likely} of {len(chance_of_none)} sets are" if many else "this set is"
        warn(
            f"{which} more likely empty than not, but by default an empty prediction scores 0 even "
            "when it is right, so unlikely items are selected. Baskets usually want "
            f"{argument('zero_division', 1)}; {argument('zero_division', 0)} keeps this result "
            "without the warning"
        )
