"""The three doors: for probabilities alone, for labelled scores, and for labelled predictions."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from fbeta._arrays.conversion import as_array, dimensions, has_method, is_column
from fbeta._arrays.names import Names, are_unnamed, check_same_index, column_names
from fbeta._backends.backend import Backend
from fbeta._backends.choice import open_array, open_pair
from fbeta._base.messages import advice, argument, listing, warn
from fbeta._base.scalars import check_choice, check_flag, check_integer
from fbeta._base.types import Array, Axis, Data, Ints
from fbeta._engine.sets import Grid, Keyed, Sets
from fbeta._input.arguments import Arguments
from fbeta._input.class_scores import ClassAxis, name_classes, parse_class_axis
from fbeta._input.classes import Classes, counted_classes, encode_classes, parse_classes
from fbeta._input.floors import check_certifiable, parse_floors
from fbeta._input.grouping import AVERAGES, parse_sets, set_keys
from fbeta._input.labels import binary_labels
from fbeta._input.task import PER_LABEL_AVERAGES, LabelledTask, Task
from fbeta._input.truth import Truth, parse_groups, parse_missed, parse_weights
from fbeta._input.vectors import pair_as_vectors
from fbeta._input.void import check_no_void
from fbeta._objectives.constraints import FLOOR_NAMES, ItemLimits
from fbeta._objectives.registry import parse_objective

TUNING_METHODS = ("empirical", "plugin", "auto")
SCORING_AVERAGES = (*AVERAGES, "weighted")
_CLASS_AVERAGES = ("macro", "micro", "weighted")


def are_exclusive(labels: Data, arguments: Arguments) -> bool:
    """Whether a call is about exclusive classes: it names them, or averages a vector of labels."""
    averages_a_vector = arguments.average in _CLASS_AVERAGES and dimensions(labels) == 1
    return arguments.names_classes or averages_a_vector


def parse_probabilities(proba: Data, arguments: Arguments) -> Task:
    """The task of `decide`."""
    settings = _settings(arguments, AVERAGES)
    if arguments.by is not None:
        check_same_index(proba=proba, by=arguments.by)
    values = open_array(proba, "proba")
    classes = None
    if arguments.names_classes:
        _check_class_keywords(arguments, ("macro",))
        values, axis, labels = _open_classes(values, arguments)
        classes = _classes(
            np.arange(len(axis.order)) if labels is None else labels, axis, arguments
        )
        sets = _sets_of_class_scores(values, axis, arguments)
    elif _says_no_sets(arguments) and (len(values.shape) == 1 or is_column(values.array)):
        sets = Grid.whole(values.shape)
    else:
        sets = parse_sets(values.shape, arguments.average, arguments.axis, arguments.by, "proba")
    return Task(values=values, sets=sets, classes=classes, **settings)


def parse_scores(
    y_true: Data,
    scores: Data,
    arguments: Arguments,
    averages: Collection[str] = AVERAGES,
    *,
    allows_classes: bool = True,
) -> LabelledTask:
    """The task of `tune`, and of the other functions of labelled scores.

    Without `allows_classes`, the function knows nothing of exclusive classes.
    """
    settings = _settings(arguments, averages)
    _check_indexes(arguments, y_true=y_true, scores=scores)
    y_true, scores = pair_as_vectors(y_true, scores, "scores", arguments)
    has_classes = arguments.names_classes or (
        dimensions(scores) > 1 and are_exclusive(y_true, arguments)
    )
    if allows_classes and has_classes:
        _check_class_keywords(arguments, _CLASS_AVERAGES if "weighted" in averages else ("macro",))
        return _scores_of_classes(y_true, scores, with_class_axis(arguments, y_true), settings)
    truth, values = open_pair(y_true, scores, "scores")
    return _binary_task(truth, values, arguments, settings)


def parse_predictions(
    y_true: Data, arguments: Arguments, **predictions: Data
) -> list[LabelledTask]:
    """The task of `score` for each prediction. All have the same classes and order of columns."""
    settings = _settings(arguments, SCORING_AVERAGES)
    _check_indexes(arguments, y_true=y_true, **predictions)
    for name, prediction in predictions.items():
        y_true, predictions[name] = pair_as_vectors(y_true, prediction, name, arguments)
    if are_exclusive(y_true, arguments):
        _check_class_keywords(arguments, _CLASS_AVERAGES)
        return _predictions_of_classes(y_true, predictions, arguments, settings)
    if arguments.average in _CLASS_AVERAGES and is_column(y_true):
        _warn_of_one_column(arguments.average)

    tasks = []
    columns = column_names(y_true) if len(predictions) > 1 else None
    for name, prediction in predictions.items():
        truth, values = open_pair(y_true, prediction, name, numeric=False)
        columns = columns or values.columns
        tasks.append(_binary_task(truth, values.in_order(columns), arguments, settings))
    return tasks


def with_class_axis(arguments: Arguments, labels: Data) -> Arguments:
    """Beside a vector of labels that is averaged over classes, the scores have one a column."""
    implied = arguments.average in _CLASS_AVERAGES and dimensions(labels) == 1
    if implied and arguments.class_axis is None:
        return arguments._replace(class_axis=1)
    return arguments


def _settings(arguments: Arguments, averages: Collection[str]) -> dict[str, Any]:
    """The fields of a task that do not depend on its data."""
    threads = arguments.threads
    return {
        "threads": None if threads is None else check_integer(threads, "threads", 1),
        "objective": parse_objective(arguments.beta, arguments.metric, arguments.zero_division),
        "item_limits": ItemLimits.parse(arguments.min_items, arguments.max_items),
        "method": check_choice(arguments.method, "method", TUNING_METHODS),
        "logits": check_flag(arguments.logits, "logits"),
        "average": check_choice(arguments.average, "average", averages),
    }


def _check_indexes(arguments: Arguments, **arrays: Data) -> None:
    by_row = {"sample_weight": arguments.sample_weight, "groups": arguments.groups}
    check_same_index(**arrays, by=arguments.by, **by_row)


def _says_no_sets(arguments: Arguments) -> bool:
    return arguments.average == "binary" and arguments.axis is None and arguments.by is None


# Binary labels.


def _binary_task(
    labels: Backend, values: Backend, arguments: Arguments, settings: dict[str, Any]
) -> LabelledTask:
    if are_unnamed(values.columns) and not are_unnamed(labels.columns):
        values = values.named(labels.columns)
    labels = labels.in_order(values.columns)
    _check_same_shape(labels, values, arguments)
    sets = parse_sets(values.shape, arguments.average, arguments.axis, arguments.by, values.name)
    _check_missed_in_order(arguments.missed_positives, sets, values.columns)
    truth = _truth(labels, sets.count, arguments)
    if not (labels.is_complete and values.is_complete):  # Matching entries takes booleans.
        positives, both_labels = truth.positives()
        if values.is_complete:  # It is then no larger than the values beside it.
            positives = open_array(positives.completed(), positives.name)
        truth = replace(truth, values=positives, pos_label=None, labels=both_labels)
    per_label = arguments.average in PER_LABEL_AVERAGES
    floors = parse_floors(arguments, sets.count if per_label else None, values.columns)
    if floors.confidence is not None:
        check_certifiable(sets, per_label, truth, settings["method"])
    return LabelledTask(values=values, truth=truth, sets=sets, floors=floors, **settings)


def _truth(labels: Backend, set_count: int, arguments: Arguments) -> Truth:
    rows = labels.shape[0]
    return Truth(
        values=labels,
        pos_label=arguments.pos_label,
        weights=parse_weights(arguments.sample_weight, rows, labels),
        missed=parse_missed(arguments.missed_positives, set_count),
        groups=parse_groups(arguments.groups, rows),
    )


def _check_same_shape(labels: Backend, values: Backend, arguments: Arguments) -> None:
    if labels.shape == values.shape:
        return
    fault = f"y_true has the shape {labels.shape}, but {values.name} has {values.shape}"
    if values.shape == (*labels.shape, 2) and len(values.shape) == 2:
        # `predict_proba` puts the classes in sorted order.
        column = 1
        if arguments.pos_label is not None:
            negative, positive = binary_labels(np.asarray(labels.array), arguments.pos_label)[1]
            column = int(positive != 0 if negative is None else positive > negative)
        fault += f"; for the positive class's column pass {values.name}[:, {column}]"
    raise ValueError(fault)


def _check_missed_in_order(missed_positives: Data, sets: Sets, columns: Names | None) -> None:
    """Amounts are taken by position, so a pandas index must not say otherwise."""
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


# Exclusive classes.


def check_suits_classes(arguments: Arguments) -> None:
    """Refuse a measure or a constraint that is for binary labels."""
    for name in ("pos_label", *FLOOR_NAMES, *ItemLimits._fields):
        given = getattr(arguments, name)
        if given is not None and not (name == "min_items" and given == 0):
            raise ValueError(f"{argument(name)} does not apply to exclusive classes")
    parse_floors(arguments, None)
    if isinstance(arguments.metric, str) and not parse_objective(1, arguments.metric).suits_classes:
        raise ValueError(
            f"{argument('metric', arguments.metric)} is for binary labels; for exclusive classes, "
            f"{argument('metric', 'recall')} gives the mean of their recalls"
        )


def _check_class_keywords(arguments: Arguments, averages: Collection[str]) -> None:
    check_suits_classes(arguments)
    within_sets = arguments.axis is not None or arguments.by is not None
    allowed = ("binary", "macro") if within_sets else ("binary", *averages)
    if arguments.average not in allowed:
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
    return name_classes(values, parse_class_axis(values, arguments.class_axis), arguments.classes)


def _classes(labels: Array, axis: ClassAxis, arguments: Arguments) -> Classes:
    counted = counted_classes(labels, arguments.ignore_class)
    return Classes(labels, counted, axis.position, axis.as_given, axis.order)


def _sets_of_class_scores(values: Backend, axis: ClassAxis, arguments: Arguments) -> Grid | Keyed:
    item_axes = axis.item_axes(arguments.axis, len(values.shape))
    return _sets_of_classes(axis.item_shape(values.shape), item_axes, arguments.by)


def _sets_of_classes(shape: tuple[int, ...], axis: Axis, by: Data) -> Grid | Keyed:
    if axis is None and by is None:
        return Grid.whole(shape)
    return parse_sets(shape, "binary", axis, by, "the items")


def _scores_of_classes(
    y_true: Data, scores: Data, arguments: Arguments, settings: dict[str, Any]
) -> LabelledTask:
    values, axis, named = _open_classes(open_array(scores, "scores"), arguments)
    sets = _sets_of_class_scores(values, axis, arguments)
    given = as_array(y_true, "y_true")
    if given.shape != sets.shape:
        raise ValueError(
            f"y_true needs a class for each item, in the shape {sets.shape}, but has {given.shape}"
        )
    labels, (positions,) = encode_classes(named, y_true=given)
    if len(labels) != len(axis.order):
        raise ValueError(
            f"scores has {len(axis.order)} classes, but y_true has {len(labels)} "
            f"({listing(labels)}); name them all, in order, with {argument('classes')}, and leave "
            "out any items that have no class"
        )
    if named is None:
        check_no_void(labels, positions, values.dense(), axis.position, arguments.ignore_class)
    classes = _classes(labels, axis, arguments)
    return _class_task(positions, values, sets, classes, arguments, settings)


def _predictions_of_classes(
    y_true: Data, predictions: dict[str, Data], arguments: Arguments, settings: dict[str, Any]
) -> list[LabelledTask]:
    truth = open_array(y_true, "y_true", numeric=False)
    arrays = {"y_true": truth.dense()}
    for name, prediction in predictions.items():
        values = open_array(prediction, name, numeric=False).in_order(truth.columns)
        _check_same_shape(truth, values, arguments)
        arrays[name] = values.dense()
    named = None if arguments.classes is None else parse_classes(arguments.classes)
    labels, (positions, *predicted) = encode_classes(named, **arrays)
    classes = Classes(labels, counted_classes(labels, arguments.ignore_class))
    sets = _sets_of_classes(truth.shape, arguments.axis, arguments.by)
    return [
        _class_task(positions, open_array(each, name), sets, classes, arguments, settings)
        for name, each in zip(predictions, predicted, strict=True)
    ]


def _class_task(
    positions: Ints,
    values: Backend,
    sets: Grid | Keyed,
    classes: Classes,
    arguments: Arguments,
    settings: dict[str, Any],
) -> LabelledTask:
    set_count = sets.count * int(classes.counted.sum())
    truth = _truth(open_array(positions, "y_true"), set_count, arguments)
    return LabelledTask(values=values, truth=truth, sets=sets, classes=classes, **settings)
