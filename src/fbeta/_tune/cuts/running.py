"""Running totals over items that are in one order, and belong to groups that it mixes."""

import numpy as np

from fbeta._core.types import Floats, Ints


def running_total(start: float, steps: Floats) -> Floats:
    """The total before any of the steps, and after each."""
    return np.append(start, steps).cumsum()


class Members:
    """Items that belong to groups, and come in one order that mixes the groups."""

    def __init__(self, groups: Ints) -> None:
        self.groups = groups
        narrow = groups.astype(np.min_scalar_type(groups.max(initial=0)))
        self._order = np.argsort(narrow, kind="stable")
        self._starts = np.flatnonzero(np.diff(groups[self._order], prepend=-1))

    def running(self, amounts: Floats) -> Floats:
        """For each item, the total of its group up to and including it."""
        totals = running_total(0.0, amounts[self._order])
        sizes = np.diff(self._starts, append=len(amounts))
        running = np.empty(len(amounts))
        running[self._order] = totals[1:] - np.repeat(totals[self._starts], sizes)
        return running

    def steps(self, after: Floats, at_first: Floats) -> Floats:
        """What each item changes in some rows of figures, given them after it and before any."""
        grouped = after[:, self._order]
        before = np.roll(grouped, 1, axis=1)
        before[:, self._starts] = at_first[:, self.groups[self._order[self._starts]]]
        steps = np.empty(after.shape)
        steps[:, self._order] = grouped - before
        return steps
