"""Floors and limits: what a selection must meet, whatever it scores."""

from typing import NamedTuple, NoReturn, Self, TypeAlias

import numpy as np

from fbeta._core.arithmetic import TIE
from fbeta._core.measures import Confusion
from fbeta._core.messages import advice, argument, check_integer
from fbeta._core.types import Bools, Floats, Ints

FLOOR_NAMES = ("min_precision", "min_recall", "max_rate")
FLOOR_CONFIDENCE = 0.9  # The default chance that the floors hold on new rows.

# A floor is one number for all the labels, or one for each.
Floor: TypeAlias = float | Floats | None


class Floors(NamedTuple):
    """The least precision and recall, and the largest share of the items to select."""

    min_precision: Floor = None
    min_recall: Floor = None
    max_rate: Floor = None
    # The chance with which they must hold on new rows. If it is None, they hold on the rows given.
    confidence: float | None = None
    skips_infeasible: bool = False
    # They are certified as if each row had come so many times, to see what more rows would do.
    copies: float = 1.0

    @property
    def given(self) -> dict[str, float | Floats]:
        """The floors that are set, by name."""
        floors = zip(FLOOR_NAMES, self, strict=False)
        return {name: floor for name, floor in floors if floor is not None}

    def of(self, ids: slice | Ints | int) -> "Floors":
        """Return the floors of one label, or those of several as a column."""
        precision, recall, rate = (
            floor[ids, None] if isinstance(floor, np.ndarray) else floor for floor in self[:3]
        )
        return self._replace(min_precision=precision, min_recall=recall, max_rate=rate)

    def broken_by(self, counts: Confusion, selected: Floats, everything: Floats) -> Bools:
        """Mark the counts that break a floor. They select `selected` out of `everything`."""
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
        least = check_integer(min_items, "min_items")
        if max_items is None:
            return cls(least)
        most = check_integer(max_items, "max_items")
        if most < least:
            raise ValueError(
                f"{argument('max_items')} is {most}, so {argument('min_items')} cannot be {least}"
            )
        return cls(least, most)

    @property
    def given(self) -> bool:
        """Whether either limit is set."""
        return self.min_items > 0 or self.max_items is not None

    def within(self, size: int) -> tuple[int, int]:
        """Return the two limits for a set of this `size`."""
        most = size if self.max_items is None else min(self.max_items, size)
        return min(self.min_items, size), most


NO_FLOORS = Floors()
NO_ITEM_LIMITS = ItemLimits()


# What the messages about floors share.


def confidence_name(value: float | None = None) -> str:
    """Spell the floors' ``confidence``. In a shell, that flag is for intervals."""
    name = advice(python="confidence", shell="floor_confidence")
    return argument(name) if value is None else argument(name, value)


def refuse_certificate(reason: str, remedy: str) -> NoReturn:
    """Refuse floors that cannot be made to hold on new rows, and say how to do without that."""
    raise ValueError(
        f"the floors cannot be certified for new rows: {reason}. {remedy}, or {waiver()}"
    )


def waiver() -> str:
    """Say how to ask for floors that hold on the tuning rows alone."""
    without = advice(python="confidence=None", shell="--floor-confidence none")
    return f"pass {without} to meet them on these rows alone"
