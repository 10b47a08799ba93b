"""What the truth means beyond booleans: exclusive classes, void items, and a label for nothing."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fbeta._arrays.conversion import is_sparse
from fbeta._base.messages import listing
from fbeta._base.types import Bools, Data
from fbeta._files.assemble.dataset import Dataset, Matrix, given_keywords
from fbeta._files.feedback import counted, note
from fbeta._files.label_names import find_labels
from fbeta._files.layout.columns import Layout
from fbeta._files.layout.plan import may_be_classes
from fbeta._files.matrices import as_dense, compress, grown
from fbeta._files.names import as_value
from fbeta._files.options import ReadOptions
from fbeta._input.void import check_void_is_named

_VOID = 255  # Beside 0 and 1, for the library.


def as_flagged(data: Dataset, options: ReadOptions) -> Dataset:
    """Arrays, whose classes and labels the library reads by the keywords that the flags spell."""
    is_text = data.truth is not None and data.truth.dtype.kind == "U"

    def typed(texts: Sequence[str]) -> list[Any]:
        return list(texts if is_text else map(as_value, texts))

    sets = given_keywords(
        class_axis=options.class_axis,
        classes=typed(options.classes) or None,
        ignore_class=typed(options.ignore_class) or None,
    )
    weighting = given_keywords(ignore_index=typed(options.ignore_index) or None)
    if options.pos_label and data.truth is not None:
        weighting["pos_label"] = typed([options.pos_label])[0]
    return replace(data, sets=data.sets | sets, weighting=data.weighting | weighting)


def as_classes(data: Dataset, truth: Layout | None, options: ReadOptions) -> Dataset:
    """The dataset with one class for each row as its truth, if its labels are exclusive."""
    matrix = data.matrix
    is_complete = matrix is not None and not matrix.open_labels
    if options.class_axis is not None and not (is_complete and options.class_axis in (1, -1)):
        raise ValueError("in a table, --class-axis is 1, and needs a score for every class")
    counts = data.truth.sum(axis=1) if is_complete and data.truth is not None else np.ones(1)
    if matrix and options.class_axis is not None:
        for row in np.flatnonzero(counts != 1)[:1].tolist():
            raise ValueError(f"{matrix.place(row)}: has {counts[row]} true classes, not 1")
    could_be = is_complete and (counts == 1).all()
    if not (matrix and could_be and may_be_classes(truth, options)):
        remedy = "they need a score for every class, and one true class a row"
        if options.ignore_class:
            remedy = "pass --class-axis 1 --average macro" if could_be else remedy
            raise ValueError(f"--ignore-class is for exclusive classes: {remedy}")
        if could_be and truth and truth.column and options.average not in ("binary", "samples"):
            note(f"{data.name}: labels are selected one by one; --class-axis 1 gives each row one")
        return data
    if options.class_axis is None:
        note(f"{data.name}: each row has one true label, so the classes are exclusive")
    classes = list(map(as_value, matrix.labels))
    if not all(isinstance(name, int) for name in classes):
        classes = list(matrix.labels)
    ignored = [classes[at] for at in _ignored(matrix.labels, options.ignore_class)]
    sets = given_keywords(class_axis=1, classes=classes, ignore_class=ignored or None)
    labels = None if data.truth is None else np.array(classes)[data.truth.argmax(axis=1)]
    return replace(data, sets=data.sets | sets, truth=labels)


def without_class(data: Dataset, options: ReadOptions) -> Dataset:
    """Hard predictions without the labels of --ignore-class."""
    if not options.ignore_class:
        return data
    labels = data.labels or []
    ignored = _ignored(labels, options.ignore_class)
    return data.with_labels(np.delete(np.arange(len(labels)), ignored))


def _ignored(labels: Sequence[str], names: Sequence[str]) -> list[int]:
    found = find_labels(names, labels).tolist()
    if -1 in found:
        name = names[found.index(-1)]
        raise ValueError(f"--ignore-class is {name!r}, but the classes are [{listing(labels)}]")
    return list(dict.fromkeys(found))


def check_no_unnamed_void(data: Dataset, options: ReadOptions) -> None:
    """Refuse a usual void label among predicted classes, just as the library does in arrays."""
    if not data.open_labels or options.classes or not isinstance(data.labels, list):
        return
    numbers = list(map(as_value, data.labels))
    if all(isinstance(number, int) for number in numbers):
        sides = (side for side in (data.values, data.against) if side is not None)
        predicted = [np.flatnonzero(side.sum(axis=0)) for side in sides]
        named = list(map(as_value, (*options.ignore_class, *options.ignore_index)))
        check_void_is_named(np.array(numbers), predicted, named)


def with_void(data: Dataset, void: Data, truth: Layout, options: ReadOptions) -> Dataset:
    """The dataset whose truth tells the library which items are `void`."""
    is_of_rows = void.ndim == 1 or not (truth.is_matrix or truth.is_long)
    if is_of_rows:
        void = np.asarray(void.reshape((void.shape[0], -1)).sum(axis=1)) > 0
        void = np.pad(void, (0, data.rows - len(void)))
        if void.all():
            raise ValueError(f"all the truth of {data.name} is --ignore-index, so nothing is left")
    elif "class_axis" in data.sets or options.ignore_class:
        raise ValueError("with exclusive classes, --ignore-index needs one column of true classes")
    else:
        void = grown(void, data.values.shape)
    skipped = counted(int(void.sum()), "void row" if is_of_rows else "void label")
    note(f"{truth.table.name}: left out {skipped}")
    if data.open_labels and is_of_rows:
        return _without_sparse_rows(data, np.flatnonzero(~void))
    if data.open_labels and not (truth.is_matrix and data.values.dtype == bool):
        return _without_sparse_entries(data, void, options)

    label: Any = np.uint8(_VOID)
    if classes := data.sets.get("classes"):  # It has the type of the classes.
        label = options.ignore_index[0]
        if isinstance(classes[0], int):
            label = as_value(label) if isinstance(as_value(label), int) else min(classes) - 1
    marks = as_dense(void).reshape(data.rows, *[-1] * (data.truth.ndim - 1))
    weighting = data.weighting | {"ignore_index": label if classes else _VOID}
    data = data.mapping_sides(as_dense)
    return replace(data, truth=np.where(marks, label, data.truth), weighting=weighting)


def _without_sparse_rows(data: Dataset, kept: Data) -> Dataset:
    """The library takes no void beside sparse values. But no row of those depends on another."""
    data = data.mapping_rows(lambda values: values[kept])
    if data.values.dtype != bool:
        return data
    # A class that was predicted only for void rows is no class to average over.
    sides = [side for side in (data.values, data.truth, data.against) if side is not None]
    return data.with_labels(np.flatnonzero(sum(side.sum(axis=0) for side in sides)))


def _without_sparse_entries(data: Dataset, void: Data, options: ReadOptions) -> Dataset:
    """What has no entry is never selected, and void truth was read as negative."""
    if options.whole_sets and void.sum():
        raise ValueError(
            "a rule that looks at a whole set would see its void items when applied, but not in "
            f"the sparse scores of {data.name}; give each score its label in the same row of a "
            "long table, and name the sets with --by"
        )

    def without_void(side: Data) -> Data:
        cells = side.tocoo()
        kept = ~as_dense(void[cells.row, cells.col]).reshape(-1) if cells.nnz else slice(None)
        return compress(cells.data[kept], cells.row[kept], cells.col[kept], side.shape)

    return data.mapping_sides(without_void)


def with_none(matrix: Matrix, text: str) -> Matrix:
    """Booleans that have the text among their labels."""
    if text in matrix.labels:
        return matrix
    rows, columns = matrix.values.shape
    values = grown(matrix.values, (rows, columns + 1))
    return replace(matrix, values=values, labels=[*matrix.labels, text])


def without_none(truth: Matrix, text: str) -> Matrix:
    """The truth in which the text is an empty list, as it is beside scores."""
    if text not in truth.labels:
        return truth
    at = list(truth.labels).index(text)
    others = np.delete(np.arange(len(truth.labels)), at)
    values = truth.values[:, others]
    for row in np.flatnonzero(~_is_empty(truth.values[:, [at]]) & ~_is_empty(values))[:1].tolist():
        raise ValueError(f"{truth.place(row)}: the truth has {text!r} beside other labels")
    return replace(truth, values=values, labels=[truth.labels[at] for at in others.tolist()])


def scoring_none(data: Dataset, text: str) -> Dataset:
    """Predictions and truth in which every empty set has the text as its one positive."""
    if data.labels is None and "by" not in data.sets:
        raise ValueError("--none-label is about sets: say what one is, with --by or --average")
    exists = data.truth != _VOID if "ignore_index" in data.weighting else None

    def positives(values: Data) -> Data:
        return values if exists is None else (values == 1) & exists

    def filled_in(values: Data) -> Data:
        rows = np.flatnonzero(_is_empty(positives(values)))
        columns = np.full(len(rows), list(data.labels or ()).index(text))
        added = compress(np.ones(len(rows), bool), rows, columns, values.shape)
        return values + added if is_sparse(values) else np.maximum(values, added.toarray())

    if data.labels is not None:
        return data.mapping_sides(filled_in)
    # Each set gets one more item, in the place of its first.
    _, firsts, codes = np.unique(data.sets["by"], return_index=True, return_inverse=True)
    filled = data.mapping_sides(lambda v: np.append(v, np.bincount(codes, positives(v)) == 0))
    if exists is not None:
        filled.truth[len(codes) :][np.bincount(codes, exists) == 0] = _VOID
    longer = data.mapping_rows(lambda values: np.append(values, values[firsts]))
    return replace(longer, values=filled.values, truth=filled.truth, against=filled.against)


def _is_empty(values: Data) -> Bools:
    return np.asarray(values.sum(axis=1) == 0)
