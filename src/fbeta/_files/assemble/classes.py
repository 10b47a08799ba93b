"""Matrices whose labels are exclusive classes, and the class that is left out of the mean."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fbeta._base.messages import listing
from fbeta._base.types import Array
from fbeta._files.assemble.dataset import Dataset, one_or_many
from fbeta._files.assemble.label_names import find_labels
from fbeta._files.assemble.matrix import Matrix
from fbeta._files.feedback import note
from fbeta._files.layout.layout import Layout, may_be_classes
from fbeta._files.names import as_value
from fbeta._files.options import ReadOptions

_CLASS_AXIS = "in a table, --class-axis is 1, and needs a score for every class"


def as_classes(data: Dataset, truth: Layout | None, options: ReadOptions) -> Dataset:
    """The dataset with one class for each row as its truth, if its labels are exclusive."""
    matrix = data.matrix
    if matrix is None or matrix.open_labels:
        _refuse_class_flags(options)
        return data
    true_counts = np.ones(1) if data.truth is None else data.truth.sum(axis=1)
    if options.class_axis is not None:
        _check_one_class_a_row(matrix, true_counts, options.class_axis)
    elif (true_counts != 1).any():
        _refuse_class_flags(options)
        return data
    elif may_be_classes(truth, options):
        note(f"{data.name}: each row has one true label, so the classes are exclusive")
    else:
        _refuse_class_flags(options, "pass --class-axis 1 and --average macro")
        is_one_column = truth is not None and truth.column is not None
        if options.average in ("macro", "micro", "weighted") and is_one_column:
            note(f"{data.name}: labels are selected one by one; --class-axis 1 gives each row one")
        return data

    classes = list(map(as_value, matrix.labels))
    if not all(isinstance(name, int) for name in classes):
        classes = list(matrix.labels)
    sets = data.sets | {"class_axis": 1, "classes": classes}
    if options.ignore_class:
        ignored = _ignored(matrix.labels, options.ignore_class)
        sets["ignore_class"] = one_or_many([classes[at] for at in ignored])
    if data.truth is None:
        return replace(data, sets=sets)
    return replace(data, sets=sets, truth=np.array(classes)[data.truth.argmax(axis=1)])


def _check_one_class_a_row(matrix: Matrix, true_counts: Array, class_axis: int) -> None:
    if class_axis not in (1, -1):
        raise ValueError(_CLASS_AXIS)
    for row in np.flatnonzero(true_counts != 1)[:1].tolist():
        raise ValueError(f"{matrix.place(row)}: has {true_counts[row]} true classes, not 1")


def _refuse_class_flags(
    options: ReadOptions,
    remedy: str = "they need a score for every class, and one true class a row",
) -> None:
    if options.class_axis is not None:
        raise ValueError(_CLASS_AXIS)
    if options.ignore_class:
        raise ValueError(f"--ignore-class is for exclusive classes: {remedy}")


def without_class(data: Dataset, options: ReadOptions) -> Dataset:
    """Hard predictions without the label of --ignore-class."""
    if not options.ignore_class:
        return data
    labels = data.labels or []
    return data.with_labels(
        np.delete(np.arange(len(labels)), _ignored(labels, options.ignore_class))
    )


def _ignored(labels: Sequence[str], names: Sequence[str]) -> list[int]:
    found = {name: int(find_labels([name], labels)[0]) for name in names}
    for name, at in found.items():
        if at < 0:
            raise ValueError(f"--ignore-class is {name!r}, but the classes are [{listing(labels)}]")
    return list(found.values())
