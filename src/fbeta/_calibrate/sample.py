"""The labelled items that a calibration is fitted to, in few entries."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fbeta._calibrate.binning import bin_columns, is_worth_binning
from fbeta._calibrate.odds import softplus
from fbeta._core.types import Array, Bools, Floats, Ints


@dataclass(frozen=True)
class Sample:
    """Flat arrays, in which one entry stands for one item or for several with a like score.

    They are sorted by column, and then by score.
    """

    scores: Floats  # On the log-odds scale.
    weights: Floats  # Above zero, and in items: the priors are measured against them.
    positives: Floats  # The part of the weight that is positive.
    columns: Ints
    count: int  # Of the columns, some of which may have no entry.

    @classmethod
    def of(
        cls, scores: Floats, weights: Floats | None, positives: Array, columns: Ints, count: int
    ) -> Self:
        """A sample of items in any order. Many are binned, so that a fit's cost stops growing."""
        if weights is None:
            weights = np.broadcast_to(1.0, len(scores))
        if is_worth_binning(len(scores), count):
            return cls(*bin_columns(scores, weights, positives, columns, count), count)
        order = np.argsort(scores)
        order = order[np.argsort(columns[order].astype(np.min_scalar_type(count)), kind="stable")]
        positives = positives[order].astype(np.float64)
        return cls(scores[order], weights[order], positives, columns[order], count)

    @cached_property
    def edges(self) -> Ints:
        """Where each column begins, and where the last ends."""
        return np.searchsorted(self.columns, np.arange(self.count + 1, dtype=self.columns.dtype))

    @cached_property
    def sizes(self) -> Ints:
        """The number of entries in each column."""
        return np.diff(self.edges)

    def only(self, wanted: Bools) -> Self:
        """The `wanted` columns, numbered anew."""
        kept = self.for_each_entry(wanted)
        count = int(wanted.sum())
        columns = np.repeat(np.arange(count, dtype=self.columns.dtype), self.sizes[wanted])
        parts = self.scores[kept], self.weights[kept], self.positives[kept]
        return type(self)(*parts, columns, count)

    def pooled(self) -> Self:
        """All columns as one."""
        if self.count == 1:
            return self
        return self.of(self.scores, self.weights, self.positives, np.zeros_like(self.columns), 1)

    def for_each_entry(self, per_column: Array) -> Array:
        """Each entry's value of its column."""
        return np.repeat(per_column, self.sizes)

    def totals(self, values: Floats) -> Floats:
        """The sum of `values` in each column."""
        if self.sizes.all():
            return np.add.reduceat(values, self.edges[:-1])
        totals = np.zeros(self.count)
        is_occupied = self.sizes > 0
        totals[is_occupied] = np.add.reduceat(values, self.edges[:-1][is_occupied])
        return totals

    def losses(self, log_odds: Floats) -> Floats:
        """Each column's log loss."""
        return self.totals(self.weights * softplus(log_odds) - self.positives * log_odds)

    def quantiles(self, share: float) -> Floats:
        """The score of the entry that lies this far through each column. None may be empty."""
        places = np.rint(share * (self.sizes - 1)).astype(np.intp)
        return np.asarray(self.scores[self.edges[:-1] + places])
