"""`--none-label`: a text that stands for "no positives", in truth and in predictions.

Beside scores it is simply an empty truth. Beside predictions it is a label like any other, which
an empty truth and an empty prediction both have.
"""

from dataclasses import replace

import numpy as np

from fbeta._base.types import Bools, Data
from fbeta._files.assemble.dataset import Dataset
from fbeta._files.assemble.matrix import Matrix, Values
from fbeta._files.formats.cells import as_text
from fbeta._files.matrices import grown, with_true_cells


def refuse_as_item(first: Values, text: str) -> None:
    """The text cannot also be something that has a score, or a line, of its own."""
    layout = first.layout
    if isinstance(first, Matrix):
        is_item = text in first.labels
    else:
        is_item = layout.is_long and text in as_text(layout.table, layout.keys[1])
    if is_item:
        raise ValueError(
            f"--none-label is {text!r}, but {layout.table.name} has that as an item; remove it "
            "there, since whether a set has no positives follows from its other items"
        )


def with_none(matrix: Matrix, text: str) -> Matrix:
    """Booleans that have the text among their labels."""
    if text in matrix.labels:
        return matrix
    rows, columns = matrix.values.shape
    values = grown(matrix.values, (rows, columns + 1))
    return replace(matrix, values=values, labels=[*matrix.labels, text])


def without_none(truth: Matrix, text: str) -> Matrix:
    """The truth in which the text is an empty list."""
    if text not in truth.labels:
        return truth
    at = list(truth.labels).index(text)
    others = np.delete(np.arange(len(truth.labels)), at)
    values = truth.values[:, others]
    for row in np.flatnonzero(~_is_empty(truth.values[:, [at]]) & ~_is_empty(values))[:1].tolist():
        raise ValueError(
            f"{truth.place(row)}: the truth has {text!r}, which means no positives, beside others"
        )
    return replace(truth, values=values, labels=[truth.labels[at] for at in others.tolist()])


def scoring_none(data: Dataset, text: str) -> Dataset:
    """Predictions and truth in which every empty set has the text as its one positive."""
    if data.labels is not None:
        at = list(data.labels).index(text)

        def filled(values: Data) -> Data:
            return with_true_cells(values, np.flatnonzero(_is_empty(values)), at)

        against = None if data.against is None else filled(data.against)
        return replace(data, values=filled(data.values), truth=filled(data.truth), against=against)
    if "by" not in data.sets:
        raise ValueError("--none-label is about sets: say what one is, with --by or --average")
    return _with_an_item_a_set(data)


def _with_an_item_a_set(data: Dataset) -> Dataset:
    codes = data.sets["by"]
    _, first_rows = np.unique(codes, return_index=True)

    def filled(values: Data) -> Data:
        return np.append(values, np.bincount(codes, values)[codes[first_rows]] == 0)

    def repeated(values: Data) -> Data:
        return np.append(values, values[first_rows])

    weighting = dict(data.weighting)
    if "sample_weight" in weighting:
        weighting["sample_weight"] = repeated(weighting["sample_weight"])
    return replace(
        data,
        values=filled(data.values),
        truth=filled(data.truth),
        against=None if data.against is None else filled(data.against),
        groups=None if data.groups is None else repeated(data.groups),
        sets=data.sets | {"by": repeated(codes)},
        weighting=weighting,
    )


def _is_empty(values: Data) -> Bools:
    return np.asarray(values.sum(axis=1) == 0)
