"""Turning a call's arrays and keywords into a task.

`parse_probabilities` is for probabilities alone, `parse_scores` for labelled scores, and
`parse_predictions` for labelled predictions. Each pads any cases of different sizes, checks the
keywords, and opens the arrays. It gives a `ClassTask` if the call is about exclusive classes.
"""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from fbeta._core.constraints import FLOOR_NAMES, NO_FLOORS, ItemLimits
from fbeta._core.measure_names import parse_objective
from fbeta._core.messages import (
    advice,
    argument,
    check_choice,
    check_flag,
    check_integer,
    listing,
    warn,
)
from fbeta._core.sets import Grid, Keyed, Sets
from fbeta._core.types import Array, Axis, Bools, Data, Ints
from fbeta._data.arguments import (
    AVERAGES,
    Arguments,
    as_vector,
    parse_class_presence,
    parse_floors,
    parse_presence,
    parse_sets,
    set_keys,
)
from fbeta._data.backends import open_array, open_in_place, open_pair
from fbeta._data.backends.backend import Backend
from fbeta._data.checks import check_finite, check_probabilities, check_same_index
from fbeta._data.classes import (
    ClassAxis,
    Classes,
    counted_classes,
    encode_classes,
    name_classes,
    parse_class_axis,
    parse_classes,
)
from fbeta._data.conversion import (
    Names,
    are_unnamed,
    as_array,
    column_names,
    dimensions,
    has_method,
    is_column,
    is_sparse,
)
from fbeta._data.padding import Cases, is_list_of_cases, pad_labels, pad_like, pad_scores
from fbeta._data.pair_keys import (
    check_suits_pairs,
    grouped_by_record,
    parse_pairs,
    warn_of_several_partners,
)
from fbeta._data.tag_parsing import (
    counts_entities,
    parse_tag_predictions,
    parse_tag_probabilities,
    parse_tag_scores,
    with_tags_as_classes,
    with_tags_last,
)
from fbeta._data.task import ClassTask, LabelledClassTask, LabelledTask, Task
from fbeta._data.truth import (
    Truth,
    binary_labels,
    check_void_against_predictions,
    check_void_against_scores,
    existing_items,
    parse_truth,
    with_void_filled,
)

CLASS_AVERAGES = ("macro", "micro", "weighted")

_ROWS_TO_JUDGE = 100
# Fewer zeros and ones could sum to one along an axis by chance.
_FEWEST_ONE_HOT = 16

_Settings: TypeAlias = dict[str, Any]


def parse_probabilities(proba: Data, arguments: Arguments) -> tuple[Task, Cases | None]:
    """Return the task of `decide`, and its cases if they differ in size."""
    if counts_entities(arguments, scores=proba):
        return parse_tag_probabilities(proba, arguments, _settings(arguments, None)), None
    if arguments.where is not None:
        raise ValueError(
            f"{argument('where')} is for the words of sentences; name their tags in "
            f"{argument('classes')}, or leave it out"
        )
    if arguments.at_most_one is not None:
        return _pair_probabilities_task(proba, arguments), None

    cases = None
    if is_list_of_cases(proba, arguments):
        check = partial(check_probabilities, logits=bool(arguments.logits))
        proba, cases = pad_scores(proba, "proba", arguments, check)
    settings = _settings(arguments, cases)
    if arguments.by is not None:
        check_same_index(proba=proba, by=arguments.by)
    values = open_in_place(proba, "proba")
    task: Task
    if arguments.names_classes:
        task = _class_probabilities_task(values, arguments, settings)
    else:
        task = Task(values=values, sets=_sets_of_probabilities(values, arguments), **settings)
    if arguments.presence is None:
        return task, cases

    if isinstance(task.sets, Grid) and not task.sets.spans_rows:
        check_same_index(proba=proba, presence=arguments.presence)
    if isinstance(task, ClassTask):
        presence = parse_class_presence(arguments.presence, task.sets, task.classes)
    else:
        presence = parse_presence(arguments.presence, task.sets, task.values.columns)
    return replace(task, presence=presence), cases


def parse_scores(
    y_true: Data, scores: Data, arguments: Arguments, *, allows_classes: bool = True
) -> LabelledTask:
    """Return the task of `tune`, or of another function of labelled scores.

    A function that knows nothing of exclusive classes turns `allows_classes` off.
    """
    if counts_entities(arguments, y_true, scores=scores):
        _check_indexes(arguments, y_true=y_true, scores=scores)
        return parse_tag_scores(y_true, scores, arguments, _settings(arguments, None))
    if arguments.at_most_one is not None:
        return _pair_scores_task(y_true, scores, arguments)

    arguments = with_tags_as_classes(with_tags_last(arguments), y_true)
    cases = None
    if is_list_of_cases(scores, arguments):
        scores, cases = pad_scores(scores, "scores", arguments, check_finite)
        y_true = pad_like(y_true, "y_true", cases.without_axis(arguments.class_axis))
    settings = _settings(arguments, cases)
    _check_indexes(arguments, y_true=y_true, scores=scores)
    y_true, scores = pair_as_vectors(y_true, scores, "scores", arguments)
    implies_classes = dimensions(scores) > 1 and _averages_a_vector(y_true, arguments)
    if allows_classes and (arguments.names_classes or implies_classes):
        return _class_scores_task(y_true, scores, arguments, settings)
    truth, values = open_pair(y_true, scores, "scores")
    task = _binary_task(truth, values, arguments, settings)
    label_count = task.sets.count if task.per_label else None
    floors = parse_floors(arguments, label_count, task.values.columns)
    return task if floors is NO_FLOORS else replace(task, floors=floors)


def parse_predictions(
    y_true: Data, arguments: Arguments, **predictions: Data
) -> list[LabelledTask]:
    """Return the task of `score` for each prediction, all with one order of columns."""
    if counts_entities(arguments, y_true, *predictions.values()):
        _check_indexes(arguments, y_true=y_true, **predictions)
        return parse_tag_predictions(y_true, predictions, arguments, _settings(arguments, None))

    arguments = with_tags_as_classes(arguments, y_true, *predictions.values())
    cases = None
    if is_list_of_cases(y_true, arguments):
        y_true, cases = pad_labels(y_true, "y_true", arguments)
        predictions = {name: pad_like(each, name, cases) for name, each in predictions.items()}
    settings = _settings(arguments, cases)
    _check_indexes(arguments, y_true=y_true, **predictions)
    for name, prediction in predictions.items():
        y_true, predictions[name] = pair_as_vectors(y_true, prediction, name, arguments)
    if are_exclusive(y_true, arguments):
        return _class_predictions_tasks(y_true, predictions, arguments, settings)
    if arguments.average in CLASS_AVERAGES and is_column(y_true):
        _warn_of_one_column(arguments.average)

    tasks = []
    columns = column_names(y_true) if len(predictions) > 1 else None
    for name, prediction in predictions.items():
        truth, values = open_pair(y_true, prediction, name, numeric=False)
        columns = columns or values.columns
        task = _binary_task(truth, values.in_order(columns), arguments, settings)
        if task.truth.exists is not None:  # Whatever is predicted for a void item is no fault.
            task = replace(task, values=with_void_filled(task.values, task.truth.exists))
        tasks.append(task)
    return tasks


def pair_as_vectors(
    y_true: Data, values: Data, name: str, arguments: Arguments
) -> tuple[Data, Data]:
    """Drop the axis of one column, as Keras gives it, wherever it can mean nothing."""
    if max(dimensions(y_true), dimensions(values)) != 2 or is_sparse(y_true) or is_sparse(values):
        return y_true, values
    if is_column(y_true) and is_column(values):
        says_sets = arguments.average != "binary" or arguments.axis is not None
        if says_sets or dimensions(arguments.by) == 2:
            return y_true, values
    return as_vector(y_true, "y_true"), as_vector(values, name)


def _settings(arguments: Arguments, cases: Cases | None) -> _Settings:
    """Check the keywords that do not depend on the arrays, and return them as a task's fields."""
    threads = arguments.threads
    lower = arguments.lower_is_positive
    return {
        "threads": None if threads is None else check_integer(threads, "threads", 1),
        "objective": parse_objective(
            arguments.beta, arguments.metric, arguments.zero_division, arguments.ignore_empty
        ),
        "item_limits": ItemLimits.parse(arguments.min_items, arguments.max_items),
        "logits": check_flag(arguments.logits, "logits"),
        "lower_is_positive": lower is not None and check_flag(lower, "lower_is_positive"),
        "checks_direction": lower is None or bool(lower),
        "none_label": check_flag(arguments.none_label, "none_label"),
        "average": check_choice(arguments.average, "average", AVERAGES),
        "sizes": None if cases is None else cases.sizes,
    }


def _check_indexes(arguments: Arguments, **arrays: Data) -> None:
    by_row = {"sample_weight": arguments.sample_weight, "groups": arguments.groups}
    check_same_index(**arrays, by=arguments.by, **by_row)


def _check_same_shape(labels: Backend, values: Backend, pos_label: Hashable) -> None:
    if labels.shape == values.shape:
        return
    fault = f"y_true has the shape {labels.shape}, but {values.name} has {values.shape}"
    raise ValueError(fault + _remedy_for_shape(labels, values, pos_label))


def _remedy_for_shape(labels: Backend, values: Backend, pos_label: Hashable) -> str:
    """Return the end of the message, if the values have just one axis too many."""
    name = values.name
    axis = _extra_axis(values.shape, labels.shape)
    if axis is None:
        return ""
    if values.shape[axis] == 1:
        return f"; drop its axis {axis}, which has one entry"
    if name != "scores":
        return f"; if its axis {axis} has a score for each class, take the argmax along it"
    if values.shape == (*labels.shape, 2) and len(values.shape) == 2:
        # `predict_proba` puts the classes in sorted order.
        column = 1
        if pos_label is not None:
            negative, positive = binary_labels(np.asarray(labels.array), pos_label)[1]
            column = int(positive != 0 if negative is None else positive > negative)
        own = f"{name}[:, {column}]"
        if np.allclose(np.asarray(values.array[:_ROWS_TO_JUDGE].sum(axis=1)), 1, atol=0.01):
            return f"; for the positive class's column pass {own}"
        return f"; if these are the logits of two classes, pass {own} - {name}[:, {1 - column}]"
    classes = argument("class_axis", axis)
    return f"; if axis {axis} has exclusive classes, tune, evaluate and calibrate take {classes}"


def _extra_axis(shape: tuple[int, ...], wanted: tuple[int, ...]) -> int | None:
    """Return the first axis without which `shape` is the `wanted` one."""
    fits = (axis for axis in range(len(shape)) if shape[:axis] + shape[axis + 1 :] == wanted)
    return next(fits, None)


# Binary labels.


def _sets_of_probabilities(proba: Backend, arguments: Arguments) -> Grid | Keyed:
    says_no_sets = arguments.average == "binary" and arguments.axis is None and arguments.by is None
    is_dense_column = proba.shape[1:] == (1,) and proba.is_complete
    if says_no_sets and is_dense_column:  # As Keras gives it, one column stands for a vector.
        return Grid.whole(proba.shape)
    return parse_sets(proba.shape, arguments.average, arguments.axis, arguments.by, "proba")


def _binary_task(
    labels: Backend, values: Backend, arguments: Arguments, settings: _Settings
) -> LabelledTask:
    """Line the labels up with the values, by column and by storage, and make a task of both."""
    if are_unnamed(values.columns) and not are_unnamed(labels.columns):
        values = values.named(labels.columns)
    labels = labels.in_order(values.columns)
    _check_same_shape(labels, values, arguments.pos_label)
    sets = parse_sets(values.shape, arguments.average, arguments.axis, arguments.by, values.name)
    _check_missed_in_order(arguments.missed_positives, sets, values.columns)

    if arguments.void_labels and not values.is_complete:
        raise ValueError(f"{argument('ignore_index')} needs dense {values.name}; pass .toarray()")
    if arguments.void_labels and not labels.is_complete:
        labels = open_array(labels.completed(), labels.name)
    exists = existing_items(labels, sets, arguments, settings["sizes"])
    truth = parse_truth(with_void_filled(labels, exists), exists, sets.count, arguments)

    if not (labels.is_complete and values.is_complete):
        # Sparse entries can be matched only as booleans.
        positives, both_labels = truth.positives()
        if values.is_complete:  # It is then no larger than the values beside it.
            positives = open_array(positives.completed(), positives.name)
        truth = replace(truth, values=positives, pos_label=None, labels=both_labels)
    return LabelledTask(values=values, truth=truth, sets=sets, **settings)


def _check_missed_in_order(missed_positives: Data, sets: Sets, columns: Names | None) -> None:
    """Refuse a pandas index that disagrees, since amounts are taken by position."""
    if isinstance(missed_positives, Mapping):
        keys = set_keys(sets, columns)
        raise TypeError(f"missed_positives must be a list, in the sets' order ({listing(keys)})")
    if not has_method(missed_positives, "iloc"):
        return
    index = tuple(missed_positives.index)
    keys = set_keys(sets, columns)
    if not are_unnamed(index) and index != tuple(keys.tolist()):
        raise ValueError(
            f"the index of missed_positives is not the sets in order ({listing(keys)}); "
            "reindex it, or pass an array"
        )


def _warn_of_one_column(average: str) -> None:
    as_classes = advice(python="; to average over its classes, pass vectors", shell="")
    warn(
        f"y_true is a matrix of one column, so {argument('average', average)} scores just its "
        f"positives, which is also the default{as_classes}"
    )


# Pairs.


def _pair_probabilities_task(proba: Data, arguments: Arguments) -> Task:
    check_suits_pairs(arguments)
    pairs = parse_pairs(arguments.at_most_one, proba, "proba")
    values = open_array(proba, "proba")
    settings = _settings(arguments, cases=None)
    return Task(values=values, sets=Grid.whole(values.shape), pairs=pairs, **settings)


def _pair_scores_task(y_true: Data, scores: Data, arguments: Arguments) -> LabelledTask:
    check_suits_pairs(arguments)
    pairs = parse_pairs(arguments.at_most_one, scores, "scores")
    task = parse_scores(y_true, scores, arguments._replace(at_most_one=None))
    warn_of_several_partners(task.truth, pairs)
    return replace(task, pairs=pairs, truth=grouped_by_record(task.truth, pairs))


# Exclusive classes.


def are_exclusive(labels: Data, arguments: Arguments) -> bool:
    """Tell whether a call names exclusive classes, or averages over a vector of labels."""
    return arguments.names_classes or _averages_a_vector(labels, arguments)


def with_class_axis(arguments: Arguments, labels: Data) -> Arguments:
    """Take the scores' columns for classes, if a vector of labels is averaged over them."""
    if arguments.class_axis is None and _averages_a_vector(labels, arguments):
        return arguments._replace(class_axis=1)
    return arguments


def check_suits_classes(arguments: Arguments) -> None:
    """Refuse a measure or a constraint that is for binary labels."""
    if name := arguments.first_given(
        ("pos_label", *FLOOR_NAMES, *ItemLimits._fields, "none_label")
    ):
        raise ValueError(f"{argument(name)} does not apply to exclusive classes")
    if isinstance(arguments.metric, str) and not parse_objective(1, arguments.metric).suits_classes:
        raise ValueError(
            f"{argument('metric', arguments.metric)} is for binary labels; for exclusive classes, "
            f"{argument('metric', 'recall')} gives the mean of their recalls"
        )


def _class_probabilities_task(
    proba: Backend, arguments: Arguments, settings: _Settings
) -> ClassTask:
    _check_class_keywords(arguments)
    values, axis, labels = _open_class_scores(proba, arguments)
    sets = _sets_of_scores(values, axis, arguments)
    classes = _classes(np.arange(axis.size) if labels is None else labels, axis, arguments)
    return ClassTask(values=values, sets=sets, classes=classes, **settings)


def _class_scores_task(
    y_true: Data, scores: Data, arguments: Arguments, settings: _Settings
) -> LabelledClassTask:
    _check_class_keywords(arguments)
    parse_floors(arguments, None)  # No floor is set, but their other keywords may be wrong.
    arguments = with_class_axis(arguments, y_true)
    values, axis, named = _open_class_scores(open_array(scores, "scores"), arguments)
    sets = _sets_of_scores(values, axis, arguments)

    with_void = _open_true_classes(y_true, sets.shape, axis)
    exists = existing_items(with_void, sets, arguments, settings["sizes"])
    given = with_void_filled(with_void, exists).array

    # Pair the true labels with the scores' classes: as named, by position, or else in sorted order.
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
        check_void_against_scores(
            labels, positions, values.dense(), axis.position, arguments.ignored_classes
        )

    classes = _classes(labels, axis, arguments)
    truth = _class_truth(positions, exists, sets, classes, arguments)
    return LabelledClassTask(values=values, truth=truth, sets=sets, classes=classes, **settings)


def _class_predictions_tasks(
    y_true: Data, predictions: dict[str, Data], arguments: Arguments, settings: _Settings
) -> list[LabelledTask]:
    _check_class_keywords(arguments)
    given = open_array(y_true, "y_true", numeric=False)
    given.dense()  # This refuses sparse and Dask labels, with a remedy.
    sets = _sets_of_items(given.shape, arguments.axis, arguments.by)
    exists = existing_items(given, sets, arguments, settings["sizes"])

    arrays = {"y_true": with_void_filled(given, exists).dense()}
    _check_not_channels(arrays["y_true"], sets, arguments)
    for name, prediction in predictions.items():
        values = open_array(prediction, name, numeric=False).in_order(given.columns)
        _check_same_shape(given, values, arguments.pos_label)
        arrays[name] = with_void_filled(values, exists).dense()

    named = None
    if arguments.classes is not None:
        listed = parse_classes(arguments.classes)
        named = _with_predicted_void(listed, arrays.values(), arguments.void_labels)
    labels, (positions, *predicted) = encode_classes(named, **arrays)
    if named is None:
        ignored = *arguments.ignored_classes, *arguments.void_labels
        check_void_against_predictions(labels, predicted, ignored)

    classes = Classes(labels, _scored_classes(labels, arguments))
    truth = _class_truth(positions, exists, sets, classes, arguments)
    return [
        LabelledClassTask(
            values=open_array(each, name), truth=truth, sets=sets, classes=classes, **settings
        )
        for name, each in zip(predictions, predicted, strict=True)
    ]


def _averages_a_vector(labels: Data, arguments: Arguments) -> bool:
    return arguments.average in CLASS_AVERAGES and dimensions(labels) == 1


def _check_class_keywords(arguments: Arguments) -> None:
    check_suits_classes(arguments)
    within_sets = arguments.axis is not None or arguments.by is not None
    allowed = ("macro",) if within_sets else CLASS_AVERAGES
    if arguments.average not in ("binary", *allowed):
        raise ValueError(
            f"{argument('average', arguments.average)} has no meaning for these exclusive "
            "classes, which are macro-averaged"
        )


def _open_class_scores(
    values: Backend, arguments: Arguments
) -> tuple[Backend, ClassAxis, Array | None]:
    """Return the scores, their axis of classes, and the classes' labels if anything names them."""
    if arguments.class_axis is None:
        raise ValueError(
            f"{argument('classes')} and {argument('ignore_class')} describe exclusive classes: "
            f"pass {argument('class_axis')} too"
        )
    axis = parse_class_axis(values, arguments.class_axis)
    if axis.position != 1:
        values = values.named(None)  # A frame's columns are then items, and name no classes.
    return values, axis, name_classes(values, axis, arguments.classes)


def _open_true_classes(y_true: Data, shape: tuple[int, ...], axis: ClassAxis) -> Backend:
    given = as_array(y_true, "y_true")
    if given.shape == (*shape[: axis.position], 1, *shape[axis.position :]):
        given = given.reshape(shape)  # MONAI's label maps have one channel.
    if given.shape != shape:
        raise ValueError(
            f"y_true needs a class for each item, in the shape {shape}, but has {given.shape}"
        )
    return open_array(given, "y_true", numeric=False)


def _sets_of_scores(values: Backend, axis: ClassAxis, arguments: Arguments) -> Grid | Keyed:
    item_axes = axis.item_axes(arguments.axis, len(values.shape))
    return _sets_of_items(axis.item_shape(values.shape), item_axes, arguments.by)


def _sets_of_items(shape: tuple[int, ...], axis: Axis, by: Data) -> Grid | Keyed:
    if axis is None and by is None:
        return Grid.whole(shape)
    return parse_sets(shape, "binary", axis, by, "the items")


def _classes(labels: Array, axis: ClassAxis, arguments: Arguments) -> Classes:
    return Classes(labels, _scored_classes(labels, arguments), axis.position, axis.given)


def _scored_classes(labels: Array, arguments: Arguments) -> Bools:
    """Mark the classes that count. A void label has no true items, so it does not."""
    counted = counted_classes(labels, arguments.ignored_classes)
    void = arguments.void_labels
    counted[[label in void for label in labels.tolist()]] = False
    return counted


def _class_truth(
    positions: Ints, exists: Data, sets: Sets, classes: Classes, arguments: Arguments
) -> Truth:
    set_count = sets.count * int(classes.counted.sum())
    truth = parse_truth(open_array(positions, "y_true"), exists, set_count, arguments)
    if arguments.classes is None or not truth.missed.any():
        return truth
    # `missed_positives` follows the user's list of classes, which a frame may have reordered.
    counted = classes.labels[classes.counted].tolist()
    listed = [label for label in parse_classes(arguments.classes).tolist() if label in counted]
    missed = truth.missed.reshape(sets.count, -1)[:, list(map(listed.index, counted))]
    return replace(truth, missed=missed.ravel())


def _are_positions(labels: Array, count: int, arguments: Arguments) -> bool:
    """Tell whether these are label maps, which number classes from 0 and may lack some."""
    are_maps = labels.ndim > 1 or bool(arguments.void_labels)
    if not are_maps or labels.dtype.kind not in "iuf":
        return False
    return bool(labels.min(initial=0) >= 0 and labels.max(initial=0) < count)


def _with_predicted_void(
    classes: Array, labels: Collection[Array], void: Collection[Hashable]
) -> Array:
    """Add any predicted void label as a class, so that such an item is just missed."""
    unlisted = [label for label in void if label not in classes.tolist()]
    predicted = [label for label in unlisted if any(np.any(y == label) for y in labels)]
    return as_array([*classes.tolist(), *predicted], "classes") if predicted else classes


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
