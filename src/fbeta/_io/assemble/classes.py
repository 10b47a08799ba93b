"""Exclusive classes, and the flags that name classes or leave some out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fbeta._core.messages import listing
from fbeta._io.assemble.dataset import Dataset, given_keywords
from fbeta._io.feedback import note
from fbeta._io.label_names import find_labels
from fbeta._io.layout.columns import Layout
from fbeta._io.layout.plan import may_be_classes
from fbeta._io.names import as_value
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
