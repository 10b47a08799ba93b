"""Cross-validation: dealing rows into folds, a user's own splits, and cross-fitting.

A *unit* is a group of rows that must stay on one side of every split. Units are numbered from 0.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any, NamedTuple, Self

import numpy as np

from fbeta._core.messages import check_integer
from fbeta._core.threads import postponing_forks
from fbeta._core.types import Array, Data, Ints

# Beyond this many rows, shuffling all would cost more than tuning. Only the rare strata are then
# dealt, since chance alone spreads the common ones evenly.
_MOST_DEALT = 1 << 18
_MOST_RARE = 1 << 15


class TrainTest(NamedTuple):
    """The positions of the rows on each side of one split."""

    train: Ints
    test: Ints


@dataclass(frozen=True)
class Splits:
    """The splits of a cross-validation: ``Splits(folds)``, or ``Splits.of_pairs(pairs)``.

    Folds test every row once. Pairs may test a row several times or never, and need not train on
    all the other rows. Results have an entry for each test, in the order of `rows`.
    """

    folds: Ints  # For each test of a row, the number of its split.
    pairs: list[TrainTest] | None = None

    @classmethod
    def of_pairs(cls, pairs: Iterable[TrainTest]) -> Self:
        pairs = list(pairs)
        sizes = np.array([len(pair.test) for pair in pairs], np.intp)
        return cls(np.repeat(np.arange(len(pairs)), sizes), pairs)

    def __len__(self) -> int:
        return int(self.folds.max()) + 1 if self.pairs is None else len(self.pairs)

    def __iter__(self) -> Iterator[TrainTest]:
        if self.pairs is not None:
            yield from self.pairs
            return
        for fold in range(len(self)):
            is_held_out = self.folds == fold
            yield TrainTest(np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out))

    @property
    def rows(self) -> Ints:
        """The row of each test: all the rows in order, or the pairs' test rows end to end."""
        if self.pairs is None:
            return np.arange(len(self.folds))
        return np.concatenate([pair.test for pair in self.pairs])

    def join(self, parts: Sequence[Data]) -> Data:
        """Put each split's dense or sparse results together, in the order of `rows`."""
        if not isinstance(parts[0], np.ndarray):
            with postponing_forks():
                from scipy import sparse

            stacked_order = np.argsort(self.folds, kind="stable")
            return sparse.vstack(parts, format="csr")[np.argsort(stacked_order)]
        if self.pairs is not None:
            return np.concatenate(parts)
        whole = np.empty((len(self.folds), *parts[0].shape[1:]), parts[0].dtype)
        for fold, part in enumerate(parts):
            whole[np.flatnonzero(self.folds == fold)] = part  # A mask would be slower.
        return whole


def cross_fit(fit_and_predict: Callable[[Ints, Ints], Data], splits: Splits) -> Data:
    """Return each tested row's result from ``fit_and_predict(train, test)`` on its split.

    A split's result is an array with a row for each test, or a dictionary of such arrays.
    """
    parts = [fit_and_predict(train, test) for train, test in splits]
    if not isinstance(parts[0], dict):
        return splits.join(parts)
    return {name: splits.join([part.pop(name) for part in parts]) for name in list(parts[0])}


def make_splits(
    cv: Any,
    truth: Data,
    units: Ints | None,
    seed: int,
    X: Data = None,
    metadata: Mapping[str, Any] | None = None,
) -> Splits:
    """Return the splits of a user's `cv`: a number of folds, a splitter, or pairs of rows.

    `truth` is as in `stratified_folds`. Only a splitter reads `X` and the `metadata`, in which
    "groups" are the user's own keys, since they may be dates.
    """
    if is_fold_count(cv):
        return Splits(stratified_folds(truth, units, check_integer(cv, "cv", 2), seed))
    row_count = truth.shape[0]
    if hasattr(cv, "split") and not isinstance(cv, type):
        X = np.empty((row_count, 1)) if X is None else X
        cv = _ask_splitter(cv, X, truth, **(metadata or {}))
    return Splits.of_pairs(_checked_pairs(cv, row_count, units))


def is_fold_count(cv: Any) -> bool:
    """Return whether `cv` is meant as a number of folds, valid or not."""
    return cv is None or isinstance(cv, Number | str)


def stratified_folds(truth: Data, units: Ints | None, count: int, seed: int) -> Ints:
    """Return each row's fold. A unit stays whole, and each class or label is spread evenly.

    `truth` is a vector of class numbers, or else is not zero where an item is positive.
    """
    rng = np.random.default_rng(seed)
    strata = strata_of(truth)
    if units is not None:
        strata = np.bincount(units, strata)
        return deal(len(strata), count, rng, strata)[units]
    if len(strata) <= _MOST_DEALT:
        return deal(len(strata), count, rng, strata)
    folds = rng.integers(count, size=len(strata), dtype=np.min_scalar_type(count))
    rare = _rows_of_rare_strata(strata, most=max(_MOST_RARE, 100 * count))
    folds[rare] = deal(len(rare), count, rng, strata[rare])
    return folds


def deal(
    size: int,
    count: int,
    rng: np.random.Generator | np.random.RandomState,
    strata: Array | None = None,
) -> Ints:
    """Shuffle `size` units, deal them like cards into `count` folds, and return the fold of each.

    Units with equal `strata` are dealt in a run, which spreads them evenly however few they are.
    """
    shuffled = rng.permutation(size)
    if strata is None:
        return shuffled % count
    order = shuffled[np.argsort(strata[shuffled], kind="stable")]
    folds = np.empty(size, np.min_scalar_type(count))
    folds[order] = np.arange(size) % count
    return folds


def strata_of(truth: Data) -> Array:
    """Return a number for each row: its class, or in a matrix the rank of its rarest label."""
    if truth.ndim == 1:
        return np.asarray(truth, bool if truth.dtype == bool else np.intp)
    if truth.ndim > 2:
        return np.asarray(truth.any(axis=tuple(range(1, truth.ndim))), np.intp)
    rows, labels = truth.nonzero()
    rarity = np.argsort(np.argsort(-np.bincount(labels), kind="stable")) + 1
    rarest = np.zeros(truth.shape[0], np.intp)
    np.maximum.at(rarest, rows, rarity[labels])
    return rarest


def _rows_of_rare_strata(strata: Array, most: int) -> Ints:
    if strata.dtype != bool:
        return np.flatnonzero((np.bincount(strata) <= most)[strata])
    # Booleans can be counted without the copy that would make them indices.
    positives = np.count_nonzero(strata)
    sizes = {False: len(strata) - positives, True: positives}
    rare = [np.flatnonzero(strata == label) for label, size in sizes.items() if size <= most]
    return np.sort(np.concatenate([np.empty(0, np.intp), *rare]))


def _ask_splitter(
    splitter: Any, X: Data, truth: Array, groups: Data = None, **metadata: Any
) -> list[tuple[Array, Array]]:
    """Return a splitter's splits. One that stratifies only classes gets each row's rarest label."""

    def split(target: Array) -> list[tuple[Array, Array]]:
        return list(splitter.split(X, target, groups, **metadata))

    if truth.ndim == 1:
        return split(truth)
    # This one takes a matrix, but makes a class of each combination of labels, however rare.
    if any(kind.__name__ == "StratifiedShuffleSplit" for kind in type(splitter).__mro__):
        return split(strata_of(truth))
    try:
        return split(truth)
    except ValueError:  # Splitters have no tags, so only a refusal tells.
        return split(strata_of(truth))


def _checked_pairs(given: Any, row_count: int, units: Ints | None) -> list[TrainTest]:
    """Turn pairs of positions or of masks into positions, and refuse any that parts a unit."""
    rows = np.arange(row_count)
    try:
        pairs = [TrainTest(rows[train].ravel(), rows[test].ravel()) for train, test in given]
    except (TypeError, IndexError, ValueError) as error:
        raise ValueError(
            f"cv must be an integer, a splitter, or pairs of positions among {row_count} rows"
        ) from error
    if units is not None and any(np.isin(units[train], units[test]).any() for train, test in pairs):
        raise ValueError(
            "cv puts rows of one group on both sides of a split; "
            "with groups, by or at_most_one, use an integer or a splitter such as GroupKFold"
        )
    return pairs
