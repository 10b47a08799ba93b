"""Which rows each rule is learnt from, and which rows test it."""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from fbeta._assess.units import row_weights
from fbeta._core.messages import argument
from fbeta._core.sets import Keyed
from fbeta._core.types import Array, Data, Ints, Rows
from fbeta._data.folds import make_folds, strata, units_of_rows
from fbeta._data.keys import factorize
from fbeta._data.task import LabelledTask


class TrainTest(NamedTuple):
    """The rows on each side of one split."""

    train: Ints
    test: Ints


class Splits(NamedTuple):
    """Folds that each row is in once, or else the `pairs` of a user's splitter.

    A splitter may test a row several times or never, and need not train on all the others.
    """

    folds: Ints  # For each test of a row, the number of its split.
    pairs: list[TrainTest] | None = None

    def sides(self) -> Iterator[tuple[Rows, Rows]]:
        """The rows that each split trains on, and those that it tests."""
        if self.pairs is not None:
            yield from self.pairs
            return
        for fold in range(int(self.folds.max()) + 1):
            is_held_out = self.folds == fold
            yield ~is_held_out, is_held_out

    def tested(self, task: LabelledTask) -> LabelledTask:
        """The task with a row for each test. The tests of one row are one draw."""
        if self.pairs is None:
            return task
        rows = np.concatenate([pair.test for pair in self.pairs])
        part = task.take(rows)
        if not task.objective.has_finite_range:  # A total must not grow with the repeats.
            weights = row_weights(part) / np.bincount(rows)[rows]
            part = replace(part, truth=replace(part.truth, weights=weights))
        if task.truth.groups is not None:
            _, groups = factorize(task.truth.groups[rows], "groups")
        else:
            distinct, groups = factorize(rows, "rows")
            if len(distinct) == len(rows) or isinstance(task.sets, Keyed):
                return part
        return replace(part, truth=replace(part.truth, groups=groups))


def make_splits(task: LabelledTask, cv: Any, groups: Data, random_state: object) -> Splits:
    """The splits of a user's `cv`. A splitter gets their own `groups`, which may be dates."""
    if cv is None or isinstance(cv, Number | str):
        folds = make_folds(task, cv, random_state)
        if folds is None:
            raise ValueError(
                f"there are too few data to evaluate: {argument('cv', cv)} needs at least {cv} "
                f"rows (or groups, or keys of {argument('by')}) and two positives"
            )
        return Splits(folds)

    truth = task.truth.values.array
    units = units_of_rows(task)
    if hasattr(cv, "split") and not isinstance(cv, type):
        if groups is None and _takes_groups(cv):
            groups = units
        placeholder = np.empty((truth.shape[0], 1))
        is_table = isinstance(truth, np.ndarray) and truth.ndim <= 2 and task.classes is None
        cv = ask_splitter(cv, placeholder, truth if is_table else strata(truth), groups)
    pairs = checked_pairs(cv, truth.shape[0], units)
    if any(np.isin(pair.test, pair.train).any() for pair in pairs):
        raise ValueError("cv tests rows that it also trains on, so they would not be held out")
    if not pairs or not all(len(pair.train) and len(pair.test) for pair in pairs):
        raise ValueError("cv must give splits, each with rows to train on and rows to test")
    sizes = [len(pair.test) for pair in pairs]
    return Splits(np.repeat(np.arange(len(pairs)), sizes), pairs)


def _takes_groups(splitter: Any) -> bool:
    """Whether it asks for them. The others warn if they get any."""
    if not hasattr(splitter, "get_metadata_routing"):
        return False
    return bool(splitter.get_metadata_routing().consumes("split", ["groups"]))


def ask_splitter(
    splitter: Any, X: Data, truth: Array, groups: Data, **metadata: Any
) -> list[tuple[Array, Array]]:
    """A splitter's splits. One that stratifies only classes gets each row's rarest label."""

    def split(target: Array) -> list[tuple[Array, Array]]:
        return list(splitter.split(X, target, groups, **metadata))

    if truth.ndim == 1:
        return split(truth)
    # This one takes a matrix, but makes a class of each combination of labels, however rare.
    if any(kind.__name__ == "StratifiedShuffleSplit" for kind in type(splitter).__mro__):
        return split(strata(truth))
    try:
        return split(truth)
    except ValueError:  # Splitters have no tags, so only a refusal tells.
        return split(strata(truth))


def checked_pairs(given: Any, row_count: int, groups: Ints | None) -> list[TrainTest]:
    """Pairs of positions or of masks, as positions. None may part a group."""
    rows = np.arange(row_count)
    try:
        pairs = [TrainTest(rows[train].ravel(), rows[test].ravel()) for train, test in given]
    except (TypeError, IndexError, ValueError) as error:
        raise ValueError(
            f"cv must be an integer, a splitter, or pairs of positions among {row_count} rows"
        ) from error
    if groups is not None and any(_parts_a_group(pair, groups) for pair in pairs):
        raise ValueError(
            "cv puts rows of one group on both sides of a split; "
            "with groups or by, use an integer or a splitter such as GroupKFold"
        )
    return pairs


def _parts_a_group(pair: TrainTest, groups: Ints) -> bool:
    return bool(np.isin(groups[pair.train], groups[pair.test]).any())
