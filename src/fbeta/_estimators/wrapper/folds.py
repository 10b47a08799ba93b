"""The splits of `FBetaClassifier`, and the out-of-fold scores that they give."""

from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.model_selection import StratifiedKFold, StratifiedShuffleSplit, check_cv

from fbeta._base.scalars import check_integer
from fbeta._base.types import Array, Bools, Data, Floats, Ints
from fbeta._input.truth import parse_groups
from fbeta._validation.folds import strata, stratified_folds

Split = tuple[Ints, Ints]


class OutOfFold(NamedTuple):
    """The test rows of all splits, end to end: a row appears as often as it was tested."""

    rows: Ints
    scores: Floats
    splits: Ints  # The number of the split that tested each.
    learnt: Bools | None  # For a matrix of labels: whether the fold's model had seen a positive.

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


def make_splits(
    cv: Any, X: Data, truth: Array, metadata: dict[str, Any], seed: int | None
) -> list[Split]:
    """The splits that can be learnt from. `truth` is class numbers or a boolean matrix."""
    # A splitter gets the user's own keys, not these numbers: they may be dates.
    groups = parse_groups(metadata["groups"], len(truth))
    if isinstance(cv, Integral | float | str | None):
        splits = _default_splits(
            check_integer(5 if cv is None else cv, "cv", 2), truth, groups, seed
        )
    else:
        splits = _ask_splitter(check_cv(cv), X, truth, **metadata)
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
    tests = [test for _, test in splits]
    return OutOfFold(
        rows=np.concatenate(tests),
        scores=np.concatenate(scores),
        splits=np.repeat(np.arange(len(tests)), [len(test) for test in tests]),
        learnt=learnt,
    )


def _ask_splitter(
    splitter: Any, X: Data, truth: Array, groups: Data, **metadata: Any
) -> list[Split]:
    """A splitter's splits. One that stratifies only classes gets each row's rarest label."""

    def split(target: Array) -> list[Split]:
        return list(splitter.split(X, target, groups, **metadata))

    if truth.ndim == 1:
        return split(truth)
    if isinstance(splitter, StratifiedShuffleSplit):
        # It takes a matrix, but makes a class of each combination of labels, however rare.
        return split(strata(truth))
    try:
        return split(truth)
    except ValueError:  # Splitters have no tags, so only a refusal tells.
        return split(strata(truth))


def _default_splits(count: int, truth: Array, groups: Ints | None, seed: int | None) -> list[Split]:
    """scikit-learn's folds where they apply; ours also take groups, matrices and tiny classes."""
    if groups is None and truth.ndim == 1 and np.bincount(truth).min() >= count:
        folds = StratifiedKFold(count, shuffle=seed is not None, random_state=seed)
        return list(folds.split(truth, truth))
    dealt = stratified_folds(truth, groups, count, seed or 0)
    return [(np.flatnonzero(dealt != k), np.flatnonzero(dealt == k)) for k in range(count)]
