"""Applying a saved rule or calibration to a file, whose labels may come in another order."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from fbeta._arrays.conversion import is_lazy, is_sparse
from fbeta._base.messages import listing, warn
from fbeta._base.types import Data, Ints
from fbeta._files.entries import compress
from fbeta._files.matching import find_labels, how_to_name
from fbeta._files.problem import Problem


def predict(function: Callable[[Data], Data], problem: Problem, saved: Sequence[str]) -> Data:
    """`function` of the scores. If labels were `saved`, it gets their columns in that order."""
    values, labels = problem.values, problem.labels
    if saved and values.ndim == 1:
        raise ValueError(
            f"{problem.name} has one score a row, not one for each of {listing(saved)}; "
            "if it is a long table, name its group and then its item with --id, given twice"
        )
    if saved and labels is not None:  # An array's columns go by position.
        order = _match(problem, labels, list(saved))
        reorder = _on_sparse if is_sparse(values) else _on_dense
        function = partial(reorder, function, order, len(saved))
    if not is_lazy(values):
        return function(values)
    like = function(np.full((1, *values.shape[1:]), 0.5, values.dtype))
    return values.map_blocks(function, meta=like[:0], drop_axis=range(like.ndim, values.ndim))


def _match(problem: Problem, labels: list[str], saved: list[str]) -> Ints:
    """Where each label is among the saved ones, or -1."""
    order = find_labels(labels, saved)
    new = [labels[at] for at in np.flatnonzero(order < 0)]
    absent = [saved[at] for at in np.setdiff1d(np.arange(len(saved)), order)]
    if is_sparse(problem.values) and len(new) < len(labels):  # It names only the labels it uses.
        if new:
            warn(f"{problem.name}: nothing was saved for {listing(new)}, which is never selected")
    elif new or absent:
        faults = [
            f"{verb} {listing(some)}" for verb, some in (("lacks", absent), ("has", new)) if some
        ]
        remedy = how_to_name(problem.matrix) if problem.matrix else ""
        raise ValueError(
            f"the saved file is for the labels {listing(saved)}, but {problem.name} "
            f"{' and '.join(faults)}{remedy}"
        )
    return order


def _on_dense(function: Callable[[Data], Data], order: Ints, _: int, values: Data) -> Data:
    result = function(values[:, np.argsort(order)])
    return result[:, order] if result.ndim == 2 else result


def _on_sparse(function: Callable[[Data], Data], order: Ints, width: int, values: Data) -> Data:
    known = np.flatnonzero(order >= 0)
    back = np.full(width, -1)
    back[order[known]] = known
    return _moved(function(_moved(values, order, width)), back, len(order))


def _moved(matrix: Data, columns: Ints, width: int) -> Data:
    """Each column where `columns` says; left out for -1."""
    entries = matrix.tocoo()
    kept = columns[entries.col] >= 0
    shape = (matrix.shape[0], width)
    return compress(entries.data[kept], entries.row[kept], columns[entries.col[kept]], shape)
