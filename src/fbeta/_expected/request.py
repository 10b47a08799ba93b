"""What a call to `decide` asks of each set."""

import math
from typing import NamedTuple, Self

from fbeta._core.checks import are_probabilities
from fbeta._core.measure import Measure
from fbeta._core.messages import argument
from fbeta._core.scalars import check_flag, check_integer
from fbeta._core.scale import warn_of_probabilities_as_logits
from fbeta._core.types import Array


class Request(NamedTuple):
    """The measure, the scale of the input, and the limits on a selection's size."""

    measure: Measure
    logits: bool = False
    min_items: int = 0
    max_items: int | None = None

    @classmethod
    def parse(
        cls, measure: Measure, logits: object, min_items: object = 0, max_items: object = None
    ) -> Self:
        """Check a user's arguments."""
        least = check_integer(min_items, "min_items")
        most = None if max_items is None else check_integer(max_items, "max_items")
        if most is not None and most < least:
            raise ValueError(
                f"{argument('max_items')} is {most}, so {argument('min_items')} cannot be {least}"
            )
        return cls(measure, check_flag(logits, "logits"), least, most)

    def limits(self, size: int) -> tuple[int, int]:
        """The fewest and the most items to select from a set of `size`."""
        most = size if self.max_items is None else min(self.max_items, size)
        return min(self.min_items, size), most

    def accepts(self, low: float, high: float) -> bool:
        """Whether values from `low` to `high` are valid input."""
        if self.logits:
            return math.isfinite(low) and math.isfinite(high)
        return are_probabilities(low, high)

    def check_scale(self, values: Array) -> None:
        """Warn if what should be logits looks like probabilities."""
        if self.logits:
            warn_of_probabilities_as_logits(values)
