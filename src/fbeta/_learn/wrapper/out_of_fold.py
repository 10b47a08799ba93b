"""The scores that rows get from models that have not seen them."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from fbeta._core.types import Array, Bools, Floats, Ints
from fbeta._data.folds import Splits


class OutOfFold(NamedTuple):
    """The test rows of all splits, end to end: a row appears as often as it was tested."""

    rows: Ints
    scores: Floats
    splits: Ints  # The number of the split that tested each.
    learnt: Bools | None  # For a matrix of labels: whether the fold's model had seen a positive.

    @classmethod
    def gather(cls, splits: Splits, scores: list[Floats], truth: Array) -> Self:
        """Put the splits' scores together."""
        sizes = [len(split.test) for split in splits]
        learnt = None
        if truth.ndim == 2:
            learnt = np.repeat([truth[split.train].any(axis=0) for split in splits], sizes, axis=0)
        return cls(
            rows=np.concatenate([split.test for split in splits]),
            scores=np.concatenate(scores),
            splits=np.repeat(np.arange(len(splits)), sizes),
            learnt=learnt,
        )

    @classmethod
    def of_all_rows(cls, scores: Floats) -> Self:
        """The scores of a model that was fitted elsewhere, as a single split."""
        count = len(scores)
        return cls(np.arange(count), scores, splits=np.zeros(count, np.intp), learnt=None)

    def informative(self) -> Any:
        """The scores, less those of a label's model that had nothing to learn from."""
        if self.learnt is None or self.learnt.all() or not self.learnt.any():
            return self.scores
        entries = self.scores[self.learnt], self.learnt.nonzero()
        return sparse.csr_array(entries, shape=self.scores.shape)

    def once_each(self, wanted: Bools) -> Self:
        """The first test of each of the `wanted` rows, still in the order of the splits."""
        first = np.sort(np.unique(self.rows, return_index=True)[1])
        kept = first[wanted[self.rows[first]]]
        learnt = None if self.learnt is None else self.learnt[kept]
        return type(self)(self.rows[kept], self.scores[kept], self.splits[kept], learnt)
