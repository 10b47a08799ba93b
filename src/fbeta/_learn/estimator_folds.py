"""The estimators' folds, which keep the copies of a row together.

Oversampling and joins make copies, and a model that is tested on a copy of a training row seems
better than it is. Rows may also be equal by chance, where the features are a few categories. New
rows will then equal old ones too, and the folds must be free to part them.
"""

import hashlib
import io
import pickle
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.model_selection import StratifiedKFold

from fbeta._core.messages import check_integer
from fbeta._core.types import Array, Bools, Data, Floats, Ints
from fbeta._data.arguments import parse_groups
from fbeta._data.conversion import factorize
from fbeta._data.folds import Splits, TrainTest, deal, is_fold_count, make_splits, stratified_folds
from fbeta._learn.feature_matrix import with_single_entries

FOLDS = 5
# Rows are categories if only a few differ, or some more that each occur many times.
_FEW_ROWS = 10
_SOME_ROWS = 50
_MANY_TIMES = 10
# Copies agree in their labels. Equal rows are no copies if more than this share of them disagree.
_MOST_DISAGREEING = 0.2
_DIGEST_BYTES = 16


def classifier_splits(
    cv: Any, X: Data, truth: Array, metadata: dict[str, Any], seed: int
) -> tuple[Splits, Ints | None]:
    """Return the splits that `FBetaClassifier` can learn from, and each row's group.

    `truth` is class numbers or a boolean matrix, and `metadata` is for the user's splitter. If
    the user gave no groups and `cv` is a number, the copies of a row are a group.
    """
    groups = parse_groups(metadata["groups"], len(truth))
    if cv is None:
        cv = FOLDS
    if is_fold_count(cv) and groups is None:
        count = check_integer(cv, "cv", 2)
        groups = find_copies(X, truth)
        splits = Splits(_ungrouped_folds(count, truth, groups, seed))
    else:
        splits = make_splits(cv, truth, groups, seed, X, metadata)
    usable = Splits.of_pairs(split for split in splits if _is_usable(split, truth))
    if not usable:
        raise ValueError("no split of cv has rows to test and more than one class to train on")
    return usable, groups


def _ungrouped_folds(count: int, truth: Array, copies: Ints | None, seed: int) -> Ints:
    """Return each row's fold, which its copies share.

    Where `StratifiedKFold` applies, the folds are its own, so that results can be compared with
    those of scikit-learn's tools. It takes neither a matrix nor a class of very few rows.
    """
    if copies is not None:
        _, originals = np.unique(copies, return_index=True)
        return _ungrouped_folds(count, truth[originals], None, seed)[copies]
    if truth.ndim > 1 or np.bincount(truth).min() < count:
        return stratified_folds(truth, None, count, seed)
    splits = make_splits(StratifiedKFold(count, shuffle=True, random_state=seed), truth, None, seed)
    return splits.folds[np.argsort(splits.rows)]


def _is_usable(split: TrainTest, truth: Array) -> bool:
    train_truth = truth[split.train]
    return len(split.test) > 0 and bool((train_truth != train_truth[:1]).any())


@dataclass
class LearnerFolds:
    """The folds on which a linear learner tunes one problem, dealt when they are first needed."""

    truth: Bools  # A (examples, labels) table.
    groups: Ints | None
    copies: Ints | None  # These are kept whole if the user gave no groups.
    random: np.random.RandomState

    @cached_property
    def splits(self) -> Splits:
        """The splits whose training examples have both classes."""
        units = self.copies if self.groups is None else self.groups
        if units is None:
            units = np.arange(len(self.truth))
        positives = np.bincount(units, self.truth.sum(axis=1))
        folds = deal(len(positives), FOLDS, self.random, strata=positives)[units]
        usable = [split for split in Splits(folds) if not is_one_class(self.truth[split.train])]
        return Splits.of_pairs(usable)

    @property
    def hold_out_both_classes(self) -> bool:
        """Whether the held-out scores can tell a good model from a bad one."""
        return len(self.splits) > 0 and not is_one_class(self.truth[self.splits.rows])

    def held_out_scores(self, fold_scores: Sequence[Floats], in_sample: Floats) -> Floats:
        """Return each example's scores from a model that did not see it, scaled like `in_sample`.

        `fold_scores` has, for each split, its model's scores of all the examples. Where a fold has
        no model, as when it holds the only positive, the in-sample scores stand in.
        """
        held_out = in_sample.copy()
        for (train, test), scores in zip(self.splits, fold_scores, strict=True):
            if np.ptp(scores[train]) > 0:
                # The scale of the scores varies between folds, most of all near collapse.
                standard = (scores[test] - scores[train].mean()) / scores[train].std()
                held_out[test] = standard * in_sample[train].std() + in_sample[train].mean()
        return held_out


def is_one_class(truth: Bools) -> bool:
    return bool(truth.all() or not truth.any())


def find_copies(X: Data, truth: Array) -> Ints | None:
    """Give each row a number that its copies share, or return None if no row has any.

    `truth` is class numbers, or a matrix of labels.
    """
    contents = _row_bytes(X)
    if contents is None:
        return None
    rows = _number_alike(contents)
    distinct = rows.max() + 1
    most_categories = np.clip(len(rows) / _MANY_TIMES, _FEW_ROWS, _SOME_ROWS)
    if distinct == len(rows) or distinct <= most_categories:
        return None
    labels = truth if truth.ndim == 1 else _number_alike(row.tobytes() for row in truth)
    pair_rows, pair_labels = np.unique(np.array([rows, labels]), axis=1)
    if _often_disagree(rows, labels, is_mixed=np.bincount(pair_rows) > 1):
        return None
    if truth.ndim > 1:
        return rows
    # A class that is all copies of one row could not be both learnt and tested, if kept whole.
    is_lone = np.bincount(pair_labels)[truth] == 1
    own_numbers = distinct + np.arange(len(rows))
    return factorize(np.where(is_lone, own_numbers, rows), "rows")[1]


def _often_disagree(rows: Ints, labels: Ints, is_mixed: Bools) -> bool:
    """Tell whether many sets of equal rows have mixed labels.

    A set with only the commonest label does not count, since its rows would agree by chance.
    """
    has_rarer_label = np.bincount(rows, labels != np.bincount(labels).argmax()) > 0
    is_repeated = np.bincount(rows) > 1
    return bool(is_mixed.sum() > _MOST_DISAGREEING * np.sum(has_rarer_label & is_repeated))


def _number_alike(contents: Iterable[bytes]) -> Ints:
    """Give equal byte strings the same number, in order of first appearance."""
    digests = (hashlib.blake2b(each, digest_size=_DIGEST_BYTES).digest() for each in contents)
    return factorize(np.fromiter(digests, f"S{_DIGEST_BYTES}"), "rows")[1]


def _row_bytes(X: Data) -> Iterable[bytes] | None:
    """Return each row's bytes, or None for a container that only the estimator can read."""
    if sparse.issparse(X):
        X = with_single_entries(X.tocsr())
        spans = map(slice, X.indptr[:-1], X.indptr[1:])
        return (X.indices[span].tobytes() + X.data[span].tobytes() for span in spans)
    if isinstance(X, list | tuple):
        return map(_pickled, X)
    if not hasattr(X, "__array__"):
        return None
    try:
        X = np.asarray(X)
    except (TypeError, RuntimeError):  # A tensor on a device, or with a gradient.
        return None
    if X.dtype.kind in "OT":
        return map(_pickled, X.tolist())
    return (row.tobytes() for row in X)


def _pickled(row: object) -> bytes:
    """Serialise any row, such as a text or a dict. One that cannot be equals only itself."""
    buffer = io.BytesIO()
    pickler = pickle.Pickler(buffer)
    pickler.fast = True  # Otherwise the bytes would show which of the values are one object.
    try:
        pickler.dump(row)
    except (pickle.PicklingError, AttributeError, TypeError, ValueError):
        return str(id(row)).encode()
    return buffer.getvalue()
