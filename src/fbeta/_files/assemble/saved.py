"""Applying a saved rule or calibration to a file, whose labels may come in another order."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from fbeta._base.messages import listing
from fbeta._base.types import Data, Ints
from fbeta._files.assemble.dataset import Dataset
from fbeta._files.feedback import note, question
from fbeta._files.label_names import find_labels, never_found
from fbeta._files.layout.keys import pair_answers
from fbeta._files.matrices import map_rows, move_columns


def predict(function: Callable[[Data], Data], data: Dataset, saved: Sequence[str]) -> Data:
    """`function` of the scores. If labels were `saved`, it gets their columns in that order."""
    if saved and data.values.ndim == 1:
        fault = f"{data.name} has one score a row, not one for each of {listing(saved)}"
        answers = pair_answers(data.layout.table) if data.layout else []
        raise question(fault, *answers) if answers else ValueError(fault)
    if not saved or data.labels is None:  # An array's columns go by position.
        return map_rows(function, data.values)
    order = _match(data, data.labels, list(saved))
    if data.open_labels:
        return _on_some_labels(function, order, len(saved), data.values)
    return map_rows(partial(_on_all_labels, function, order), data.values)


def _match(data: Dataset, labels: Sequence[str], saved: list[str]) -> Ints:
    """Where each label is among the saved ones, or -1."""
    order = find_labels(labels, saved)
    new = np.flatnonzero(order < 0)
    new_names = listing(labels[int(at)] for at in new)
    if data.open_labels and len(new) < len(labels):
        if len(new):
            note(f"{data.name}: nothing was saved for {new_names}, which is never selected")
        return order
    faults = []
    absent = never_found(order, len(saved))
    if len(absent):
        faults.append(f"lacks {listing(saved[at] for at in absent)}")
    if len(new):
        faults.append(f"has {new_names}")
    if faults:
        remedy = data.matrix.how_to_name if data.matrix and data.matrix.is_numbered else ""
        raise ValueError(
            f"the saved file is for the labels {listing(saved)}, but {data.name} "
            f"{' and '.join(faults)}{remedy}"
        )
    return order


def _on_all_labels(function: Callable[[Data], Data], order: Ints, values: Data) -> Data:
    result = function(values[:, np.argsort(order)])
    return result if result.ndim == 1 else result[:, order]  # The first has a class a row.


def _on_some_labels(
    function: Callable[[Data], Data], order: Ints, width: int, values: Data
) -> Data:
    known = np.flatnonzero(order >= 0)
    back = np.full(width, -1)
    back[order[known]] = known
    result = function(move_columns(values, order, width))
    return move_columns(result, back, len(order))
