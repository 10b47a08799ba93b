"""What a selection must meet, whatever it scores."""

from typing import NamedTuple, Self

import numpy as np

from fbeta._base.arithmetic import TIE
from fbeta._base.messages import argument
from fbeta._base.scalars import check_integer, check_number
from fbeta._base.types import Bools, Floats
from fbeta._objectives.objective import Confusion


class Floors(NamedTuple):
    """The least precision and recall, and the largest share of the items to select."""

    min_precision: float | None = None
    min_recall: float | None = None
    max_rate: float | None = None

    @classmethod
    def parse(cls, min_precision: object, min_recall: object, max_rate: object) -> "Floors":
        """Check a user's arguments."""
        if min_precision is None and min_recall is None and max_rate is None:
            return NO_FLOORS
        return cls(
            _share(min_precision, "min_precision"),
            _share(min_recall, "min_recall"),
            _share(max_rate, "max_rate"),
        )

    @property
    def given(self) -> dict[str, float]:
        """Those that are set, by name."""
        return {name: value for name, value in self._asdict().items() if value is not None}

    def broken_by(self, counts: Confusion, selected: Floats, everything: Floats) -> Bools:
        """Which counts break a floor. They select the weight `selected`, out of `everything`."""
        broken = np.zeros(counts.tp.shape, bool)
        if self.min_precision is not None:
            broken |= counts.tp < self.min_precision * (1 - TIE) * counts.selected
            broken |= counts.selected == 0
        if self.min_recall is not None:
            broken |= counts.tp < self.min_recall * (1 - TIE) * counts.positives
        if self.max_rate is not None:
            broken |= selected > self.max_rate * (1 + TIE) * everything
        return broken


class ItemLimits(NamedTuple):
    """The fewest and the most items to select from each set."""

    min_items: int = 0
    max_items: int | None = None

    @classmethod
    def parse(cls, min_items: object, max_items: object) -> Self:
        """Check a user's arguments."""
        least = check_integer(min_items, "min_items")
        if max_items is None:
            return cls(least)
        most = check_integer(max_items, "max_items")
        if most < least:
            raise ValueError(
                f"{argument('max_items')} is {most}, so {argument('min_items')} cannot be {least}"
            )
        return cls(least, most)

    def within(self, size: int) -> tuple[int, int]:
        """The two limits for a set of `size`."""
        most = size if self.max_items is None else min(self.max_items, size)
        return min(self.min_items, size), most


NO_FLOORS = Floors()
NO_ITEM_LIMITS = ItemLimits()


def _share(value: object, name: str) -> float | None:
    return None if value is None else check_number(value, name, 0, 1)
