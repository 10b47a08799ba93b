"""The splits of `FBetaClassifier`, and the out-of-fold scores that they give."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.model_selection import StratifiedKFold, check_cv

from fbeta._assess.folds import deal, strata
from fbeta._assess.outcomes import parse_groups
from fbeta._assess.study import quietly
from fbeta._core.scalars import check_integer
from fbeta._core.types import Array, Bools, Data, Floats, Ints

Split = tuple[Ints, Ints]


class OutOfFold(NamedTuple):
    """The test rows of all splits, end to end: a row appears as often as it was tested."""

    rows: Ints
    scores: Floats
    learnt: Bools | None  # For a matrix of labels: whether the fold's model had seen a positive.

    def informative(self) -> Any:
        """The scores, less those of a label's model that had nothing to learn from."""
        if self.learnt is None or self.learnt.all() or not self.learnt.any():
            return self.scores
        entries = self.scores[self.learnt], self.learnt.nonzero()
        return sparse.csr_array(entries, shape=self.scores.shape)


def make_splits(cv: Any, X: Data, truth: Array, keys: Data, seed: int | None) -> list[Split]:
    """The splits that can be learnt from. `truth` is class numbers or a boolean matrix."""
    groups = parse_groups(keys, len(truth))  # A splitter gets the user's keys: they may be dates.
    if isinstance(cv, Integral | float | str | None):
        splits = _default_splits(
            check_integer(5 if cv is None else cv, "cv", 2), truth, groups, seed
        )
    else:
        splitter = check_cv(cv)
        if truth.ndim == 2 and "Stratified" in type(splitter).__name__:  # These take no matrix.
            with quietly():
                splits = list(splitter.split(X, strata(truth), keys))
        else:
            splits = list(splitter.split(X, truth, keys))
    rows = np.arange(len(truth))
    splits = [(rows[train], rows[test]) for train, test in splits]  # They may have been masks.
    if groups is not None and any(np.isin(groups[a], groups[b]).any() for a, b in splits):
        raise ValueError(
            "cv puts rows of one group on both sides of a split; "
            "with groups, use an integer or a splitter such as GroupKFold"
        )
    usable = [(a, b) for a, b in splits if len(b) and (truth[a] != truth[a[:1]]).any()]
    if not usable:
        raise ValueError("no split of cv has rows to test and more than one class to train on")
    return usable


def gather(splits: list[Split], scores: list[Floats], truth: Array) -> OutOfFold:
    """Put the splits' scores together."""
    learnt = None
    if truth.ndim == 2:
        learnt = np.vstack([np.tile(truth[a].any(axis=0), (len(b), 1)) for a, b in splits])
    return OutOfFold(np.concatenate([test for _, test in splits]), np.concatenate(scores), learnt)


def _default_splits(count: int, truth: Array, groups: Ints | None, seed: int | None) -> list[Split]:
    """scikit-learn's folds where they apply; ours also take groups, matrices and tiny classes."""
    if groups is None and truth.ndim == 1 and np.bincount(truth).min() >= count:
        folds = StratifiedKFold(count, shuffle=seed is not None, random_state=seed)
        return list(folds.split(truth, truth))
    dealt = deal(truth, groups, count, seed or 0)
    return [(np.flatnonzero(dealt != k), np.flatnonzero(dealt == k)) for k in range(count)]
