"""From a user's `cv` to the splits of `FBetaClassifier`."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedKFold, check_cv

from fbeta._core.scalars import check_integer
from fbeta._core.types import Array, Data, Ints
from fbeta._data.folds import Splits, TrainTest, stratified_folds
from fbeta._data.folds import make_splits as splits_of_cv
from fbeta._data.truth import parse_groups
from fbeta._learn.copies import find_copies


def make_splits(
    cv: Any, X: Data, truth: Array, metadata: dict[str, Any], seed: int
) -> tuple[list[TrainTest], Ints | None]:
    """The splits that can be learnt from, and any copies of rows that they keep together.

    `truth` is class numbers or a boolean matrix.
    """
    # A splitter gets the user's own keys, not these numbers: they may be dates.
    groups = parse_groups(metadata["groups"], len(truth))
    copies = None
    if cv is None:
        cv = 5
    if isinstance(cv, Integral | float | str):
        count = check_integer(cv, "cv", 2)
        if groups is None:
            copies = find_copies(X, truth)
        splits = Splits(_folds(count, truth, groups, copies, seed))
    else:
        splits = splits_of_cv(check_cv(cv), truth, groups, seed, X, metadata)
    usable = [split for split in splits if _is_usable(split, truth)]
    if not usable:
        raise ValueError("no split of cv has rows to test and more than one class to train on")
    return usable, copies


def _is_usable(split: TrainTest, truth: Array) -> bool:
    taught = truth[split.train]
    return len(split.test) > 0 and bool((taught != taught[:1]).any())


def _folds(count: int, truth: Array, groups: Ints | None, copies: Ints | None, seed: int) -> Ints:
    """scikit-learn's folds where they apply; ours also take groups, matrices and tiny classes."""
    if copies is not None:
        _, originals = np.unique(copies, return_index=True)
        return _folds(count, truth[originals], None, None, seed)[copies]
    if groups is not None or truth.ndim > 1 or np.bincount(truth).min() < count:
        return stratified_folds(truth, groups, count, seed)
    folds = np.empty(len(truth), np.intp)
    splitter = StratifiedKFold(count, shuffle=True, random_state=seed)
    for fold, (_, test) in enumerate(splitter.split(truth, truth)):
        folds[test] = fold
    return folds
