"""Rows that are copies of each other, as after oversampling or a join.

A model that is tested on a copy of a training row seems better than it is, so folds keep copies
together. Rows may also be equal by chance, where the features are a few categories. New rows will
then equal old ones too, and the folds must be free to part them.
"""

import hashlib
import io
import pickle
from collections.abc import Iterable

import numpy as np
from scipy import sparse

from fbeta._core.types import Array, Bools, Data, Ints
from fbeta._data.keys import factorize
from fbeta._learn.margin.matrices import with_single_entries

# Rows are categories if only a few differ, or some more that each occur many times.
_FEW_ROWS = 10
_SOME_ROWS = 50
_MANY_TIMES = 10
# Copies agree in their labels. Equal rows are no copies if more than this share of them disagree.
_MOST_DISAGREEING = 0.2
_DIGEST_BYTES = 16


def find_copies(X: Data, truth: Array) -> Ints | None:
    """A number for each row, which its copies share; None if no row has any.

    `truth` is class numbers, or a matrix of labels.
    """
    contents = _contents(X)
    if contents is None:
        return None
    rows = _numbered(contents)
    distinct = rows.max() + 1
    most_categories = np.clip(len(rows) / _MANY_TIMES, _FEW_ROWS, _SOME_ROWS)
    if distinct == len(rows) or distinct <= most_categories:
        return None
    answers = truth if truth.ndim == 1 else _numbered(row.tobytes() for row in truth)
    pair_rows, pair_answers = np.unique(np.array([rows, answers]), axis=1)
    if _often_disagree(rows, answers, is_mixed=np.bincount(pair_rows) > 1):
        return None
    if truth.ndim > 1:
        return rows
    # A class that is all copies of one row could not be both learnt and tested, if kept whole.
    is_lone = np.bincount(pair_answers)[truth] == 1
    own_numbers = distinct + np.arange(len(rows))
    return factorize(np.where(is_lone, own_numbers, rows), "rows")[1]


def _often_disagree(rows: Ints, answers: Ints, is_mixed: Bools) -> bool:
    """Whether many sets of equal rows have mixed answers.

    A set with only the commonest answer does not count, since its rows would agree by chance.
    """
    has_rarer_answer = np.bincount(rows, answers != np.bincount(answers).argmax()) > 0
    is_repeated = np.bincount(rows) > 1
    return bool(is_mixed.sum() > _MOST_DISAGREEING * np.sum(has_rarer_answer & is_repeated))


def _numbered(contents: Iterable[bytes]) -> Ints:
    """The same number for the same bytes, in order of first appearance."""
    digests = (hashlib.blake2b(each, digest_size=_DIGEST_BYTES).digest() for each in contents)
    return factorize(np.fromiter(digests, f"S{_DIGEST_BYTES}"), "rows")[1]


def _contents(X: Data) -> Iterable[bytes] | None:
    """Each row's bytes; None for a container that only the estimator knows how to read."""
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
    """The bytes of any row, such as a text or a dict. One that has none equals only itself."""
    buffer = io.BytesIO()
    pickler = pickle.Pickler(buffer)
    pickler.fast = True  # Otherwise the bytes would show which of the values are one object.
    try:
        pickler.dump(row)
    except (pickle.PicklingError, AttributeError, TypeError, ValueError):
        return str(id(row)).encode()
    return buffer.getvalue()
