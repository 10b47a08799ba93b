"""``method="stacked"``: cuts on probabilities that draw on all the scores of a row.

The method is set out in docs/many-labels.md.
"""

from functools import partial

from fbeta._calibrate.calibration import apply_calibration, checked_calibration
from fbeta._calibrate.curve_fit import identity_fit
from fbeta._core.constraints import refuse_certificate
from fbeta._core.messages import argument
from fbeta._data.task import ClassTask, LabelledTask
from fbeta._rule.predictors import CalibratedCut
from fbeta._tune.fitted_rule import Fit
from fbeta._tune.methods.empirical import empirical_thresholds
from fbeta._tune.methods.expected import deciding_each_set
from fbeta._tune.methods.method import Method, refuse_limits_with_floors
from fbeta._tune.methods.plugin import LABEL_CURVES, can_borrow, plugin_thresholds


def _fit(task: LabelledTask) -> Fit:
    calibration = checked_calibration(task, "stacked", task.models.get(LABEL_CURVES))
    if task.average == "samples" and not task.floors.given:
        return deciding_each_set(task, calibration)
    task = apply_calibration(calibration, task)

    # The probabilities are calibrated already, so they are cut as "auto" would cut its own.
    empirical, labels = empirical_thresholds(task, borrows=can_borrow(task))
    as_they_are = partial(identity_fit, by_column=task.per_label)
    found = plugin_thresholds(task, empirical, as_they_are, trusts_steady_cuts=True)
    cuts = CalibratedCut(found.predictor.values)
    return Fit(cuts, calibration, figures=found.figures, labels=labels)


def _check_task(task: LabelledTask) -> None:
    if isinstance(task, ClassTask):
        raise ValueError(
            f"{STACKED.keyword} is for a matrix of labels; to calibrate exclusive classes, use "
            + argument("method", "plugin")
        )
    if task.item_limits.given and task.floors.given:
        refuse_limits_with_floors()
    if task.floors.confidence is not None:
        refuse_certificate(
            f"{STACKED.keyword} fits its probabilities to the very rows that would test them",
            remedy=f"Use {argument('method', 'empirical')}",
        )
    if task.average == "binary":
        raise ValueError(
            f"{STACKED.keyword} needs a matrix with a column a label, and "
            f"{argument('average')} to say how they are averaged"
        )


def _has_several_labels(task: LabelledTask) -> bool:
    return len(task.values.shape) == 2 and task.values.shape[1] > 1


STACKED = Method(
    name="stacked",
    description="stacked calibration",
    fit_labels=_fit,
    needs_probabilities=True,
    needs_overlap=True,
    check_task=_check_task,
    meets_floors=True,
    checks_input=True,
    is_worth_comparing=_has_several_labels,
)
