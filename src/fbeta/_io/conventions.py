"""Exclusive classes, and the flags that name classes or leave some out.

The items whose truth is --ignore-index, which count for nothing in a score.

The word of --none-label, which stands for an empty list and may be scored as a label.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fbeta._core.messages import listing
from fbeta._core.types import Bools, Data, Ints
from fbeta._data.conversion import is_sparse
from fbeta._data.truth import check_void_is_named
from fbeta._io.column_names import as_value
from fbeta._io.dataset import Dataset, Matrix, given_keywords
from fbeta._io.feedback import counted, note
from fbeta._io.label_names import as_dense, compress, find_labels, grown
from fbeta._io.layout.columns import Layout
from fbeta._io.layout.plan import may_be_classes
from fbeta._io.options import ReadOptions


def as_flagged(data: Dataset, options: ReadOptions) -> Dataset:
    """Arrays, whose classes and labels the library reads by the keywords that the flags spell."""
    is_text = data.truth is not None and data.truth.dtype.kind == "U"
    convert = str if is_text else as_value

    def typed(texts: Sequence[str]) -> list[Any] | None:
        return [convert(text) for text in texts] or None

    sets = given_keywords(
        class_axis=options.class_axis,
        classes=typed(options.classes),
        ignore_class=typed(options.ignore_class),
    )
    weighting = given_keywords(ignore_index=typed(options.ignore_index))
    if options.pos_label and data.truth is not None:
        weighting["pos_label"] = convert(options.pos_label)
    return replace(data, sets=data.sets | sets, weighting=data.weighting | weighting)


def as_classes(data: Dataset, truth: Layout | None, options: ReadOptions) -> Dataset:
    """The dataset with one class for each row as its truth, if its labels are exclusive."""
    if options.class_axis is not None:
        _check_class_axis(data, options.class_axis)
        return _with_exclusive_classes(data, options)
    could_be = _could_be_exclusive(data)
    if could_be and may_be_classes(truth, options):
        note(f"{data.name}: each row has one true label, so the classes are exclusive")
        return _with_exclusive_classes(data, options)
    if options.ignore_class:
        remedy = "they need a score for every class, and one true class a row"
        if could_be:
            remedy = "pass --class-axis 1 --average macro"
        raise ValueError(f"--ignore-class is for exclusive classes: {remedy}")
    if could_be and truth and truth.column and options.average not in ("binary", "samples"):
        note(f"{data.name}: labels are selected one by one; --class-axis 1 gives each row one")
    return data


def _check_class_axis(data: Dataset, class_axis: int) -> None:
    if data.matrix is None or data.open_labels or class_axis not in (1, -1):
        raise ValueError("in a table, --class-axis is 1, and needs a score for every class")
    if not _could_be_exclusive(data):
        counts = data.truth.sum(axis=1)
        row = int(np.argmax(counts != 1))
        raise ValueError(f"{data.matrix.place(row)}: has {counts[row]} true classes, not 1")


def _could_be_exclusive(data: Dataset) -> bool:
    """Whether each row has a score for every label and, if there is truth, one true label."""
    if data.matrix is None or data.open_labels:
        return False
    return data.truth is None or bool(np.all(data.truth.sum(axis=1) == 1))


def _with_exclusive_classes(data: Dataset, options: ReadOptions) -> Dataset:
    labels = data.labels or []
    classes = list(map(as_value, labels))
    if not all(isinstance(name, int) for name in classes):
        classes = list(labels)
    ignored = [classes[at] for at in _ignored_columns(labels, options.ignore_class)]
    sets = given_keywords(class_axis=1, classes=classes, ignore_class=ignored or None)
    truth = None
    if data.truth is not None:
        truth = np.array(classes)[data.truth.argmax(axis=1)]
    return replace(data, sets=data.sets | sets, truth=truth)


def without_class(data: Dataset, options: ReadOptions) -> Dataset:
    """Hard predictions without the labels of --ignore-class."""
    if not options.ignore_class:
        return data
    labels = data.labels or []
    ignored = _ignored_columns(labels, options.ignore_class)
    kept = np.delete(np.arange(len(labels)), ignored)
    return data.with_labels(kept)


def _ignored_columns(labels: Sequence[str], names: Sequence[str]) -> list[int]:
    columns = find_labels(names, labels).tolist()
    if -1 in columns:
        name = names[columns.index(-1)]
        raise ValueError(f"--ignore-class is {name!r}, but the classes are [{listing(labels)}]")
    return list(dict.fromkeys(columns))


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
