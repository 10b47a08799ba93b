"""From a user's `cv` to the splits of `FBetaClassifier`."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedKFold, StratifiedShuffleSplit, check_cv

from fbeta._base.scalars import check_integer
from fbeta._base.types import Array, Data, Ints
from fbeta._input.truth import parse_groups
from fbeta._validation.folds import strata, stratified_folds


class TrainTest(NamedTuple):
    """The rows on each side of one split."""

    train: Ints
    test: Ints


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
        pairs = _ask_splitter(check_cv(cv), X, truth, **metadata)
    rows = np.arange(len(truth))
    splits = [TrainTest(rows[train], rows[test]) for train, test in pairs]  # They may be masks.
    if groups is not None and any(_parts_a_group(split, groups) for split in splits):
        raise ValueError(
            "cv puts rows of one group on both sides of a split; "
            "with groups, use an integer or a splitter such as GroupKFold"
        )
    usable = [split for split in splits if _is_usable(split, truth)]
    if not usable:
        raise ValueError("no split of cv has rows to test and more than one class to train on")
    return usable


def _parts_a_group(split: TrainTest, groups: Ints) -> bool:
    return bool(np.isin(groups[split.train], groups[split.test]).any())


def _is_usable(split: TrainTest, truth: Array) -> bool:
    taught = truth[split.train]
    return len(split.test) > 0 and bool((taught != taught[:1]).any())


def _ask_splitter(
    splitter: Any, X: Data, truth: Array, groups: Data, **metadata: Any
) -> list[tuple[Array, Array]]:
    """A splitter's splits. One that stratifies only classes gets each row's rarest label."""

    def split(target: Array) -> list[tuple[Array, Array]]:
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


def _default_splits(
    count: int, truth: Array, groups: Ints | None, seed: int | None
) -> list[tuple[Array, Array]]:
    """scikit-learn's folds where they apply; ours also take groups, matrices and tiny classes."""
    if groups is None and truth.ndim == 1 and np.bincount(truth).min() >= count:
        splitter = StratifiedKFold(count, shuffle=seed is not None, random_state=seed)
        return list(splitter.split(truth, truth))
    folds = stratified_folds(truth, groups, count, seed or 0)
    return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(count)]
