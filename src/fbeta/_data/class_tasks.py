"""The tasks of exclusive classes."""

from collections.abc import Collection, Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from fbeta._core.constraints import FLOOR_NAMES, ItemLimits
from fbeta._core.messages import advice, argument, listing
from fbeta._core.registry import parse_objective
from fbeta._core.sets import Grid, Keyed, Sets
from fbeta._core.types import Array, Axis, Bools, Data, Ints
from fbeta._data.arguments import Arguments
from fbeta._data.backends.backend import Backend
from fbeta._data.backends.choice import open_array
from fbeta._data.class_scores import ClassAxis, name_classes, parse_class_axis
from fbeta._data.classes import Classes, counted_classes, encode_classes, parse_classes
from fbeta._data.conversion import as_array, dimensions
from fbeta._data.floors import parse_floors
from fbeta._data.grouping import parse_sets
from fbeta._data.task import ClassTask, LabelledClassTask, LabelledTask
from fbeta._data.truth import Truth, check_same_shape, parse_truth
from fbeta._data.void import check_no_void, check_void_is_named, existing_items, with_void_filled

CLASS_AVERAGES = ("macro", "micro", "weighted")
# Fewer zeros and ones could sum to one along an axis by chance.
_FEWEST_ONE_HOT = 16


def are_exclusive(labels: Data, arguments: Arguments) -> bool:
    """Whether a call is about exclusive classes: it names them, or averages a vector of labels."""
    return arguments.names_classes or _averages_a_vector(labels, arguments)


def with_class_axis(arguments: Arguments, labels: Data) -> Arguments:
    """Beside a vector of labels that is averaged over classes, the scores have one a column."""
    if arguments.class_axis is None and _averages_a_vector(labels, arguments):
        return arguments._replace(class_axis=1)
    return arguments


def check_suits_classes(arguments: Arguments) -> None:
    """Refuse a measure or a constraint that is for binary labels."""
    unset = Arguments()
    for name in ("pos_label", *FLOOR_NAMES, *ItemLimits._fields, "none_label"):
        given = getattr(arguments, name)
        if given is not None and not np.array_equal(given, getattr(unset, name)):
            raise ValueError(f"{argument(name)} does not apply to exclusive classes")
    parse_floors(arguments, None)
    if isinstance(arguments.metric, str) and not parse_objective(1, arguments.metric).suits_classes:
        raise ValueError(
            f"{argument('metric', arguments.metric)} is for binary labels; for exclusive classes, "
            f"{argument('metric', 'recall')} gives the mean of their recalls"
        )


def probabilities_of_classes(
    proba: Backend, arguments: Arguments, settings: dict[str, Any]
) -> ClassTask:
    """The task of `decide`."""
    _check_keywords(arguments)
    values, axis, labels = _open_classes(proba, arguments)
    if labels is None:
        labels = np.arange(axis.size)
    sets = _sets_of_scores(values, axis, arguments)
    return ClassTask(
        values=values, sets=sets, classes=_classes(labels, axis, arguments), **settings
    )


def scores_of_classes(
    y_true: Data, scores: Data, arguments: Arguments, settings: dict[str, Any]
) -> LabelledClassTask:
    """The task of `tune`."""
    _check_keywords(arguments)
    arguments = with_class_axis(arguments, y_true)
    values, axis, named = _open_classes(open_array(scores, "scores"), arguments)
    sets = _sets_of_scores(values, axis, arguments)
    given = as_array(y_true, "y_true")
    if given.shape == (*sets.shape[: axis.position], 1, *sets.shape[axis.position :]):
        given = given.reshape(sets.shape)  # MONAI's label maps have one channel.
    if given.shape != sets.shape:
        raise ValueError(
            f"y_true needs a class for each item, in the shape {sets.shape}, but has {given.shape}"
        )
    with_void = open_array(given, "y_true", numeric=False)
    exists = existing_items(with_void, sets, arguments, settings["sizes"])
    given = with_void_filled(with_void, exists).array
    if named is None and _are_positions(given, axis.size, arguments):
        named = np.arange(axis.size)
    labels, (positions,) = encode_classes(named, y_true=given)
    if len(labels) != axis.size:
        raise ValueError(
            f"scores has {axis.size} classes, but y_true has {len(labels)} "
            f"({listing(labels)}); name them all, in order, with {argument('classes')}, and pass "
            f"a label that marks items to skip as {argument('ignore_index')}"
        )
    if named is None and exists is None:
        check_no_void(labels, positions, values.dense(), axis.position, arguments.ignored_classes)
    classes = _classes(labels, axis, arguments)
    truth = _truth(positions, exists, sets, classes, arguments)
    return LabelledClassTask(values=values, truth=truth, sets=sets, classes=classes, **settings)


def predictions_of_classes(
    y_true: Data, predictions: dict[str, Data], arguments: Arguments, settings: dict[str, Any]
) -> list[LabelledTask]:
    """The task of `score`, for each prediction."""
    _check_keywords(arguments)
    given = open_array(y_true, "y_true", numeric=False)
    given.dense()
    sets = _sets(given.shape, arguments.axis, arguments.by)
    exists = existing_items(given, sets, arguments, settings["sizes"])
    arrays = {"y_true": with_void_filled(given, exists).dense()}
    _check_not_channels(arrays["y_true"], sets, arguments)
    for name, prediction in predictions.items():
        values = open_array(prediction, name, numeric=False).in_order(given.columns)
        check_same_shape(given, values, arguments.pos_label)
        arrays[name] = with_void_filled(values, exists).dense()
    named = None if arguments.classes is None else parse_classes(arguments.classes)
    if named is not None:
        named = _with_predicted_void(named, list(arrays.values()), arguments.void_labels)
    labels, (positions, *predicted) = encode_classes(named, **arrays)
    if named is None:
        check_void_is_named(labels, predicted, (*arguments.ignored_classes, *arguments.void_labels))
    classes = Classes(labels, _counted(labels, arguments))
    truth = _truth(positions, exists, sets, classes, arguments)
    return [
        LabelledClassTask(
            values=open_array(each, name), truth=truth, sets=sets, classes=classes, **settings
        )
        for name, each in zip(predictions, predicted, strict=True)
    ]


def _averages_a_vector(labels: Data, arguments: Arguments) -> bool:
    return arguments.average in CLASS_AVERAGES and dimensions(labels) == 1


def _check_keywords(arguments: Arguments) -> None:
    check_suits_classes(arguments)
    within_sets = arguments.axis is not None or arguments.by is not None
    allowed: Collection[str] = ("macro",) if within_sets else CLASS_AVERAGES
    if arguments.average not in ("binary", *allowed):
        raise ValueError(
            f"{argument('average', arguments.average)} has no meaning for these exclusive "
            "classes, which are macro-averaged"
        )


def _open_classes(values: Backend, arguments: Arguments) -> tuple[Backend, ClassAxis, Array | None]:
    if arguments.class_axis is None:
        raise ValueError(
            f"{argument('classes')} and {argument('ignore_class')} describe exclusive classes: "
            f"pass {argument('class_axis')} too"
        )
    axis = parse_class_axis(values, arguments.class_axis)
    if axis.position != 1:
        values = values.named(None)
    return values, axis, name_classes(values, axis, arguments.classes)


def _are_positions(labels: Array, count: int, arguments: Arguments) -> bool:
    """Whether these are label maps, which number their classes from 0, and may lack some."""
    are_maps = labels.ndim > 1 or bool(arguments.void_labels)
    if not are_maps or labels.dtype.kind not in "iuf":
        return False
    return bool(labels.min(initial=0) >= 0 and labels.max(initial=0) < count)


def _with_predicted_void(classes: Array, labels: list[Array], void: Collection[Hashable]) -> Array:
    """A real item that is predicted void is just missed: void is then a class of no account."""
    unlisted = [label for label in void if label not in classes.tolist()]
    predicted = [label for label in unlisted if any(np.any(y == label) for y in labels)]
    return as_array([*classes.tolist(), *predicted], "classes") if predicted else classes


def _counted(labels: Array, arguments: Arguments) -> Bools:
    """A void label among the classes has no true items, so it is not one of those that count."""
    counted = counted_classes(labels, arguments.ignored_classes)
    void = arguments.void_labels
    counted[[label in void for label in labels.tolist()]] = False
    return counted


def _check_not_channels(labels: Array, sets: Grid | Keyed, arguments: Arguments) -> None:
    """Refuse masks with a channel for each class, whose zeros and ones are not the classes."""
    if not isinstance(sets, Grid) or labels.ndim < 2 or labels.size < _FEWEST_ONE_HOT:
        return
    if labels.dtype.kind not in "biuf" or labels.min() < 0 or labels.max() > 1:
        return
    axes = range(labels.ndim) if arguments.axis is None else sets.set_axes
    channels = [axis for axis in axes if labels.shape[axis] > 1]
    one_hot = [axis for axis in channels if np.all(labels.sum(axis=axis) == 1)]
    has_spare_axis = arguments.axis is not None and len(axes) > 1 and labels.shape[axes[-1]] > 1
    if one_hot:
        remedy = f"pass label maps, such as y.argmax(axis={one_hot[-1]})"
    elif has_spare_axis and arguments.classes is None:
        remedy = "slice the unwanted channels off; if they are label maps, pass classes=[0, 1]"
    else:
        return
    raise ValueError(
        f"y_true seems to have a channel of zeros and ones for each class, but "
        f"{argument('ignore_class')} and {argument('classes')} name the values of label maps; "
        + advice(python=remedy, shell="save label maps, or leave them out to score each channel")
    )


def _classes(labels: Array, axis: ClassAxis, arguments: Arguments) -> Classes:
    return Classes(labels, _counted(labels, arguments), axis.position, axis.given)


def _sets_of_scores(values: Backend, axis: ClassAxis, arguments: Arguments) -> Grid | Keyed:
    item_axes = axis.item_axes(arguments.axis, len(values.shape))
    return _sets(axis.item_shape(values.shape), item_axes, arguments.by)


def _sets(shape: tuple[int, ...], axis: Axis, by: Data) -> Grid | Keyed:
    if axis is None and by is None:
        return Grid.whole(shape)
    return parse_sets(shape, "binary", axis, by, "the items")


def _truth(
    positions: Ints, exists: Data, sets: Sets, classes: Classes, arguments: Arguments
) -> Truth:
    set_count = sets.count * int(classes.counted.sum())
    truth = parse_truth(open_array(positions, "y_true"), exists, set_count, arguments)
    if arguments.classes is None or not truth.missed.any():
        return truth
    # The amounts follow the user's list of classes, which a frame's columns may have reordered.
    counted = classes.labels[classes.counted].tolist()
    listed = [label for label in parse_classes(arguments.classes).tolist() if label in counted]
    missed = truth.missed.reshape(sets.count, -1)[:, list(map(listed.index, counted))]
    return replace(truth, missed=missed.ravel())
