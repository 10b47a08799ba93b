"""What makes one selection from a set better than another, and which are allowed."""

import math
from typing import NamedTuple

import numpy as np

from fbeta._base.types import Floats
from fbeta._input.checks import SLACK, are_probabilities
from fbeta._input.task import Task
from fbeta._objectives.constraints import NO_ITEM_LIMITS, ItemLimits
from fbeta._objectives.overlap import Overlap, require_overlap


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

    def accepts(self, low: float, high: float) -> bool:
        """Whether values from `low` to `high` are valid input."""
        if self.logits:
            return math.isfinite(low) and math.isfinite(high)
        return are_probabilities(low, high)

    @property
    def valid_range(self) -> Floats:
        """Valid values lie strictly between these two."""
        if self.logits:
            return np.array([-np.inf, np.inf])
        return np.nextafter([-SLACK, 1 + SLACK], [-1, 2])


class Outcomes(NamedTuple):
    """For each set, what its best selection comes to. Kernels give these as the rows of a table."""

    counts: Floats
    expected: Floats
    chance_of_none: Floats
