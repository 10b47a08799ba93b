"""What makes one selection from a set better than another, and which are allowed."""

import math
from dataclasses import replace
from typing import NamedTuple

from fbeta._core.constraints import NO_ITEM_LIMITS, ItemLimits
from fbeta._core.overlap import Overlap, require_overlap
from fbeta._core.types import Floats
from fbeta._data.checks import SLACK
from fbeta._data.task import Task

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
