"""Applying a saved rule or calibration to a file, whose labels may come in another order."""

from collections.abc import Callable, Sequence

import numpy as np

from fbeta._base.messages import listing
from fbeta._base.types import Data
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
    order = find_labels(data.labels, saved)
    known = np.flatnonzero(order >= 0)
    new = listing(data.labels[int(at)] for at in np.flatnonzero(order < 0))
    if data.open_labels and len(known):
        if new:
            note(f"{data.name}: nothing was saved for {new}, which is never selected")
        back = np.full(len(saved), -1)
        back[order[known]] = known
        result = function(move_columns(data.values, order, len(saved)))
        return move_columns(result, back, len(order))
    absent = listing(saved[at] for at in never_found(order, len(saved)))
    if absent or new:
        fault = " and ".join(filter(None, [absent and f"lacks {absent}", new and f"has {new}"]))
        remedy = data.matrix.how_to_name if data.matrix and data.matrix.is_numbered else ""
        raise ValueError(f"the saved labels are {listing(saved)}, but {data.name} {fault}{remedy}")

    def in_saved_order(values: Data) -> Data:
        result = function(values[:, np.argsort(order)])
        return result if result.ndim == 1 else result[:, order]  # The first has a class a row.

    return map_rows(in_saved_order, data.values)
