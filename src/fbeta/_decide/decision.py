"""What `decide` asks of each set, what it finds there, and the `Decision` that it returns."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fbeta._core.arithmetic import ratio
from fbeta._core.constraints import NO_ITEM_LIMITS, ItemLimits
from fbeta._core.measures import FBeta, Objective, Overlap, Precision, Recall, require_overlap
from fbeta._core.messages import argument, warn
from fbeta._core.types import Array, Bools, Data, Floats, Ints
from fbeta._data.checks import SLACK, BadValueError, check_probabilities
from fbeta._data.task import Task

# The nearest values that do not pass as probabilities.
BELOW_VALID = math.nextafter(-SLACK, -1)
ABOVE_VALID = math.nextafter(1 + SLACK, 2)
_BETA_OF_RECALL = 1e15  # F-beta then differs from recall by less than rounding does.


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


class Criterion(NamedTuple):
    """The part of a task that a set's search needs. It holds no data, so it is cheap to pickle."""

    objective: Overlap
    logits: bool = False
    item_limits: ItemLimits = NO_ITEM_LIMITS

    @classmethod
    def of(cls, task: Task) -> "Criterion":
        """Take it from a task, and refuse any measure but F-beta and Jaccard."""
        objective = require_overlap(task.objective, "an expected score")
        return cls(objective, task.logits, task.item_limits)

    def never_empty(self) -> "Criterion":
        """Return the criterion under which selecting nothing never pays."""
        return self._replace(objective=replace(self.objective, zero_division=0.0))

    @property
    def valid_range(self) -> tuple[float, float]:
        """Valid values lie strictly between these two."""
        return (-math.inf, math.inf) if self.logits else (BELOW_VALID, ABOVE_VALID)


class Outcomes(NamedTuple):
    """For each set: its selection's size and expected score, and its chance of having no positive.

    Kernels write these as the rows of a table, in this order.
    """

    counts: Floats
    expected: Floats
    chance_of_none: Floats


def as_overlap(objective: Objective) -> Overlap:
    """Return the measure in the form that expected scores take.

    Precision and recall are F-beta at the two ends of beta. They are undefined more often than it
    is, which `mean_expected` allows for.
    """
    if isinstance(objective, Overlap):
        return objective
    if not isinstance(objective, Precision | Recall):
        raise ValueError(
            f"an expected score takes F-beta, Jaccard, precision or recall, not {objective.name}"
        )
    beta = 0.0 if isinstance(objective, Precision) else _BETA_OF_RECALL
    return FBeta(beta, objective.zero_division)


def mean_expected(task: Task, outcomes: Outcomes, mass: Floats | None = None) -> float:
    """Average the expected scores. "weighted" goes by each set's `mass`, its expected positives."""
    objective = task.objective
    expected = outcomes.expected
    if not isinstance(objective, Overlap):
        further = _chance_undefined(objective, outcomes) - _chance_undefined(FBeta(), outcomes)
        expected = expected + objective.empty * further
    if task.average == "weighted" and mass is not None and mass.any():
        return objective.mean(expected, mass)
    if not objective.skips_undefined:
        return objective.mean(expected)
    # Under NaN a set counts only if its score is defined, and a case if any of its sets does.
    by_case = -1, task.sets_a_case
    chance_to_count = 1 - _chance_undefined(objective, outcomes).reshape(by_case)
    case_means = ratio(expected.reshape(by_case).sum(axis=1), chance_to_count.sum(axis=1))
    return objective.mean(case_means, 1 - np.prod(1 - chance_to_count, axis=1))


def _chance_undefined(objective: Objective, outcomes: Outcomes) -> Floats:
    if isinstance(objective, Recall):
        return outcomes.chance_of_none
    if_unselected = 1.0 if isinstance(objective, Precision) else outcomes.chance_of_none
    return np.where(outcomes.counts > 0, 0.0, if_unselected)


def warn_of_empty_sets(objective: Objective, chance_of_none: Floats) -> None:
    """Warn if the default ``zero_division`` forces a selection from sets that look empty."""
    if objective.warns and (likely := np.count_nonzero(chance_of_none > 0.5)):
        many = len(chance_of_none) > 1
        which = f"{likely} of {len(chance_of_none)} sets are" if many else "this set is"
        warn(
            f"{which} more likely empty than not, but by default an empty prediction scores 0 even "
            "when it is right, so unlikely items are selected. Baskets usually want "
            f"{argument('zero_division', 1)}; {argument('zero_division', 0)} keeps this result "
            "without the warning"
        )


@contextmanager
def locating_bad_probabilities(task: Task) -> Iterator[None]:
    """Turn a kernel's `BadValueError` into an error that names the place in the user's array."""
    try:
        yield
    except BadValueError:
        check_probabilities(task.values, task.values.name, logits=task.logits)
        raise
