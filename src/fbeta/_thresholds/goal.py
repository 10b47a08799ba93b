"""What `tune` maximises, and under which constraints."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fbeta._core.labels import is_positive
from fbeta._core.measure import TIE, Measure, ratio
from fbeta._core.scalars import check_number
from fbeta._core.types import Array, Floats

# What an item adds when it is selected. The last two only where sets share a threshold: the rise
# or the fall in the mean of their scores.
ITEMS, TP, FP, GAIN, LOSS = range(5)


@dataclass(frozen=True)
class Contribution:
    """Turns items (scores, truth, and perhaps weights and steps) into the amounts above."""

    pos_label: Hashable = None

    def __call__(
        self, scores: Array, truth: Array, weights: Array | None = None, steps: Array | None = None
    ) -> Floats:
        """The amounts, along a new last axis."""
        amounts = np.empty((*scores.shape, 3 if steps is None else 5))
        positive = is_positive(truth, self.pos_label)
        amounts[..., ITEMS] = 1 if weights is None else weights > 0
        amounts[..., TP] = positive if weights is None else positive * weights
        amounts[..., FP] = ~positive if weights is None else ~positive * weights
        if steps is not None:
            amounts[..., GAIN], amounts[..., LOSS] = np.maximum(steps, 0), np.maximum(-steps, 0)
        return amounts


class Unscored(NamedTuple):
    """Weight that no threshold can select, for one set or as a column for many."""

    missed: Floats  # Positives.
    absent: Floats  # Entries that a sparse matrix does not store, positive or not.


@dataclass(frozen=True)
class Goal:
    """An objective and constraints, as functions of the amounts that a cut selects."""

    measure: Measure
    min_precision: float | None = None
    min_recall: float | None = None
    max_rate: float | None = None
    maximise: str = "score"
    # Set only where sets share a threshold: their mean score with nothing selected.
    empty_mean: float | None = None

    @classmethod
    def parse(cls, measure: Measure, **constraints: object) -> Self:
        """Check a user's ``min_precision``, ``min_recall`` and ``max_rate``."""
        precision, recall, rate = (
            None if constraints[name] is None else check_number(constraints[name], name, 0, 1)
            for name in ("min_precision", "min_recall", "max_rate")
        )
        return cls(measure, precision, recall, rate)

    @property
    def constraints(self) -> dict[str, float]:
        """Those that are set, by name."""
        named = {name: getattr(self, name) for name in ("min_precision", "min_recall", "max_rate")}
        return {name: value for name, value in named.items() if value is not None}

    def at_edges(self, sums: Floats, unscored: Unscored) -> Floats:
        """The objective at each cut, or -inf where it breaks a constraint.

        `sums` has the shape (..., cuts, amounts), and runs from nothing selected to everything.
        """
        return self._value(sums, sums, sums[..., -1:, :], unscored)

    def within_cells(self, sums: Floats, unscored: Unscored) -> Floats:
        """An upper bound between each two cuts: all that helps is taken, and none that harms."""
        return self._value(sums[1:], sums[:-1], sums[-1:], unscored)

    def _value(self, helps: Floats, harms: Floats, total: Floats, unscored: Unscored) -> Floats:
        tp, fp, positives = helps[..., TP], harms[..., FP], total[..., TP] + unscored.missed
        if self.maximise == "precision":
            value = ratio(tp, tp + fp)
        elif self.maximise == "recall":
            value = ratio(tp, positives)
        elif self.empty_mean is not None:
            value = np.clip(self.empty_mean + helps[..., GAIN] - harms[..., LOSS], 0, 1)
        else:
            value = self.measure.of_counts(tp, fp, positives - tp)

        if self.min_precision is not None:
            low = tp < self.min_precision * (1 - TIE) * (tp + fp)
            value[low | (helps[..., ITEMS] == 0)] = -np.inf
        if self.min_recall is not None:
            value[tp < self.min_recall * (1 - TIE) * positives] = -np.inf
        if self.max_rate is not None:
            weight = total[..., TP] + total[..., FP] + unscored.absent
            value[harms[..., TP] + fp > self.max_rate * (1 + TIE) * weight] = -np.inf
        return value


def first_best(values: Floats) -> Array:
    """Along the last axis, the first value that ties with the best."""
    return np.asarray(np.argmax(values >= values.max(axis=-1, keepdims=True) * (1 - TIE), axis=-1))
