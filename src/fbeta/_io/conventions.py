"""The flags that say what labels mean: exclusive classes, void items and the label for nothing."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fbeta._core.messages import listing
from fbeta._core.types import Bools, Data, Ints
from fbeta._data.conversion import is_sparse
from fbeta._data.truth import check_void_against_predictions
from fbeta._io.dataset import (
    Dataset,
    Matrix,
    Values,
    as_dense,
    mark_cells,
    padded,
    sparse_matrix,
)
from fbeta._io.feedback import counted, note
from fbeta._io.formats.table import as_text
from fbeta._io.label_names import as_value, find_labels
from fbeta._io.layout.columns import Layout
from fbeta._io.options import ReadOptions

_VOID = 255  # The library is given this for a void item, among truth of 0 and 1.


def with_flags_as_keywords(data: Dataset, options: ReadOptions) -> Dataset:
    """Pass the flags on with arrays, whose classes and labels the library reads by itself."""
    is_text = data.truth is not None and data.truth.dtype.kind == "U"
    convert = str if is_text else as_value

    def typed(texts: Sequence[str]) -> list[Any] | None:
        return [convert(text) for text in texts] or None

    if options.pos_label and data.truth is not None:
        data = data.with_keywords(pos_label=convert(options.pos_label))
    return data.with_keywords(
        class_axis=options.class_axis,
        classes=typed(options.classes),
        ignore_class=typed(options.ignore_class),
        ignore_index=typed(options.ignore_index),
    )


# Exclusive classes: --class-axis and --ignore-class.


def may_be_classes(truth: Layout | None, options: ReadOptions) -> bool:
    """Return whether the flags ask for exclusive classes, or do if the truth is one class a row."""
    if options.class_axis is not None:
        return True
    if truth is None or not truth.has_one_label_a_row:
        return False
    if options.ignore_class:
        return options.average != "samples"
    return options.average in ("macro", "micro", "weighted")


def as_classes(data: Dataset, truth: Values | None, options: ReadOptions) -> Dataset:
    """Make the truth one class a row, if the labels are exclusive."""
    matrix = None if data.open_labels else data.matrix  # It must have a score for every class.
    if options.class_axis is not None:
        if matrix is None or options.class_axis not in (1, -1):
            raise ValueError("in a table, --class-axis is 1, and needs a score for every class")
        if (row := _first_row_without_one_class(truth)) is not None:
            count = data.truth[row].sum()
            raise ValueError(f"{matrix.place(row)}: has {count} true classes, not 1")
        return _with_exclusive_classes(data, options)

    could_be = matrix is not None and _first_row_without_one_class(truth) is None
    layout = truth.layout if truth else None
    if could_be and may_be_classes(layout, options):
        note(f"{data.name}: each row has one true label, so the classes are exclusive")
        return _with_exclusive_classes(data, options)
    if options.ignore_class:
        remedy = "they need a score for every class, and one true class a row"
        if could_be:
            remedy = "pass --class-axis 1 --average macro"
        raise ValueError(f"--ignore-class is for exclusive classes: {remedy}")
    if could_be and layout and layout.column and options.average not in ("binary", "samples"):
        note(f"{data.name}: labels are selected one by one; --class-axis 1 gives each row one")
    return data


def _first_row_without_one_class(truth: Values | None) -> int | None:
    if truth is None:
        return None
    is_faulty = truth.array.sum(axis=1) != 1
    if truth.void is not None and truth.void.ndim == 1:
        is_faulty &= ~truth.void
    return int(is_faulty.argmax()) if is_faulty.any() else None


def _with_exclusive_classes(data: Dataset, options: ReadOptions) -> Dataset:
    labels = data.labels or []
    classes = _as_integers(labels) or list(labels)
    ignored = [classes[at] for at in _ignored_columns(labels, options.ignore_class)]
    if data.truth is not None:
        data = replace(data, truth=np.array(classes)[data.truth.argmax(axis=1)])
    return data.with_keywords(class_axis=1, classes=classes, ignore_class=ignored or None)


def _as_integers(labels: Sequence[str]) -> list[Any]:
    """Return the labels as integers if all are written so, and otherwise nothing."""
    values = list(map(as_value, labels))
    return values if all(isinstance(value, int) for value in values) else []


def without_ignored_classes(data: Dataset, options: ReadOptions) -> Dataset:
    """Drop the labels of --ignore-class from hard predictions and their truth."""
    if not options.ignore_class:
        return data
    labels = data.labels or []
    ignored = _ignored_columns(labels, options.ignore_class)
    return _with_columns(data, np.delete(np.arange(len(labels)), ignored))


def _ignored_columns(labels: Sequence[str], names: Sequence[str]) -> list[int]:
    columns = find_labels(names, labels).tolist()
    if -1 in columns:
        name = names[columns.index(-1)]
        raise ValueError(f"--ignore-class is {name!r}, but the classes are [{listing(labels)}]")
    return list(dict.fromkeys(columns))


def _with_columns(data: Dataset, kept: Ints) -> Dataset:
    labels = data.labels or []
    narrowed = data.mapping_sides(lambda side: side[:, kept])
    return replace(narrowed, labels=[labels[at] for at in kept.tolist()])


# Void items: --ignore-index.


def with_void(data: Dataset, truth: Values | None, options: ReadOptions) -> Dataset:
    """Mark the truth's void items for the library.

    The library takes no void beside sparse values, so there the items are taken out instead.
    """
    if truth is None or truth.void is None:
        return data
    void = truth.void
    if void.ndim == 1:
        if void.all():
            raise ValueError(f"all the truth of {data.name} is --ignore-index, so nothing is left")
        note(f"{truth.name}: left out {counted(int(void.sum()), 'void row')}")
        return _with_void_rows(data, void, options)
    if "class_axis" in data.keywords or options.ignore_class:
        raise ValueError("with exclusive classes, --ignore-index needs one column of true classes")
    note(f"{truth.name}: left out {counted(int(void.sum()), 'void label')}")
    # Predicted lists can be filled in with zeros, since their truth has a cell for every label.
    can_be_dense = truth.layout.is_matrix and data.values.dtype == bool
    if data.open_labels and not can_be_dense:
        return _without_sparse_cells(data, void, options)
    return _marked_void(data, as_dense(void))


def _with_void_rows(data: Dataset, is_void: Bools, options: ReadOptions) -> Dataset:
    if data.open_labels:
        return _without_sparse_rows(data, is_void, options.none_label)
    if classes := data.keywords.get("classes"):
        label = _void_class(classes, options.ignore_index[0])
        truth = np.where(is_void, label, data.truth)
        return replace(data, truth=truth).with_keywords(ignore_index=label)
    return _marked_void(data, is_void[:, None] if data.truth.ndim == 2 else is_void)


def _void_class(classes: list[Any], text: str) -> Any:
    """Return a label for the void rows that has the type of the classes."""
    if not isinstance(classes[0], int):
        return text
    number = as_value(text)
    return number if isinstance(number, int) else min(classes) - 1


def _marked_void(data: Dataset, is_void: Bools) -> Dataset:
    data = data.mapping_sides(as_dense)
    truth = np.where(is_void, np.uint8(_VOID), data.truth)
    return replace(data, truth=truth).with_keywords(ignore_index=_VOID)


def _without_sparse_rows(data: Dataset, is_void: Bools, none_label: str | None) -> Dataset:
    """Drop the void rows, which is safe since no row of sparse values depends on another."""
    kept = np.flatnonzero(~is_void)
    data = data.mapping_rows(lambda array: array[kept])
    if data.values.dtype != bool:
        return data
    # A class that was predicted only for void rows is no class to average over.
    is_used = np.any([side.sum(axis=0) for side in data.sides.values()], axis=0)
    if data.labels and none_label is not None:  # Empty rows have yet to be given this label.
        is_used[data.labels.index(none_label)] = True
    return _with_columns(data, np.flatnonzero(is_used))


def _without_sparse_cells(data: Dataset, void: Data, options: ReadOptions) -> Dataset:
    """Drop the void entries. An item without one is neither selected nor true."""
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
        return sparse_matrix(cells.data[kept], cells.row[kept], cells.col[kept], side.shape)

    return data.mapping_sides(without_void)


def check_no_unnamed_void(data: Dataset, options: ReadOptions) -> None:
    """Refuse a usual void label among predicted classes, just as the library does in arrays."""
    if not data.open_labels or options.classes or not isinstance(data.labels, list):
        return
    if classes := _as_integers(data.labels):
        predictions = [side for side in (data.values, data.against) if side is not None]
        predicted = [np.flatnonzero(side.sum(axis=0)) for side in predictions]
        named = list(map(as_value, options.ignore_class + options.ignore_index))
        check_void_against_predictions(np.array(classes), predicted, named)


# The label for nothing: --none-label.


def check_none_is_no_item(first: Values, word: str | None) -> None:
    """Refuse the word for nothing as an item: whether a set is empty follows from the others."""
    if word is None:
        return
    layout = first.layout
    if first.labels:
        is_item = word in first.labels
    else:
        is_item = layout.is_long and word in as_text(first.table, layout.keys[1])
    if is_item:
        fault = f"--none-label is {word!r}, but {first.name} has that as an item"
        raise ValueError(f"{fault}; remove it there")


def with_none(matrix: Matrix, word: str) -> Matrix:
    if word in matrix.labels:
        return matrix
    labels = [*matrix.labels, word]
    return replace(matrix, array=padded(matrix.array, (matrix.height, len(labels))), labels=labels)


def without_none(truth: Matrix, word: str) -> Matrix:
    """Read the word for nothing as an empty list, by dropping its column."""
    if word not in truth.labels:
        return truth
    column = truth.labels.index(word)
    others = np.delete(np.arange(len(truth.labels)), column)
    narrowed = truth.mapped(lambda marks: marks[:, others] if marks.ndim == 2 else marks)
    has_both = _has_any(truth.array[:, [column]]) & _has_any(narrowed.array)
    if has_both.any():
        where = truth.place(int(has_both.argmax()))
        raise ValueError(f"{where}: the truth has {word!r} beside other labels")
    return replace(narrowed, labels=truth.labels_at(others))


def with_none_in_empty_sets(data: Dataset, word: str) -> Dataset:
    """Make the word for nothing the one positive of each empty set, predicted or true."""
    if data.labels is not None:
        return _with_none_in_rows(data, data.labels.index(word))
    if "by" in data.keywords:
        return _with_none_in_groups(data)
    raise ValueError("--none-label is about sets: say what one is, with --by or --average")


def _with_none_in_rows(data: Dataset, column: int) -> Dataset:
    def filled_in(side: Data) -> Data:
        rows = np.flatnonzero(~_has_any(_positives(side, data)))
        nones = mark_cells(rows, np.full(len(rows), column), side.shape)
        if is_sparse(side):
            return side + nones
        return np.maximum(side, nones.toarray())

    return data.mapping_sides(filled_in)


def _with_none_in_groups(data: Dataset) -> Dataset:
    """Give each set one more item for the word, with the weight and the group of its first."""
    _, firsts, sets = np.unique(data.keywords["by"], return_index=True, return_inverse=True)
    longer = data.mapping_rows(lambda array: np.append(array, array[firsts]))
    added = slice(data.rows, None)
    for name, side in data.sides.items():
        is_empty = np.bincount(sets, _positives(side, data)) == 0
        longer.sides[name][added] = is_empty
    if "ignore_index" in data.keywords:
        is_all_void = np.bincount(sets, data.truth != _VOID) == 0
        longer.truth[added][is_all_void] = _VOID
    return longer


def _positives(side: Data, data: Dataset) -> Data:
    """Mark the positives of one of the dataset's sides, leaving out the void items."""
    if "ignore_index" not in data.keywords:
        return side
    return (side == 1) & (data.truth != _VOID)


def _has_any(booleans: Data) -> Bools:
    return np.asarray(booleans.sum(axis=1) > 0)
