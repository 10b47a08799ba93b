"""Calling a saved rule or calibration on scores whose labels may be in another order."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NoReturn

import numpy as np

from fbeta._core.messages import listing
from fbeta._core.types import Data, Ints
from fbeta._io.assemble.dataset import Dataset
from fbeta._io.feedback import note, question
from fbeta._io.label_names import find_labels, never_found
from fbeta._io.layout.keys import pair_answers
from fbeta._io.matrices import map_rows, move_columns

_Function = Callable[[Data], Data]


def predict(function: _Function, data: Dataset, saved: Sequence[str]) -> Data:
    """`function` of the scores. If labels were `saved`, it gets their columns in that order."""
    if saved and data.values.ndim == 1:
        _refuse_single_scores(data, saved)
    if not saved or data.labels is None:  # An array's columns go by position.
        return map_rows(function, data.values)
    order = find_labels(data.labels, saved)
    is_new = order < 0
    new = listing(data.labels[int(at)] for at in np.flatnonzero(is_new))
    if data.open_labels and not is_new.all():
        if new:
            note(f"{data.name}: nothing was saved for {new}, which is never selected")
        return _of_sparse(function, order, len(saved), data.values)
    absent = listing(saved[at] for at in never_found(order, len(saved)))
    if absent or new:
        _refuse_other_labels(data, saved, absent, new)
    return map_rows(partial(_of_dense, function, order), data.values)


def _of_dense(function: _Function, order: Ints, values: Data) -> Data:
    result = function(values[:, np.argsort(order)])
    if result.ndim == 1:  # It has one class for each row, and so no columns to put back.
        return result
    return result[:, order]


def _of_sparse(function: _Function, order: Ints, width: int, values: Data) -> Data:
    result = function(move_columns(values, order, width))
    known = np.flatnonzero(order >= 0)
    way_back = np.full(width, -1)
    way_back[order[known]] = known
    return move_columns(result, way_back, len(order))


def _refuse_single_scores(data: Dataset, saved: Sequence[str]) -> NoReturn:
    fault = f"{data.name} has one score a row, not one for each of {listing(saved)}"
    if data.layout and (answers := pair_answers(data.layout.table)):
        raise question(fault, *answers)
    raise ValueError(fault)


def _refuse_other_labels(data: Dataset, saved: Sequence[str], absent: str, new: str) -> NoReturn:
    differences = []
    if absent:
        differences.append(f"lacks {absent}")
    if new:
        differences.append(f"has {new}")
    fault = f"the saved labels are {listing(saved)}, but {data.name} {' and '.join(differences)}"
    if data.matrix and data.matrix.is_numbered:
        fault += data.matrix.how_to_name
    raise ValueError(fault)
