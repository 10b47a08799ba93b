"""A set rule for a tensor on a CUDA device. The gate is the host's, on the kernels' summaries."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from fbeta import _cuda
from fbeta._calibrate.scaling import EDGE, Scaling
from fbeta._core.measures import Overlap, require_overlap
from fbeta._core.types import Bools, Data
from fbeta._data.task import ClassTask, Task
from fbeta._decide.class_rules import with_fallback
from fbeta._decide.cuda_decisions import (
    DeviceResults,
    DeviceSets,
    check_class_kernels,
    check_extremes,
    class_probabilities,
    device_criterion,
    shared_rule,
)
from fbeta._decide.decision import Criterion, locating_bad_probabilities
from fbeta._decide.set_summaries import Summaries

GateFunction: TypeAlias = Callable[[Summaries, Overlap], Bools]


def set_rule_on_device(
    task: Task, decides: bool, scaling: Scaling | None, gate: GateFunction
) -> Data:
    """Return a set rule's prediction as a tensor, or None if the host must do it."""
    device = DeviceSets.of(task)
    if device is None:
        return None
    with locating_bad_probabilities(task), device.values.falling_back():
        if isinstance(task, ClassTask):
            return _classes(task, device, decides, scaling, gate)
        return _marks(task, device, decides, scaling, gate)
    return None


def _marks(
    task: Task, device: DeviceSets, decides: bool, scaling: Scaling | None, gate: GateFunction
) -> Data:
    """Search every set before asking the gate, so that one wait for the device serves both."""
    criterion = Criterion.of(task)
    rows = device.rows()
    device.check_kernels(rows, criterion)
    tables = []
    if scaling is not None or not decides:
        tables.append(_cuda.summarise(rows, device_criterion(criterion)))
    if scaling is not None:
        rows = _cuda.set_rows(_log_odds(scaling, device, task.logits), device.sets)
        criterion = criterion._replace(logits=True)
        device.check_kernels(rows, criterion)
    if decides:
        tables.append(_cuda.cut_sets(rows, device_criterion(criterion)))

    searches = [
        DeviceResults.read(table) for table in device.values.fetch(*tables, with_sample=True)
    ]
    by_case = Summaries(*(each.reshape(-1, task.sets_a_case) for each in searches[0].summaries))
    is_kept = gate(by_case, criterion.objective).ravel()
    cuts = np.array(0.0 if criterion.logits else 0.5)
    if decides:
        if not searches[-1].is_settled:
            return None
        cuts = searches[-1].cuts
    return device.marks(rows, cuts, is_kept, logits=criterion.logits)


def _log_odds(scaling: Scaling, device: DeviceSets, logits: bool) -> Data:
    scores = device.values.tensor
    later_axes = 0 if scaling.axis is None else scores.ndim - 1 - scaling.axis
    shifts = np.array(scaling.shifts, np.float32).reshape(-1, *[1] * later_axes)
    on_device = device.values.upload(shifts)
    return _cuda.scaled_log_odds(scores, scaling.slope, on_device, EDGE, logits=logits)


def _classes(
    task: ClassTask, device: DeviceSets, decides: bool, scaling: Scaling | None, gate: GateFunction
) -> Data:
    classes = task.classes
    objective = require_overlap(task.objective, "this rule")
    check_class_kernels(task, device, by_sharing=True)
    p, extremes = class_probabilities(task, device)
    problem = device_criterion(Criterion(objective).never_empty())
    device_classes = _cuda.DeviceClasses.of(p, problem, classes.counted)
    table, *extremes = device.values.fetch(device_classes.table, *extremes, with_sample=True)
    check_extremes(extremes)
    summaries = DeviceResults.read(table.reshape(*p.shape[:2], -1)).summaries
    is_kept, _ = with_fallback(gate(summaries, objective), summaries.mass, classes.counted)

    if scaling is not None:
        shifts = device.values.upload(np.where(is_kept, scaling.shifts, -np.inf).astype(np.float32))
        p = _cuda.scaled_classes(p, scaling.slope, shifts, EDGE)
        device_classes = _cuda.DeviceClasses.of(p, problem, classes.counted)
    kept = device.values.upload(is_kept)
    class_rule = shared_rule(device_classes, kept) if decides else device_classes.start(kept)[1]
    return _cuda.unrow(_cuda.apply_rule(p, class_rule), device.sets)
