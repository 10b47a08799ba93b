"""The result of `decide`.

What makes one selection from a set better than another, and which are allowed.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fbeta._core.constraints import NO_ITEM_LIMITS, ItemLimits
from fbeta._core.measures import Objective, Overlap, require_overlap
from fbeta._core.messages import argument, warn
from fbeta._core.types import Array, Bools, Data, Floats, Ints
from fbeta._data.checks import SLACK
from fbeta._data.task import Task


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


# The nearest values that do not pass as probabilities.
BELOW_VALID = math.nextafter(-SLACK, -1)
ABOVE_VALID = math.nextafter(1 + SLACK, 2)


class Criterion(NamedTuple):
    """The part of a task that each set's search needs. It has no data, so it travels light."""

    objective: Overlap
    logits: bool = False
    item_limits: ItemLimits = NO_ITEM_LIMITS

    @classmethod
    def of(cls, task: Task) -> "Criterion":
        """That of a task."""
        return cls(
            require_overlap(task.objective, "an expected score"), task.logits, task.item_limits
        )

    def never_empty(self) -> "Criterion":
        """The same, except that selecting nothing never pays."""
        return self._replace(objective=replace(self.objective, zero_division=0.0))

    @property
    def valid_range(self) -> tuple[float, float]:
        """Valid values lie strictly between these two."""
        return (-math.inf, math.inf) if self.logits else (BELOW_VALID, ABOVE_VALID)


class Outcomes(NamedTuple):
    """For each set, what its best selection comes to. Kernels give these as the rows of a table."""

    counts: Floats
    expected: Floats
    chance_of_none: Floats
