"""`decide`.

From a task to its decision.

`expected_score` and `expected_curve`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from fbeta._core.arithmetic import sums
from fbeta._core.types import Array, Axis, Bools, Data, Floats, Ints
from fbeta._data.arguments import Arguments, set_keys
from fbeta._data.backends import open_array
from fbeta._data.backends.backend import Backend
from fbeta._data.backends.dask_input import check_steady
from fbeta._data.checks import BadValueError, check_probabilities, check_same_index
from fbeta._data.classes import Classes, encode_classes
from fbeta._data.conversion import as_numbers, dimensions
from fbeta._data.padding import is_list_of_cases, labels_of, pad_like
from fbeta._data.parsing import pair_as_vectors, parse_probabilities, with_class_axis
from fbeta._data.score_scale import check_logits, upright
from fbeta._data.task import Task
from fbeta._data.truth import as_booleans
from fbeta._decide.band import expected_of_sets
from fbeta._decide.cuda_decisions import DeviceSets, decide_classes_on_device, decision_beside
from fbeta._decide.decision import Criterion, Decision, Outcomes, warn_of_empty_sets
from fbeta._decide.exclusive_classes import decide_classes, expected_of_classes
from fbeta._decide.independent_sets import best_selections, keep_sets, set_of_each_item
from fbeta._decide.none_label import decide_with_none
from fbeta._decide.power_sums import item_powers
from fbeta._decide.presence import (
    least_presence,
    mean_expected,
    presence_of,
    with_default_presence,
    with_presence,
    worth_predicting,
)
from fbeta._decide.quadrature import largest_small, series_scores
from fbeta._decide.summaries import Summaries, as_probabilities, summarise_sets


def decide(
    proba: Data,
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
    none_label: bool = False,
    min_items: int = 0,
    max_items: int | None = None,
    logits: bool = False,
    lower_is_positive: bool = False,
    threads: int | None = None,
) -> Decision:
    """The prediction with the highest expected score, from probabilities alone.

    The answer is exact if the labels are independent and the probabilities are calibrated. Those
    of a class-weighted or resampled model are not: pass them through `calibrate` first.

    Parameters
    ----------
    proba : array-like, sparse matrix or Dask array
        Each item's probability of being positive. An absent sparse entry is never selected.
    beta, metric, zero_division
        The measure, as in `score`. Under ``zero_division=0`` selecting nothing never pays, and
        under NaN the answer is not exact, and depends on the batch. If it is not given it is 0,
        except that a mask stays empty if its presence is at most 0.5.
    average : {"binary", "macro", "samples", "micro", "weighted"}, default "binary"
        A set is the whole vector; or each column, each row or the whole of a matrix. "weighted"
        is "macro" with each column or class weighted by its expected positives.
    axis, by
        Other ways to say what a set is, as in `score`.
    class_axis : int, optional
        The axis of exclusive classes, of which each item gets exactly one. A set is then one
        class, within each `axis` set.
    classes : array-like, optional
        The labels along `class_axis`. By default a frame's column names, or 0, 1, 2...
    ignore_class : label or list of labels, optional
        Classes to leave out of the mean, such as the background.
    presence : "peak", "independent", float or array-like with a value for each set, optional
        Each set's chance of having any positive. "peak" takes its highest probability, and is the
        default for masks, whose pixels err together: sets of 256 items or more that lie along two
        axes or more, or look like flattened images. "independent" is the default for all others.
        With `class_axis` an array has that axis too. Keyed sets also take a mapping or a series.
    none_label : bool, default False
        Whether "nothing" is a label, which is the truth of an empty set, and may be predicted
        beside items. `Decision.set_none` says where it is.
    min_items, max_items : int, optional
        Limits on the items selected from each set. A set smaller than `min_items` is selected
        whole. Where a limit splits equal probabilities, the earlier items win.
    logits : bool, default False
        Whether `proba` holds log-odds.
    lower_is_positive : bool, default False
        Whether `proba` is each item's probability, or log-odds, of being negative.
    threads : int, optional
        By default, all cores once the input is large. The result does not depend on it.

    Returns
    -------
    Decision
        Of selections within 1e-13 of the best, the smallest. An empty set expects
        `zero_division`.

    See Also
    --------
    tune : The best threshold, from labelled scores.
    decide_joint : The same for dependent labels.

    Examples
    --------
    Neither item is likely, yet selecting both is best:

    >>> import fbeta
    >>> decision = fbeta.decide([0.4, 0.4])
    >>> decision.selected, round(decision.expected, 4)
    (array([ True,  True]), 0.48)

    One basket a row:

    >>> fbeta.decide([[0.7, 0.1], [0.2, 0.1]], average="samples", zero_division=1).selected
    array([[ True, False],
           [False, False]])

    A faint haze over an image adds up to many positives, but is seldom any:

    >>> haze = [[0.05] * 32] * 32
    >>> fbeta.decide(haze, axis=(0, 1)).set_counts
    array([0])
    """
    check_steady(proba, "proba")
    task, cases = parse_probabilities(proba, Arguments.among(locals()))
    decision = best_decision(task)
    if cases is None:
        return decision_beside(proba, decision)
    labels = decision.labels
    if labels is not None:
        labels = labels_of(cases, class_axis).unpad(labels)
    decision = replace(decision, selected=cases.unpad(decision.selected), labels=labels)
    return decision_beside(proba, decision)


def best_decision(task: Task) -> Decision:
    """The prediction with the highest expected score, by the values' device if it has kernels."""
    criterion = Criterion.of(task)
    with locating_bad_probabilities(task):
        settled = with_default_presence(upright(task, probabilities=not task.logits))
        decision = _decide_on_device(settled, criterion) or _decide_on_host(settled, criterion)
    if task.logits:  # Last, since a device sends its sample along with its results.
        check_logits(task.values)
    return decision


def _decide_on_host(task: Task, criterion: Criterion) -> Decision:
    if task.classes is not None:
        return decide_classes(task, task.classes, criterion.objective)
    if task.none_label:
        return decide_with_none(task, criterion)
    return _decide_sets(task, criterion)


def _decide_on_device(task: Task, criterion: Criterion) -> Decision | None:
    """None if the device has no sound kernels for this task."""
    device = DeviceSets.of(task)
    if device is None:
        return None
    with device.values.falling_back():
        if task.classes is None:
            return _decide_sets_on_device(task, device, criterion)
        return decide_classes_on_device(task, device, task.classes, criterion.objective)
    return None


@contextmanager
def locating_bad_probabilities(task: Task) -> Iterator[None]:
    """Give a bad value that the block runs into its place in the user's array."""
    try:
        yield
    except BadValueError:
        check_probabilities(task.values, task.values.name, logits=task.logits)
        raise


def _decide_sets(task: Task, criterion: Criterion) -> Decision:
    if not _weighs_presence(task):
        selected, outcomes = best_selections(task, criterion)
        return _decision(task, selected, outcomes, partial(summarise_sets, task))
    selected, outcomes = best_selections(task, criterion.never_empty())
    summaries = summarise_sets(task)
    is_kept, outcomes = _with_presence(task, outcomes, summaries)
    selected = keep_sets(selected, task.real_sets, is_kept)
    return _decision(task, selected, outcomes, lambda: summaries)


def _decide_sets_on_device(task: Task, device: DeviceSets, criterion: Criterion) -> Decision | None:
    """None if some set is beyond the kernels."""
    least_peak = 0.0
    if isinstance(task.presence, str):  # Up to this peak, not even a score of 1 would pay.
        least_peak = max(task.objective.empty / (1 + task.objective.empty), least_presence(task))
    if _weighs_presence(task):
        criterion = criterion.never_empty()
    rows = device.rows()
    search = device.search(rows, criterion, least_peak)
    if not search.is_settled:
        return None
    outcomes = search.outcomes
    is_kept = outcomes.counts > 0
    if _weighs_presence(task):
        is_kept, outcomes = _with_presence(task, outcomes, search.summaries)
    selected = device.marks(rows, search.cuts, is_kept, logits=task.logits)
    return _decision(task, selected, outcomes, lambda: search.summaries)


def _weighs_presence(task: Task) -> bool:
    return task.presence is not None or task.objective.skips_undefined


def _with_presence(task: Task, outcomes: Outcomes, summaries: Summaries) -> tuple[Bools, Outcomes]:
    """Where a set's best selection that is not empty beats leaving it empty, and what follows."""
    presence = presence_of(task.presence, summaries)
    if_predicted = with_presence(outcomes.expected, presence, summaries.chance_of_any)
    is_kept = outcomes.counts > 0
    if not task.item_limits.min_items:
        is_kept &= worth_predicting(if_predicted, presence, task.objective, task.sets_a_case)
        is_kept &= presence > least_presence(task)
    return is_kept, Outcomes(
        counts=outcomes.counts * is_kept,
        expected=np.where(is_kept, if_predicted, (1 - presence) * task.objective.empty),
        chance_of_none=1 - presence,
    )


def _decision(
    task: Task, selected: Data, outcomes: Outcomes, summarise: Callable[[], Summaries]
) -> Decision:
    """The decision and its warnings. The summaries may cost a pass, and are seldom needed."""
    objective = task.objective
    # Masks that stay empty for want of a convention would expect a little more if painted.
    is_cautious = least_presence(task) > 0
    forgoes_some = is_cautious and np.any((outcomes.counts == 0) & (outcomes.chance_of_none < 1))
    if not is_cautious:
        warn_of_empty_sets(objective, outcomes.chance_of_none)
    is_weighted = task.average == "weighted"
    return Decision(
        selected=selected,
        labels=None,
        expected=mean_expected(task, outcomes, summarise().mass if is_weighted else None),
        exact=not (is_weighted or objective.skips_undefined or forgoes_some),
        set_keys=set_keys(task.sets, task.values.columns),
        set_expected=outcomes.expected,
        set_counts=outcomes.counts.astype(np.int64),
    )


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
