"""Cuts on stacked probabilities: ``method="stacked"`` (docs/many-labels.md)."""

from dataclasses import replace
from typing import NamedTuple

from fbeta._calibrate.calibration import Calibration, calibrate_stacked
from fbeta._calibrate.curve_fit import CurveFit
from fbeta._core.measures import require_overlap
from fbeta._core.messages import argument
from fbeta._data.task import LabelledTask
from fbeta._tune.empirical import empirical_thresholds
from fbeta._tune.fixed import Thresholds
from fbeta._tune.plugin import borrows, thresholds_of_probabilities


class StackedCuts(NamedTuple):
    """A stacked calibration, and where to cut the probabilities that it gives."""

    calibration: Calibration
    # One for each label, or one for all. None if `decide` is to pick each row's labels.
    cuts: Thresholds | None


def stacked_cuts(task: LabelledTask, curves: CurveFit | None = None) -> StackedCuts:
    """Calibrate a matrix of labels, and cut it for the task's average and floors.

    `curves` are those of the task's labels, if they are at hand.
    """
    objective = require_overlap(task.objective, argument("method", "stacked"))
    calibration = calibrate_stacked(task, curves)
    if task.average == "samples" and not task.floors.given:
        return StackedCuts(calibration, None)
    proba = calibration.predict(task.values.array, check_scale=False)
    values = task.with_values(proba).values.named(task.values.columns)
    calibrated = replace(task, values=values, logits=False, checks_direction=False)
    empirical, _ = empirical_thresholds(calibrated, borrows=borrows(calibrated))
    return StackedCuts(calibration, thresholds_of_probabilities(calibrated, empirical, objective))
