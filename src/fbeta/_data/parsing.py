"""The three doors: for probabilities alone, for labelled scores, and for labelled predictions."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fbeta._core.constraints import ItemLimits
from fbeta._core.messages import advice, argument, listing, warn
from fbeta._core.registry import parse_objective
from fbeta._core.scalars import check_choice, check_flag, check_integer
from fbeta._core.sets import Grid, Keyed, Sets
from fbeta._core.types import Data
from fbeta._data.arguments import Arguments
from fbeta._data.backends.backend import Backend
from fbeta._data.backends.choice import open_array, open_in_place, open_pair
from fbeta._data.cases import Cases, is_list_of_cases, labels_of, pad_labels, pad_like, pad_scores
from fbeta._data.class_tasks import (
    CLASS_AVERAGES,
    are_exclusive,
    predictions_of_classes,
    probabilities_of_classes,
    scores_of_classes,
)
from fbeta._data.conversion import dimensions, has_method, is_column
from fbeta._data.floors import parse_floors
from fbeta._data.grouping import AVERAGES, parse_sets, set_keys
from fbeta._data.names import Names, are_unnamed, check_same_index, column_names
from fbeta._data.presence import parse_presence
from fbeta._data.task import PER_LABEL_AVERAGES, LabelledTask, Task
from fbeta._data.truth import check_same_shape, parse_truth
from fbeta._data.vectors import pair_as_vectors
from fbeta._data.void import existing_items, with_void_filled

TUNING_METHODS = ("empirical", "plugin", "auto", "stacked", "expected")


def parse_probabilities(proba: Data, arguments: Arguments) -> tuple[Task, Cases | None]:
    """The task of `decide`; and its cases, if they differ in size."""
    cases = None
    if is_list_of_cases(proba, arguments):
        proba, cases = pad_scores(proba, "proba", arguments)
    settings = _settings(arguments, cases)
    if arguments.by is not None:
        check_same_index(proba=proba, by=arguments.by)
    values = open_in_place(proba, "proba")
    if arguments.names_classes:
        task = probabilities_of_classes(values, arguments, settings)
    else:
        task = Task(values=values, sets=_sets_of_probabilities(values, arguments), **settings)
    if arguments.presence is None:
        return task, cases
    if isinstance(task.sets, Grid) and not task.sets.spans_rows:
        check_same_index(proba=proba, presence=arguments.presence)
    presence = parse_presence(arguments.presence, task.sets, task.classes, task.values.columns)
    return replace(task, presence=presence), cases


def parse_scores(
    y_true: Data, scores: Data, arguments: Arguments, *, allows_classes: bool = True
) -> LabelledTask:
    """The task of `tune`, and of the other functions of labelled scores.

    Without `allows_classes`, the function knows nothing of exclusive classes.
    """
    cases = None
    if is_list_of_cases(scores, arguments):
        scores, cases = pad_scores(scores, "scores", arguments)
        y_true = pad_like(y_true, "y_true", labels_of(cases, arguments.class_axis))
    settings = _settings(arguments, cases)
    _check_indexes(arguments, y_true=y_true, scores=scores)
    y_true, scores = pair_as_vectors(y_true, scores, "scores", arguments)
    has_classes = arguments.names_classes or (
        dimensions(scores) > 1 and are_exclusive(y_true, arguments)
    )
    if allows_classes and has_classes:
        return scores_of_classes(y_true, scores, arguments, settings)
    truth, values = open_pair(y_true, scores, "scores")
    return _binary_task(truth, values, arguments, settings, are_predictions=False)


def parse_predictions(
    y_true: Data, arguments: Arguments, **predictions: Data
) -> list[LabelledTask]:
    """The task of `score` for each prediction. All have the same classes and order of columns."""
    cases = None
    if is_list_of_cases(y_true, arguments):
        y_true, cases = pad_labels(y_true, "y_true", arguments)
        predictions = {name: pad_like(each, name, cases) for name, each in predictions.items()}
    settings = _settings(arguments, cases)
    _check_indexes(arguments, y_true=y_true, **predictions)
    for name, prediction in predictions.items():
        y_true, predictions[name] = pair_as_vectors(y_true, prediction, name, arguments)
    if are_exclusive(y_true, arguments):
        return predictions_of_classes(y_true, predictions, arguments, settings)
    if arguments.average in CLASS_AVERAGES and is_column(y_true):
        _warn_of_one_column(arguments.average)

    tasks = []
    columns = column_names(y_true) if len(predictions) > 1 else None
    for name, prediction in predictions.items():
        truth, values = open_pair(y_true, prediction, name, numeric=False)
        columns = columns or values.columns
        values = values.in_order(columns)
        tasks.append(_binary_task(truth, values, arguments, settings, are_predictions=True))
    return tasks


def _settings(arguments: Arguments, cases: Cases | None) -> dict[str, Any]:
    """The fields of a task that do not depend on its arrays."""
    threads = arguments.threads
    method = arguments.method
    turns = arguments.lower_is_positive
    return {
        "threads": None if threads is None else check_integer(threads, "threads", 1),
        "objective": parse_objective(
            arguments.beta, arguments.metric, arguments.zero_division, arguments.ignore_empty
        ),
        "item_limits": ItemLimits.parse(arguments.min_items, arguments.max_items),
        "method": "empirical" if method is None else check_choice(method, "method", TUNING_METHODS),
        "logits": check_flag(arguments.logits, "logits"),
        "lower_is_positive": turns is not None and check_flag(turns, "lower_is_positive"),
        "checks_direction": turns is None or bool(turns),
        "none_label": check_flag(arguments.none_label, "none_label"),
        "average": check_choice(arguments.average, "average", AVERAGES),
        "sizes": None if cases is None else cases.sizes,
    }


def _check_indexes(arguments: Arguments, **arrays: Data) -> None:
    by_row = {"sample_weight": arguments.sample_weight, "groups": arguments.groups}
    check_same_index(**arrays, by=arguments.by, **by_row)


def _sets_of_probabilities(proba: Backend, arguments: Arguments) -> Grid | Keyed:
    says_no_sets = arguments.average == "binary" and arguments.axis is None and arguments.by is None
    if says_no_sets and (len(proba.shape) == 1 or is_column(proba.array)):
        return Grid.whole(proba.shape)
    return parse_sets(proba.shape, arguments.average, arguments.axis, arguments.by, "proba")


def _binary_task(
    labels: Backend,
    values: Backend,
    arguments: Arguments,
    settings: dict[str, Any],
    *,
    are_predictions: bool,
) -> LabelledTask:
    if are_unnamed(values.columns) and not are_unnamed(labels.columns):
        values = values.named(labels.columns)
    labels = labels.in_order(values.columns)
    check_same_shape(labels, values, arguments.pos_label)
    sets = parse_sets(values.shape, arguments.average, arguments.axis, arguments.by, values.name)
    _check_missed_in_order(arguments.missed_positives, sets, values.columns)
    if arguments.void_labels and not values.is_complete:
        raise ValueError(f"{argument('ignore_index')} needs dense {values.name}; pass .toarray()")
    if arguments.void_labels and not labels.is_complete:
        labels = open_array(labels.completed(), labels.name)
    is_complete = labels.is_complete and values.is_complete
    exists = existing_items(labels, sets, arguments, settings["sizes"])
    if are_predictions:
        values = with_void_filled(values, exists)
    truth = parse_truth(with_void_filled(labels, exists), exists, sets.count, arguments)
    if not is_complete:  # Matching entries takes booleans.
        positives, both_labels = truth.positives()
        if values.is_complete:  # It is then no larger than the values beside it.
            positives = open_array(positives.completed(), positives.name)
        truth = replace(truth, values=positives, pos_label=None, labels=both_labels)
    per_label = arguments.average in PER_LABEL_AVERAGES
    floors = parse_floors(arguments, sets.count if per_label else None, values.columns)
    return LabelledTask(values=values, truth=truth, sets=sets, floors=floors, **settings)


def _check_missed_in_order(missed_positives: Data, sets: Sets, columns: Names | None) -> None:
    """Amounts are taken by position, so a pandas index must not say otherwise."""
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
