"""What `tune` maximises, as a function of the totals that a cut selects."""

from typing import NamedTuple

import numpy as np

from fbeta._base.types import Floats
from fbeta._input.truth import Unscored
from fbeta._objectives.constraints import NO_FLOORS, Floors
from fbeta._objectives.objective import Confusion, Objective
from fbeta._thresholds.totals import Totals, confusion_at


class Goal(NamedTuple):
    """An objective under floors. Running sums go from nothing selected to everything."""

    objective: Objective
    floors: Floors = NO_FLOORS
    # Only where sets share a threshold: their mean score with nothing selected.
    baseline: float | None = None

    def at_edges(self, sums: Totals, unscored: Unscored) -> Floats:
        """The objective at each cut, or -inf where it breaks a floor."""
        counts = confusion_at(sums.tp, sums.fp, sums.whole, unscored)
        if self.baseline is None:
            values = self.objective(counts)
        else:
            values = self._mean_score(self.baseline + sums.gain - sums.loss)
        return self._within_floors(values, counts, sums, sums.whole, unscored)

    def within_cells(self, sums: Totals, unscored: Unscored) -> Floats:
        """An upper bound between each two cuts: all that helps is taken, and none that harms."""
        before = Totals(sums.table[:-1])
        after = Totals(sums.table[1:])
        corner = confusion_at(after.tp, before.fp, sums.whole, unscored)
        if self.baseline is None:
            bounds = self.objective.upper_bound(corner)
        else:
            bounds = self._mean_score(self.baseline + after.gain - before.loss)
        # A cell of negatives has a corner that selects nothing, though each of its cuts does.
        if self.floors.min_precision == 0:
            corner = corner._replace(fp=after.fp)
        return self._within_floors(bounds, corner, before, sums.whole, unscored)

    def _mean_score(self, sums: Floats) -> Floats:
        return np.clip(sums, *self.objective.limits)  # Rounding can carry a long sum beyond them.

    def _within_floors(
        self, values: Floats, counts: Confusion, least: Totals, whole: Totals, unscored: Unscored
    ) -> Floats:
        if self.floors != NO_FLOORS:
            everything = whole.tp + whole.fp + unscored.absent
            values[self.floors.broken_by(counts, least.tp + least.fp, everything)] = -np.inf
        return values
