"""Bags of instances as a latent model: the latent choice is which instance explains a label."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fbeta._core.jit import kernel
from fbeta._core.types import Bools, Data, Floats, Ints
from fbeta._learn.margin.matrices import linear_scores, run_means, weighted_sum
from fbeta._learn.margin.rows import Rows


@dataclass(frozen=True)
class Bags(Rows):
    """Bag i is rows ``starts[i]:starts[i + 1]`` of `instances`, and is never empty.

    The model's examples are the (bag, label) pairs, bag by bag. Under label 1 a pair's features
    are those of one instance, in that label's weights; under label 0 they are zero.
    """

    starts: Ints

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, chosen: Bools) -> Self:
        sizes = np.diff(self.starts)
        rows = np.flatnonzero(np.repeat(chosen, sizes))
        return type(self)(self.instances[rows], np.r_[0, np.cumsum(sizes[chosen])])

    def shared_out(self, weights: Floats) -> Floats:
        """Each bag's weight, divided among its instances."""
        sizes = np.diff(self.starts)
        return np.repeat(weights / sizes, sizes)

    def means(self) -> Data:
        """The mean instance of each bag."""
        return run_means(self.instances, self.starts)

    def scores(self, w: Floats) -> Floats:
        """The score of each bag for each label: that of its best instance."""
        highest, _ = self.best(w, 1)
        return highest.reshape(len(self), -1)

    def best(self, w: Floats, label: int) -> tuple[Floats, Ints]:
        """Each pair's highest score, and the row of the first instance that has it."""
        scores = self._instance_scores(w)
        rows = _highest_rows(scores, self.starts)
        return label * np.take_along_axis(scores, rows, axis=0).ravel(), rows.ravel()

    def best_unless_fixed(self, w: Floats, latent: Ints, fixed: Bools) -> tuple[Floats, Ints]:
        """As `best` under label 1, but the `fixed` pairs keep their `latent` rows."""
        scores = self._instance_scores(w)
        rows = np.where(fixed, latent, _highest_rows(scores, self.starts).ravel())
        return np.take_along_axis(scores, rows.reshape(len(self), -1), axis=0).ravel(), rows

    def features(self, latent: Ints, label: int, weights: Floats) -> Floats:
        """The weighted sum of the chosen instances, label by label."""
        rows = latent.reshape(len(self), -1)
        spread = np.zeros((self.instances.shape[0], rows.shape[1]))
        np.put_along_axis(spread, rows, label * weights.reshape(rows.shape), axis=0)
        return self._instance_sum(spread)

    def _instance_scores(self, w: Floats) -> Floats:
        return linear_scores(self.instances, w)

    def _instance_sum(self, weights: Floats) -> Floats:
        return weighted_sum(self.instances, weights)


@kernel
def _highest_rows(scores: Floats, starts: Ints) -> Ints:
    rows = np.empty((len(starts) - 1, scores.shape[1]), np.int64)
    for bag in range(len(rows)):
        for label in range(scores.shape[1]):
            highest = starts[bag]
            for row in range(starts[bag] + 1, starts[bag + 1]):
                if scores[row, label] > scores[highest, label]:
                    highest = row
            rows[bag, label] = highest
    return rows
