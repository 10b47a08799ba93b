"""The result of `decide`."""

from dataclasses import dataclass

import numpy as np

from fbeta._base.messages import argument, warn
from fbeta._base.types import Array, Data, Floats, Ints
from fbeta._objectives.objective import Objective


@dataclass(frozen=True, eq=False, repr=False)
class Decision:
    """A prediction, and the score that it can expect.

    Attributes
    ----------
    selected : bool array shaped like the probabilities
        The items to predict positive. Sparse for sparse input, and lazy for Dask input.
    labels : ndarray or None
        With exclusive classes, each item's class.
    expected : float
        The expected score, averaged over sets.
    exact : bool
        Whether no other prediction can expect more. It is not known for exclusive classes.
    set_keys, set_expected, set_counts : ndarray of shape (n_sets,)
        For each set: its key, column name or number; its expected score; its selected items.
        With exclusive classes the key is the class, and classes vary fastest.

    Examples
    --------
    >>> import fbeta
    >>> fbeta.decide([0.9, 0.4, 0.1])
    Decision(selected 1 of 3, expected=0.756, sets=1, exact=True)
    """

    selected: Data
    labels: Array | None
    expected: float
    exact: bool
    set_keys: Array
    set_expected: Floats
    set_counts: Ints

    def __repr__(self) -> str:
        items = np.prod(self.selected.shape, dtype=np.int64)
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
            "when it is right, so unlikely items are selected. Baskets and masks usually want "
            f"{argument('zero_division', 1)}; {argument('zero_division', 0)} keeps this result "
            "without the warning"
        )
