"""From a user's `cv` to the splits of `FBetaClassifier`."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedKFold, check_cv

from fbeta._base.scalars import check_integer
from fbeta._base.types import Array, Data, Ints
from fbeta._input.truth import parse_groups
from fbeta._validation.folds import stratified_folds
from fbeta._validation.splits import TrainTest, ask_splitter, checked_pairs


def make_splits(
    cv: Any, X: Data, truth: Array, metadata: dict[str, Any], seed: int | None
) -> list[TrainTest]:
    """The splits that can be learnt from. `truth` is class numbers or a boolean matrix."""
    # A splitter gets the user's own keys, not these numbers: they may be dates.
    groups = parse_groups(metadata["groups"], len(truth))
    if cv is None:
        cv = 5
    if isinstance(cv, Integral | float | str):
        pairs = _default_splits(check_integer(cv, "cv", 2), truth, groups, seed)
    else:
        pairs = ask_splitter(check_cv(cv), X, truth, **metadata)
    splits = checked_pairs(pairs, len(truth), groups)
    usable = [split for split in splits if _is_usable(split, truth)]
    if not usable:
        raise ValueError("no split of cv has rows to test and more than one class to train on")
    return usable


def _is_usable(split: TrainTest, truth: Array) -> bool:
    taught = truth[split.train]
    return len(split.test) > 0 and bool((taught != taught[:1]).any())


def _default_splits(
    count: int, truth: Array, groups: Ints | None, seed: int | None
) -> list[tuple[Array, Array]]:
    """scikit-learn's folds where they apply; ours also take groups, matrices and tiny classes."""
    if groups is None and truth.ndim == 1 and np.bincount(truth).min() >= count:
        splitter = StratifiedKFold(count, shuffle=seed is not None, random_state=seed)
        return list(splitter.split(truth, truth))
    folds = stratified_folds(truth, groups, count, seed or 0)
    return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(count)]
