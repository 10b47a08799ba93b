"""What `tune` maximises, as a function of the totals that a cut selects."""

from typing import NamedTuple

import numpy as np

from fbeta._core.constraints import NO_FLOORS, Floors
from fbeta._core.objective import Confusion, Objective
from fbeta._core.sets import SetIds
from fbeta._core.types import Bools, Floats
from fbeta._data.truth import Unscored
from fbeta._tune.cuts.certificates import Evidence, certified_cells, certified_edges
from fbeta._tune.cuts.totals import Totals, confusion_at


class CellValues(NamedTuple):
    """What a goal makes of one set's cells."""

    at_edges: Floats
    within: Floats  # An upper bound between each two edges.
    unsettled: Bools | bool = False  # The cells on which a certificate depends.


class Goal(NamedTuple):
    """An objective under floors. Running sums go from nothing selected to everything."""

    objective: Objective
    floors: Floors = NO_FLOORS
    # Only where sets share a threshold: their mean score with nothing selected.
    baseline: float | None = None
    # Certificates are judged as if each row had come this many times.
    copies: float = 1.0

    @property
    def can_be_narrowed(self) -> bool:
        """Whether a cell's bound can rule it out. A sum of steps always has one."""
        return self.objective.can_be_bounded or self.baseline is not None

    def of(self, ids: SetIds | int) -> "Goal":
        """With the floors of some labels only."""
        return self if self.floors is NO_FLOORS else self._replace(floors=self.floors.of(ids))

    def at_edges(self, sums: Totals, unscored: Unscored, is_edge: Bools | None = None) -> Floats:
        """The objective at each cut, or -inf where it breaks a floor."""
        counts = confusion_at(sums.tp, sums.fp, sums.whole, unscored)
        values = self._value(counts, sums, sums)
        if self.floors.confidence is not None:
            is_edge = np.ones(values.shape, bool) if is_edge is None else is_edge
            evidence = Evidence.of_draws(*self._draws(counts, sums, unscored))
            values[~certified_edges(self.floors, evidence, is_edge)] = -np.inf
        elif self.floors.given:
            everything = _everything(sums, unscored)
            values[self.floors.broken_by(counts, counts.selected, everything)] = -np.inf
        return values

    def on_cells(self, sums: Totals, unscored: Unscored) -> CellValues:
        """For one set. A cell's bound takes all in it that helps, and none that harms."""
        before = Totals(sums.table[:-1])
        after = Totals(sums.table[1:])
        corner = confusion_at(after.tp, before.fp, sums.whole, unscored)
        if self.baseline is None:
            bounds = self.objective.upper_bound(corner)
        else:
            bounds = self._value(corner, after, before)

        if self.floors.confidence is not None:
            counts = confusion_at(sums.tp, sums.fp, sums.whole, unscored)
            certified = certified_cells(self.floors, *self._draws(counts, sums, unscored))
            values = np.where(certified.edges, self._value(counts, sums, sums), -np.inf)
            return CellValues(
                values, np.where(certified.cells, bounds, -np.inf), certified.unsettled
            )
        if self.floors.given:
            # A cell of negatives has a corner that selects nothing, though each of its cuts does.
            corner = corner._replace(fp=np.where(corner.selected > 0, corner.fp, after.fp))
            least = before.tp + before.fp
            bounds[self.floors.broken_by(corner, least, _everything(sums, unscored))] = -np.inf
        return CellValues(self.at_edges(sums, unscored), bounds)

    def _value(self, counts: Confusion, helps: Totals, harms: Totals) -> Floats:
        if self.baseline is None:
            return self.objective(counts)
        # Rounding can carry a long sum beyond the limits.
        return np.asarray(np.clip(self.baseline + helps.gain - harms.loss, *self.objective.limits))

    def _draws(
        self, counts: Confusion, sums: Totals, unscored: Unscored
    ) -> tuple[Confusion, Floats]:
        """The counts that a certificate rests on, and the number of items."""
        copied = Confusion(*(self.copies * each for each in counts))
        return copied, self.copies * _everything(sums, unscored)


def _everything(sums: Totals, unscored: Unscored) -> Floats:
    """The weight of which ``max_rate`` is a share."""
    return np.asarray(sums.whole.tp + sums.whole.fp + unscored.absent)
