"""`expected_score` and `expected_curve`."""

import numpy as np

from fbeta._core.arithmetic import sums
from fbeta._core.types import Array, Axis, Data, Floats, Ints
from fbeta._data.arguments import Arguments
from fbeta._data.backends.backend import Backend
from fbeta._data.backends.choice import open_array
from fbeta._data.cases import is_list_of_cases, labels_of, pad_like
from fbeta._data.checks import check_probabilities
from fbeta._data.class_tasks import with_class_axis
from fbeta._data.classes import Classes, encode_classes
from fbeta._data.conversion import as_numbers, dimensions
from fbeta._data.direction import upright
from fbeta._data.names import check_same_index
from fbeta._data.parsing import parse_probabilities
from fbeta._data.score_range import check_logits
from fbeta._data.task import Task
from fbeta._data.truth import as_booleans
from fbeta._data.vectors import pair_as_vectors
from fbeta._decide.classes.exclusive import expected_of_classes
from fbeta._decide.criterion import Criterion, Outcomes
from fbeta._decide.marks import set_of_each_item
from fbeta._decide.masks import with_default_presence
from fbeta._decide.presence import mean_expected, presence_of, with_presence
from fbeta._decide.probabilities import as_probabilities
from fbeta._decide.sets.long_kernels import item_powers
from fbeta._decide.sets.selection import expected_of_sets
from fbeta._decide.sets.series import largest_small, series_scores
from fbeta._decide.summaries import summarise_sets


def expected_score(
    proba: Data,
    selected: Data,
    *,
    beta: float = 1.0,
    metric: str = "fbeta",
    zero_division: float | str = "warn",
    average: str = "binary",
    axis: Axis = None,
    by: Data = None,
    class_axis: int | None = None,
    classes: Data = None,
    ignore_class: Data = None,
    presence: Data = None,
    logits: bool = False,
    lower_is_positive: bool = False,
) -> float:
    """The expected score of any selection, under the assumptions of `decide`.

    Parameters
    ----------
    proba : array-like or sparse matrix
        Each item's probability of being positive.
    selected : array-like or sparse matrix, shaped like `proba`
        The items predicted positive. With `class_axis`: each item's class, without that axis.
    beta, metric, zero_division, average, axis, by, class_axis, classes, ignore_class, presence, \
logits, lower_is_positive
        As in `decide`.

    Returns
    -------
    float
        The mean over sets.

    Examples
    --------
    >>> import fbeta
    >>> round(fbeta.expected_score([0.4, 0.4], [True, False]), 4)
    0.3467
    """
    arguments = Arguments.among(locals())
    check_same_index(proba=proba, selected=selected, by=by)
    if not is_list_of_cases(proba, arguments):
        selected, proba = pair_as_vectors(selected, proba, "proba", arguments)
    if dimensions(proba) > 1:
        arguments = with_class_axis(arguments, selected)
    task, cases = parse_probabilities(proba, arguments)
    if cases is not None:
        has_every_axis = dimensions(selected) == len(task.values.shape)
        of_selected = cases if has_every_axis else labels_of(cases, class_axis)
        selected = pad_like(selected, "selected", of_selected)
    criterion = Criterion.of(task)
    if task.logits:
        check_logits(task.values)
    task = with_default_presence(upright(task, probabilities=not task.logits))
    given = open_array(selected, "selected", numeric=False)
    if task.classes is None:
        return _of_marks(task, given, criterion)
    check_probabilities(task.values, "proba", logits=task.logits)
    codes = _class_positions(task, task.classes, given.dense())
    return expected_of_classes(task, task.classes, criterion.objective, codes)


def expected_curve(
    proba: Data,
    *,
    beta: float = 1.0,
    metric: str = "fbeta",
    zero_division: float | str = "warn",
    logits: bool = False,
) -> Floats:
    """The expected score of the top 0, top 1, ... top n items of one set.

    Parameters
    ----------
    proba : array-like of shape (n,)
        Each item's probability of being positive.
    beta, metric, zero_division, logits
        As in `decide`.

    Returns
    -------
    ndarray of shape (n + 1,)

    Examples
    --------
    >>> import fbeta
    >>> fbeta.expected_curve([0.2, 0.1], zero_division=1).round(3)
    array([0.72 , 0.193, 0.193])
    """
    arguments = Arguments.among(locals())
    values = as_numbers(proba, "proba")
    if values.ndim != 1:
        raise ValueError(f"proba must be one set, a vector, but has the shape {values.shape}")
    criterion = Criterion.of(parse_probabilities(values, arguments)[0])
    check_probabilities(values, "proba", logits=criterion.logits)
    p = as_probabilities(np.sort(values)[::-1], criterion.logits)
    return series_scores(criterion.objective, item_powers(p), p * (p > largest_small(p.sum())))


def _of_marks(task: Task, selected: Backend, criterion: Criterion) -> float:
    """The expected mean over sets, given which items are selected."""
    values = task.values.in_memory("expected_score")
    selected = selected.in_memory("expected_score").in_order(values.columns)
    if selected.shape != values.shape:
        raise ValueError(f"selected has the shape {selected.shape}, but proba has {values.shape}")
    check_probabilities(values, "proba", logits=task.logits)
    marks, unstored = values.align(as_booleans(selected, None)[0])
    if len(unstored[0]):
        index = ", ".join(str(along[0]) for along in unstored)
        raise ValueError(f"selected[{index}] is set, but absent from proba")
    sets = values.item_sets(task.real_sets)
    expected = expected_of_sets(values.items, marks, sets, criterion)
    is_plain = task.presence is None and not task.objective.skips_undefined
    if is_plain and task.average != "weighted":
        return task.objective.mean(expected)

    summaries = summarise_sets(task)
    presence = presence_of(task.presence, summaries)
    counts = sums(set_of_each_item(sets).ravel(), marks.ravel(), sets.count + 1)[:-1]
    if_empty = (1 - presence) * task.objective.empty
    if_predicted = with_presence(expected, presence, summaries.chance_of_any)
    expected = np.where(counts > 0, if_predicted, if_empty)
    return mean_expected(task, Outcomes(counts, expected, 1 - presence), summaries.mass)


def _class_positions(task: Task, classes: Classes, selected: Array) -> Ints:
    """Each item's position among the classes, from its label or from a decision's ``selected``."""
    if selected.dtype == bool and selected.shape == task.values.shape:
        is_wrong = selected.sum(axis=classes.axis) != 1
        if np.any(is_wrong & (set_of_each_item(task.real_sets) < task.sets.count)):
            raise ValueError("selected must mark exactly one class for each item")
        return np.asarray(selected.argmax(axis=classes.axis))
    if selected.shape != task.sets.shape:
        raise ValueError(f"selected needs the shape {task.sets.shape}, not {selected.shape}")
    _, (positions,) = encode_classes(classes.labels, selected=selected)
    return positions
