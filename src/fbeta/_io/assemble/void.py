"""The items whose truth is --ignore-index, which count for nothing in a score."""

from dataclasses import replace
from typing import Any

import numpy as np

from fbeta._core.types import Bools, Data, Ints
from fbeta._data.void import check_void_is_named
from fbeta._io.assemble.dataset import Dataset
from fbeta._io.feedback import counted, note
from fbeta._io.layout.columns import Layout
from fbeta._io.matrices import as_dense, compress, grown
from fbeta._io.names import as_value
from fbeta._io.options import ReadOptions

VOID = 255  # What the library is given for a void item, among truth of 0 and 1.


def with_void(data: Dataset, void: Data, truth: Layout, options: ReadOptions) -> Dataset:
    """The dataset whose truth tells the library which items are `void`.

    The library takes no void beside sparse values, so there the items are taken out instead.
    """
    if void.ndim == 1 or not (truth.is_matrix or truth.is_long):
        return _with_void_rows(data, void, truth, options)
    if "class_axis" in data.sets or options.ignore_class:
        raise ValueError("with exclusive classes, --ignore-index needs one column of true classes")
    void = grown(void, data.values.shape)
    note(f"{truth.table.name}: left out {counted(int(void.sum()), 'void label')}")
    # Predicted lists can be filled in with zeros, since their truth has a cell for every label.
    can_be_dense = truth.is_matrix and data.values.dtype == bool
    if data.open_labels and not can_be_dense:
        return _without_sparse_entries(data, void, options)
    return _marked(data, as_dense(void), np.uint8(VOID), ignore_index=VOID)


def _with_void_rows(data: Dataset, void: Data, truth: Layout, options: ReadOptions) -> Dataset:
    height = void.shape[0]
    is_void = np.zeros(data.rows, bool)
    is_void[:height] = void.reshape((height, -1)).sum(axis=1) > 0
    if is_void.all():
        raise ValueError(f"all the truth of {data.name} is --ignore-index, so nothing is left")
    note(f"{truth.table.name}: left out {counted(int(is_void.sum()), 'void row')}")
    if data.open_labels:
        return _with_sparse_rows(data, np.flatnonzero(~is_void))
    if classes := data.sets.get("classes"):
        label = _void_class(classes, options.ignore_index[0])
        return _marked(data, is_void, label, ignore_index=label)
    if data.truth.ndim == 2:
        is_void = is_void[:, None]
    return _marked(data, is_void, np.uint8(VOID), ignore_index=VOID)


def _void_class(classes: list[Any], text: str) -> Any:
    """A label for the void rows that has the type of the classes."""
    if not isinstance(classes[0], int):
        return text
    number = as_value(text)
    return number if isinstance(number, int) else min(classes) - 1


def _marked(data: Dataset, is_void: Bools, mark: Any, ignore_index: Any) -> Dataset:
    data = data.mapping_sides(as_dense)
    truth = np.where(is_void, mark, data.truth)
    return replace(data, truth=truth, weighting=data.weighting | {"ignore_index": ignore_index})


def _with_sparse_rows(data: Dataset, kept: Ints) -> Dataset:
    """No row of sparse values depends on another, so those that are not `kept` can go."""
    data = data.mapping_rows(lambda values: values[kept])
    if data.values.dtype != bool:
        return data
    # A class that was predicted only for void rows is no class to average over.
    occurrences = sum(side.sum(axis=0) for side in data.sides.values())
    return data.with_labels(np.flatnonzero(occurrences))


def _without_sparse_entries(data: Dataset, void: Data, options: ReadOptions) -> Dataset:
    """An item without an entry is neither selected nor true, and so counts for nothing."""
    if options.whole_sets and void.sum():
        raise ValueError(
            "a rule that looks at a whole set would see its void items when applied, but not in "
            f"the sparse scores of {data.name}; give each score its label in the same row of a "
            "long table, and name the sets with --by"
        )

    def without_void(side: Data) -> Data:
        if not side.nnz:
            return side
        cells = side.tocoo()
        kept = ~as_dense(void[cells.row, cells.col]).reshape(-1)
        return compress(cells.data[kept], cells.row[kept], cells.col[kept], side.shape)

    return data.mapping_sides(without_void)


def check_no_unnamed_void(data: Dataset, options: ReadOptions) -> None:
    """Refuse a usual void label among predicted classes, just as the library does in arrays."""
    if not data.open_labels or options.classes or not isinstance(data.labels, list):
        return
    classes = list(map(as_value, data.labels))
    if not all(isinstance(name, int) for name in classes):
        return
    predictions = [side for side in (data.values, data.against) if side is not None]
    predicted = [np.flatnonzero(side.sum(axis=0)) for side in predictions]
    named = list(map(as_value, options.ignore_class + options.ignore_index))
    check_void_is_named(np.array(classes), predicted, named)
