"""A rule's steps: any calibration; then thresholds, classes or a set rule; then any limits."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np

from fbeta._calibrate.calibration import calibrated_classes
from fbeta._core.constraints import ItemLimits
from fbeta._core.jit import as_floats
from fbeta._core.measure_names import parse_objective
from fbeta._core.measures import FBeta
from fbeta._core.messages import advice, argument, plain
from fbeta._core.types import Array, Bools, Data, Floats, Ints
from fbeta._data.backends import open_array, open_in_place
from fbeta._data.backends.backend import Backend
from fbeta._data.backends.cuda import Cuda
from fbeta._data.backends.dask_input import is_rearranged, map_rows
from fbeta._data.checks import check_finite, check_same_index
from fbeta._data.classes import (
    ClassAxis,
    Classes,
    classes_first,
    columns_of_classes,
    parse_class_axis,
)
from fbeta._data.conversion import are_unnamed, as_array, is_pandas, known_columns
from fbeta._data.padding import differ_in_size
from fbeta._data.score_scale import ScoreRange, turn
from fbeta._data.task import ClassTask, Task
from fbeta._decide.class_rules import assign
from fbeta._rule.layout import SetLayout, with_limited_sets
from fbeta._rule.limits import within_limits
from fbeta._rule.on_device import classify_on_device, mark_on_device

if TYPE_CHECKING:
    from fbeta._rule.rule import Rule
    from fbeta._rule.set_rule import SetRule


def predict(rule: "Rule", scores: Data, by: Data) -> Data:
    """For whatever a user may pass: a number, one case, a batch, or a list of cases."""
    if by is not None:
        rule = _for_keys(rule, scores)
        check_same_index(scores=scores, by=by)
    layout = rule._steps.layout
    if isinstance(scores, Real) or getattr(scores, "shape", None) == ():
        return _of_number(rule, scores)
    if differ_in_size(scores) and not isinstance(rule.threshold, np.ndarray) and by is None:
        return [_of_case(rule, case, f"scores[{at}]") for at, case in enumerate(scores)]
    if is_rearranged(scores) and layout is None and rule.class_axis is None:
        return map_rows(partial(predict, rule, by=None), scores)
    values = open_in_place(scores, "scores")
    if layout is not None and layout.is_one_case(values.shape):
        if is_pandas(scores) and layout.ndim == 2:  # One row, whose index names its columns.
            return _of_batch(rule, open_array(scores.to_frame().T, "scores"), None)[0]
        return _of_case(rule, values, "scores")
    return _of_batch(rule, values, by)


def predict_task(rule: "Rule", task: Task) -> Data:
    """For the scores of a task like the rule's own: booleans, or positions among the classes."""
    if task.classes is None:
        of_sets = rule._steps.layout and with_limited_sets(task)
        return task.values.from_items(_mark_items(rule, task.values, of_sets))
    order = task.classes.as_given
    values = task.values
    if not np.array_equal(order, np.arange(len(order))):  # The rule has the user's order.
        values = values.holding(values.dense().take(order, task.classes.axis))
    return order[_classify(rule, values.named(None), task)]


def _for_keys(rule: "Rule", scores: Data) -> "Rule":
    """A rule for a matrix's rows takes each key as a row, unless it tells the columns apart.

    The commands read a long table as such a matrix, if its truth is in another file.
    """
    steps = rule._steps
    if steps.layout is None or steps.layout.item_axes is None:
        return rule
    is_for_rows = steps.layout == SetLayout(2, (1,)) and rule.class_axis is None
    if not is_for_rows or rule._tells_columns_apart or np.ndim(scores) != 1:
        raise ValueError(f"this rule's sets lie along axes, so leave out {argument('by')}")
    return replace(rule, columns=None, _steps=steps._replace(layout=SetLayout(1, None)))


def _of_number(rule: "Rule", score: Data) -> object:
    if not isinstance(rule.threshold, float) or rule._steps.layout is not None:
        raise ValueError("this rule takes the scores of a whole row or set, not a single number")
    return plain(_of_batch(rule, open_array([score], "scores"), None)[0])


def _of_case(rule: "Rule", scores: Data, name: str) -> Data:
    case = open_in_place(scores, name)
    if isinstance(case, Cuda):
        with suppress(ValueError):  # The host then finds the fault, and names its place.
            return _of_batch(rule, Cuda(case.tensor[None], name), None)[0]
    check_finite(case, name)  # While a fault's place still has no axis of cases.
    return _of_batch(rule, case.holding(case.dense()[None]).named(None), None)[0]


def _of_batch(rule: "Rule", values: Backend, by: Data) -> Data:
    task = None
    if rule._steps.layout is not None:
        sets = rule._steps.layout.sets(values.shape, rule.class_axis, by)
        task = Task(values=values, sets=sets, average="binary", objective=FBeta())
    labels = as_array(rule.labels, "labels")
    if isinstance(values, Cuda) and (codes := _on_device(rule, values, task)) is not None:
        predicted = values.look_up(labels, codes)
    elif rule.class_axis is None:
        predicted = values.labelled(_mark_items(rule, values, task), labels)
    else:
        predicted = labels[_classify(rule, _in_class_order(rule, values), task)]
    if rule._score_range:  # Last, since a device sends its sample along with its results.
        rule._score_range.check(values, "rule")
    return predicted


def _on_device(rule: "Rule", values: Cuda, task: Task | None) -> Data:
    """A tensor of booleans, or of positions among the classes; None if it takes the host."""
    if rule._steps.calibration is not None or rule.lower_is_positive:
        return None
    if rule.class_axis is not None:
        axis = _class_axis(rule, values)
    if rule._steps.set_rule is not None and task is not None:
        from fbeta._rule.set_rule_on_device import predict_on_device

        own = _task_of_set_rule(rule, rule._steps.set_rule, values, task)
        return predict_on_device(rule._steps.set_rule, own)
    if rule.class_axis is not None:
        return classify_on_device(rule, values, axis)
    if task is not None:
        return None
    return mark_on_device(values, _for_columns(rule, rule.threshold, values))


def _by_set_rule(rule: "Rule", set_rule: "SetRule", values: Backend, task: Task) -> Data:
    own = _task_of_set_rule(rule, set_rule, values, task)
    if own.classes is None and rule.columns is not None:
        set_rule = set_rule.in_order(known_columns(values.shape, values.columns, rule.columns))
    return set_rule.predict(own)


def _task_of_set_rule(rule: "Rule", set_rule: "SetRule", values: Backend, task: Task) -> Task:
    """`task` gives the sets, and the rule all else."""
    classes = None
    if rule.class_axis is not None:
        counted = ~np.isin(np.arange(len(rule.labels)), rule._steps.uncounted)
        classes = Classes(np.arange(len(counted)), counted, rule.class_axis % len(values.shape))
    own = (Task if classes is None else ClassTask)(
        values=values,
        sets=task.sets,
        sizes=task.sizes,
        threads=task.threads,
        average="binary",
        objective=parse_objective(rule.beta, rule.metric),
        classes=classes,
        item_limits=ItemLimits(rule.min_items, rule.max_items),
        logits=rule.logits and rule._steps.calibration is None,
    )
    set_rule.check_fits(own)
    return own


def _turned(rule: "Rule", values: Backend) -> Backend:
    """The scores as a rule without a threshold of its own was tuned on them."""
    if not rule.lower_is_positive:
        return values
    return turn(values, probabilities=rule.class_axis is None and not rule.logits)


# Binary labels.


def _mark_items(rule: "Rule", values: Backend, task: Task | None) -> Data:
    """A boolean for each stored item. `task` gives the sets, if the rule has a layout."""
    thresholds = rule.threshold
    selects: np.ufunc = np.less_equal if rule.lower_is_positive else np.greater_equal
    if thresholds is None:
        values = _turned(rule, values)
        thresholds = rule._steps.cuts
        selects = np.greater_equal
    if rule._steps.calibration is not None:
        values = values.holding(rule._steps.calibration.predict(values, check_scale=False))
    if rule._steps.set_rule is not None and task is not None:
        selected = _by_set_rule(rule, rule._steps.set_rule, values, task)
        return values.align(open_array(selected, "selected"))[0]

    # Scores in memory are checked as a whole, but Dask's can be only as each block is computed.
    scale = None if values.is_in_memory else rule._score_range
    select = partial(_select, selects, scale)
    marks = values.mark_items(select, _for_columns(rule, thresholds, values))
    if task is None:
        return marks
    scores = values.in_memory("a rule with limits").items
    if selects is np.less_equal:
        scores = -scores.astype(np.float64)
    limits = ItemLimits(rule.min_items, rule.max_items)
    return within_limits(scores, marks, values.item_sets(task.real_sets), limits)


def _for_columns(rule: "Rule", given: float | Floats | None, scores: Backend) -> Floats:
    """The thresholds in float64, in the order of the columns given."""
    thresholds = np.asarray(given, np.float64)
    if thresholds.ndim == 0:
        return thresholds
    known = known_columns(scores.shape, scores.columns, rule.columns)
    if scores.shape[1:] != thresholds.shape:
        raise ValueError(
            f"this rule has {len(thresholds)} labels, so scores needs the shape "
            f"(rows, {len(thresholds)}), not {scores.shape}"
        )
    return thresholds[known]


def _select(
    selects: np.ufunc, scale: ScoreRange | None, scores: Backend, thresholds: Array
) -> Bools:
    check_finite(scores, scores.name)
    if scale:
        scale.check_block(scores, "rule")
    return np.asarray(selects(scores.items, thresholds))


# Exclusive classes.


def _in_class_order(rule: "Rule", scores: Backend) -> Backend:
    by_class = columns_of_classes(scores.columns, list(rule.labels))
    if scores.columns and by_class is not None and are_unnamed(rule.columns):
        return scores.in_order(tuple(scores.columns[at] for at in by_class))
    return scores.in_order(rule.columns)


def _class_axis(rule: "Rule", scores: Backend) -> ClassAxis:
    axis = parse_class_axis(scores, rule.class_axis)
    if axis.size != len(rule.labels):
        batch = advice(python="scores[None]", shell="a batch of one")
        raise ValueError(
            f"this rule has {len(rule.labels)} classes on axis {rule.class_axis}, but scores "
            f"has the shape {scores.shape}; if that is a single case, pass {batch}"
        )
    return axis


def _classify(rule: "Rule", scores: Backend, task: Task | None) -> Ints:
    """Each item's position among the rule's classes."""
    axis = _class_axis(rule, scores)
    scores = _turned(rule, scores)
    calibration = rule._steps.calibration
    if calibration is not None:
        p = np.moveaxis(classes_first(scores, axis.position, logits=rule.logits), 0, -1)
        scores = scores.holding(np.moveaxis(calibrated_classes(calibration, p), -1, axis.position))
    if rule._steps.set_rule is not None and task is not None:
        return np.asarray(_by_set_rule(rule, rule._steps.set_rule, scores, task))
    logits = rule.logits and calibration is None
    p = classes_first(scores, axis.position, logits=logits, any_scale=True)
    p = p.reshape(len(p), p[0].size)
    codes = assign(as_floats(p), np.asarray(rule.scale), np.asarray(rule.offset))
    return codes.reshape(axis.item_shape(scores.shape))
