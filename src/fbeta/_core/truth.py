"""Labelled input, checked and paired once for `score`, `tune` and `curve`."""

from collections.abc import Hashable, Set
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fbeta._core.arrays import (
    Names,
    are_unnamed,
    as_array,
    as_numbers,
    check_same_index,
    column_names,
    dimensions,
    has_method,
    is_lazy,
    is_sparse,
    match_columns,
)
from fbeta._core.checks import are_amounts, check_non_negative
from fbeta._core.columns import as_vector, pair_as_vectors
from fbeta._core.labels import Labels, binary_labels, distinct_labels, is_positive, resolve_labels
from fbeta._core.lazy import as_lazy, as_lazy_numbers, lazy_grid
from fbeta._core.messages import argument, listing
from fbeta._core.precision import FLOAT64, FloatFormat, float_format
from fbeta._core.sets import Grid, Sets, parse_sets, set_keys
from fbeta._core.sparse import as_csr, entry_rows, entry_sets, find_entries
from fbeta._core.types import Array, Axis, Data, Floats


@dataclass(frozen=True)
class Labelled:
    """Scores or predictions, their truth, and the sets that they fall into.

    `values`, `truth` and `weights` have one shape. Labels are checked in the first pass over them:
    whoever makes it hands the values found to `labels`.
    """

    values: Data
    truth: Data
    weights: Data | None  # Of the items within their set.
    sets: Sets
    set_weights: Floats | None  # Of the sets within the mean, when each lies within one row.
    missed: Floats  # For each set, the weight of its positives that have no score.
    pos_label: Hashable
    names: Names | None  # Of the columns.
    source: Data  # The values in the user's shape, for placing an error.
    known_labels: Labels | None = None
    absent: Floats | None = None  # For each set, the weight of its absent sparse entries.
    precision: FloatFormat = FLOAT64  # That the values came in.

    @property
    def arrays(self) -> tuple[Data, ...]:
        """Values, truth and, if there are any, weights."""
        return (self.values, self.truth) + (() if self.weights is None else (self.weights,))

    @property
    def mapped(self) -> bool:
        """Whether the values are a view of a file, and so may be larger than memory."""
        base = self.values
        while isinstance(base, np.ndarray) and not isinstance(base, np.memmap):
            base = base.base
        return isinstance(base, np.memmap)

    def labels(self, found: Set[Any]) -> Labels:
        """Check the label values that a pass has found."""
        return self.known_labels or resolve_labels(found, self.pos_label, self.truth)


def parse_labelled(
    y_true: Data,
    values: Data,
    name: str,
    *,
    average: str = "binary",
    axis: Axis = None,
    by: Data = None,
    pos_label: Hashable = None,
    sample_weight: Data = None,
    missed_positives: Data = 0,
    numeric: bool = True,
) -> Labelled:
    """Pair `y_true` with the argument called `name`, which holds labels unless `numeric`."""
    check_same_index(y_true=y_true, **{name: values}, by=by, sample_weight=sample_weight)
    y_true, values = pair_as_vectors(y_true, values, name, average=average, axis=axis, by=by)
    if dimensions(values) == 1:
        by = as_vector(by, "by")
    given = values
    lazy = is_lazy(values) or is_lazy(y_true)
    names, truth_names = column_names(values), column_names(y_true)
    if lazy:
        values = (as_lazy_numbers if numeric else as_lazy)(values, name)
        truth = as_lazy(y_true, "y_true")
        if values.size == 0:  # There is nothing to distribute.
            lazy, values, truth = False, values.compute(), np.empty(truth.shape, truth.dtype)
    else:
        values = (
            as_csr(values, name)
            if is_sparse(values)
            else (as_numbers if numeric else as_array)(values, name)
        )
        truth = as_csr(y_true, "y_true") if is_sparse(y_true) else as_array(y_true, "y_true")
    truth = match_columns(truth, truth_names, names, "y_true")
    if truth.shape != values.shape:
        fault = f"y_true has the shape {truth.shape}, but {name} has {values.shape}"
        if values.shape == (*truth.shape, 2) and values.ndim == 2:
            column = _positive_column(truth, pos_label)
            fault += f"; for the positive class's column pass {name}[:, {column}]"
        raise ValueError(fault)
    sets = parse_sets(values.shape, average, axis, by, name)
    row_weights = parse_weights(sample_weight, values.shape[0], lazy=lazy)
    row_weights, set_weights = _share_weights(row_weights, lazy_grid(sets) if lazy else sets)
    names = truth_names if are_unnamed(names) and not are_unnamed(truth_names) else names
    _check_in_order(missed_positives, sets, names)
    missed = parse_missed(missed_positives, sets.count)
    data = Labelled(values, truth, None, sets, set_weights, missed, pos_label, names, values)
    data = replace(data, precision=float_format(given, values.dtype))
    if is_sparse(values):
        return _on_entries(data, row_weights)
    if is_sparse(truth):  # It is no larger than the dense values beside it.
        positives, labels = _positives(truth, pos_label)
        data = replace(data, truth=positives.toarray(), pos_label=None, known_labels=labels)
    if row_weights is None:
        return data
    column = row_weights.reshape(-1, *[1] * (values.ndim - 1))
    return replace(data, weights=np.broadcast_to(column, values.shape))


def _positive_column(truth: Data, pos_label: Hashable) -> int:
    """Where ``predict_proba`` puts the positive one of two classes: they are in sorted order."""
    if pos_label is None:
        return 1
    negative, positive = binary_labels(np.asarray(truth), pos_label)[1]
    return int(positive != 0 if negative is None else positive > negative)


def parse_weights(sample_weight: Data, rows: int, *, lazy: bool = False) -> Data | None:
    """One checked weight a row, or None."""
    if sample_weight is None:
        return None
    weights = (as_lazy_numbers if lazy else as_numbers)(
        as_vector(sample_weight, "sample_weight"), "sample_weight"
    )
    if weights.shape != (rows,):
        raise ValueError(
            f"sample_weight needs a weight for each of {rows} rows, not the shape {weights.shape}"
        )
    if not (lazy and are_amounts(weights).all().compute()):
        check_non_negative(weights, "sample_weight")
    return weights


def parse_missed(missed_positives: Data, count: int) -> Floats:
    """One checked amount for each of `count` sets."""
    single = np.ndim(missed_positives) == 0
    missed = as_numbers([missed_positives] if single else missed_positives, "missed_positives")
    check_non_negative(missed, argument("missed_positives"))
    if single and missed[0] == 0:
        return np.zeros(count)
    if missed.size != count:
        raise ValueError(
            f"{argument('missed_positives')} needs a number for each of {count} sets, "
            f"but has {missed.size}"
        )
    return missed.astype(np.float64).reshape(-1)


def _check_in_order(missed_positives: Data, sets: Sets, names: Names | None) -> None:
    """Amounts are taken by position, so a pandas index must not say otherwise."""
    index = tuple(missed_positives.index) if has_method(missed_positives, "iloc") else None
    if not are_unnamed(index) and index != tuple(set_keys(sets, names).tolist()):
        raise ValueError(
            "the index of missed_positives is not the sets in order "
            f"({listing(set_keys(sets, names))}); reindex it, or pass an array"
        )


def _share_weights(row_weights: Data | None, sets: Sets) -> tuple[Data | None, Floats | None]:
    """A row's weight goes to its items or, where sets lie within a row, to those sets."""
    if row_weights is None or not isinstance(sets, Grid) or 0 in sets.item_axes:
        return row_weights, None
    sets_a_row = sets.count // max(1, len(row_weights))
    return None, np.repeat(np.asarray(row_weights, np.float64), sets_a_row)


def _positives(truth: Any, pos_label: Hashable) -> tuple[Any, Labels]:
    """Which items are positive, sparse if `truth` is, and the two labels."""
    if not is_sparse(truth):
        return binary_labels(truth, pos_label)
    if pos_label == 0:
        raise ValueError("pos_label cannot be 0 for a sparse y_true, whose absent entries are 0")
    implicit = {truth.dtype.type(0).item()} if truth.nnz < np.prod(truth.shape) else set()
    labels = resolve_labels(distinct_labels(truth.data) | implicit, pos_label, truth)
    parts = is_positive(truth.data, pos_label), truth.indices, truth.indptr
    return type(truth)(parts, shape=truth.shape), labels


def _on_entries(data: Labelled, row_weights: Array | None) -> Labelled:
    """The same problem on the stored entries alone. A positive without one counts as missed."""
    matrix, sets = data.values, entry_sets(data.values, data.sets)
    positives, labels = _positives(data.truth, data.pos_label)
    rows, columns = positives.nonzero()
    found = find_entries(matrix, rows, columns)
    truth = np.zeros(matrix.nnz, bool)
    truth[found[found >= 0]] = True

    assert isinstance(data.sets, Grid)
    set_axes, count = data.sets.set_axes, sets.count

    def totals(rows: Array, columns: Array) -> Floats:
        owners = (rows, columns)[set_axes[0]] if set_axes else np.zeros(len(rows), np.intp)
        weights = None if row_weights is None else row_weights[rows]
        return np.bincount(owners, weights, minlength=count).astype(np.float64)

    if row_weights is None:
        absent = (data.sets.sizes - sets.sizes).astype(np.float64)
    else:
        whole = row_weights.sum(dtype=np.float64) * (1 if set_axes else matrix.shape[1])
        stored = totals(entry_rows(matrix, np.arange(matrix.shape[0])), matrix.indices)
        absent = np.maximum(whole - stored, 0)
    return replace(
        data,
        values=matrix.data[: matrix.nnz],
        truth=truth,
        weights=None if row_weights is None else entry_rows(matrix, row_weights),
        sets=sets,
        missed=data.missed + totals(rows[found < 0], columns[found < 0]),
        pos_label=None,
        known_labels=labels,
        absent=absent,
    )
