"""The word of --none-label, which stands for an empty list and may be scored as a label."""

from dataclasses import replace

import numpy as np

from fbeta._core.types import Bools, Data
from fbeta._data.conversion import is_sparse
from fbeta._io.assemble.dataset import Dataset
from fbeta._io.assemble.values import Matrix
from fbeta._io.assemble.void import VOID
from fbeta._io.matrices import compress, grown


def with_none(matrix: Matrix, word: str) -> Matrix:
    """Booleans that have the word among their labels."""
    if word in matrix.labels:
        return matrix
    labels = [*matrix.labels, word]
    values = grown(matrix.values, (matrix.height, len(labels)))
    return replace(matrix, values=values, labels=labels)


def without_none(truth: Matrix, word: str) -> Matrix:
    """The truth in which the word is an empty list, as it is beside scores."""
    if word not in truth.labels:
        return truth
    column = truth.labels.index(word)
    others = np.delete(np.arange(len(truth.labels)), column)
    values = truth.values[:, others]
    has_both = _has_any(truth.values[:, [column]]) & _has_any(values)
    if has_both.any():
        where = truth.place(int(has_both.argmax()))
        raise ValueError(f"{where}: the truth has {word!r} beside other labels")
    return replace(truth, values=values, labels=truth.labels_at(others))


def scoring_none(data: Dataset, word: str) -> Dataset:
    """Predictions and truth in which every empty set has the word as its one positive."""
    if data.labels is not None:
        return _in_empty_rows(data, data.labels.index(word))
    if "by" in data.sets:
        return _in_empty_groups(data)
    raise ValueError("--none-label is about sets: say what one is, with --by or --average")


def _in_empty_rows(data: Dataset, column: int) -> Dataset:
    def filled_in(side: Data) -> Data:
        rows = np.flatnonzero(~_has_any(_positives(side, data)))
        columns = np.full(len(rows), column)
        nones = compress(np.ones(len(rows), bool), rows, columns, side.shape)
        if is_sparse(side):
            return side + nones
        return np.maximum(side, nones.toarray())

    return data.mapping_sides(filled_in)


def _in_empty_groups(data: Dataset) -> Dataset:
    """Each set gets one more item for the word, with the weight and the group of its first."""
    _, firsts, sets = np.unique(data.sets["by"], return_index=True, return_inverse=True)
    longer = data.mapping_rows(lambda values: np.append(values, values[firsts]))
    added = slice(data.rows, None)
    for name, side in data.sides.items():
        is_empty = np.bincount(sets, _positives(side, data)) == 0
        longer.sides[name][added] = is_empty
    if "ignore_index" in data.weighting:
        is_all_void = np.bincount(sets, data.truth != VOID) == 0
        longer.truth[added][is_all_void] = VOID
    return longer


def _positives(side: Data, data: Dataset) -> Data:
    """The positives of one of the dataset's sides, without the void items."""
    if "ignore_index" not in data.weighting:
        return side
    return (side == 1) & (data.truth != VOID)


def _has_any(booleans: Data) -> Bools:
    return np.asarray(booleans.sum(axis=1) > 0)
