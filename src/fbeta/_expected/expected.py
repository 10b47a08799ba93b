"""`expected_score` and `expected_curve`."""

from collections.abc import Hashable

import numpy as np

from fbeta._core.arrays import (
    as_array,
    as_numbers,
    check_same_index,
    column_names,
    dimensions,
    is_sparse,
    match_columns,
)
from fbeta._core.checks import check_probabilities, first_place
from fbeta._core.class_scores import ClassScores, has_classes
from fbeta._core.columns import pair_as_vectors
from fbeta._core.labels import binary_labels
from fbeta._core.measure import Measure
from fbeta._core.sets import parse_sets
from fbeta._core.sparse import as_csr, entry_sets, find_entries
from fbeta._core.types import Axis, Data, Floats
from fbeta._expected.exclusive import expected_of_classes
from fbeta._expected.long_kernels import item_powers
from fbeta._expected.probabilities import as_probabilities
from fbeta._expected.request import Request
from fbeta._expected.selection import expected_of_sets
from fbeta._expected.series import largest_small, series_scores


def expected_score(
    proba: Data,
    selected: Data,
    *,
    beta: float = 1.0,
    metric: str = "fbeta",
    zero_division: float | str = "warn",
    average: str = "binary",
    axis: Axis = None,
    by: Data = None,
    class_axis: int | None = None,
    classes: Data = None,
    ignore_class: Hashable = None,
    logits: bool = False,
) -> float:
    """The expected score of any selection, if labels are independent.

    Parameters
    ----------
    proba : array-like or sparse matrix
        Each item's probability of being positive.
    selected : array-like or sparse matrix, shaped like `proba`
        The items predicted positive. With `class_axis`: each item's class, without that axis.
    beta, metric, zero_division, average, axis, by, class_axis, classes, ignore_class, logits
        As in `decide`.

    Returns
    -------
    float
        The mean over sets.

    Examples
    --------
    >>> import fbeta
    >>> round(fbeta.expected_score([0.4, 0.4], [True, False]), 4)
    0.3467
    """
    request = Request.parse(Measure.parse(beta, metric, zero_division), logits)
    check_same_index(proba=proba, selected=selected, by=by)
    selected, proba = pair_as_vectors(selected, proba, "proba", average=average, axis=axis, by=by)
    if class_axis is None and average == "macro" and dimensions(selected) == 1 < dimensions(proba):
        class_axis = 1
    if has_classes(class_axis, classes, ignore_class):
        scores = ClassScores.parse(proba, "proba", class_axis, classes)
        groups = scores.groups(average, axis, by)
        expected = expected_of_classes(scores, selected, groups, ignore_class, request)
        return request.measure.mean(expected)

    values: Data = (as_csr if is_sparse(proba) else as_numbers)(proba, "proba")
    marks: Data = (as_csr if is_sparse(selected) else as_array)(selected, "selected")
    marks = match_columns(marks, column_names(selected), column_names(proba), "selected")
    if marks.shape != values.shape:
        raise ValueError(f"selected has the shape {marks.shape}, but proba has {values.shape}")
    sets = parse_sets(values.shape, average, axis, by, "proba")
    check_probabilities(values, "proba", logits=request.logits)
    if is_sparse(values):
        values, marks, sets = values.data, _on_entries(values, marks), entry_sets(values, sets)
    else:
        marks = binary_labels(marks.toarray() if is_sparse(marks) else marks, None, "selected")[0]
    return request.measure.mean(expected_of_sets(values, marks, sets, request))


def expected_curve(
    proba: Data,
    *,
    beta: float = 1.0,
    metric: str = "fbeta",
    zero_division: float | str = "warn",
    logits: bool = False,
) -> Floats:
    """The expected score of the top 0, top 1, ... top n items of one set.

    Parameters
    ----------
    proba : array-like of shape (n,)
        Each item's probability of being positive.
    beta, metric, zero_division, logits
        As in `decide`.

    Returns
    -------
    ndarray of shape (n + 1,)

    Examples
    --------
    >>> import fbeta
    >>> fbeta.expected_curve([0.2, 0.1], zero_division=1).round(3)
    array([0.72 , 0.193, 0.193])
    """
    request = Request.parse(Measure.parse(beta, metric, zero_division), logits)
    values = as_numbers(proba, "proba")
    if values.ndim != 1:
        raise ValueError(f"proba must be one set, a vector, but has the shape {values.shape}")
    check_probabilities(values, "proba", logits=request.logits)
    p = as_probabilities(np.sort(values)[::-1], request.logits)
    return series_scores(request.measure, item_powers(p), p * (p > largest_small(p.sum())))


def _on_entries(matrix: Data, marks: Data) -> Data:
    """Which stored entries of `matrix` are marked."""
    if fault := first_place(marks, "selected", lambda values: (values != 0) & (values != 1)):
        raise ValueError(f"selected must hold booleans, but {fault}")
    rows, columns = marks.nonzero()
    found = find_entries(matrix, rows, columns)
    if found.min(initial=0) < 0:
        at = found.argmin()
        raise ValueError(f"selected[{rows[at]}, {columns[at]}] is set, but absent from proba")
    on_entries = np.zeros(matrix.nnz, bool)
    on_entries[found] = True
    return on_entries
