"""`calibrate`."""

from collections.abc import Hashable
from dataclasses import replace

from fbeta._calibrate.calibration import Calibration, check_scores
from fbeta._calibrate.classes import one_against_rest
from fbeta._calibrate.fit import CurveFit, fit_curves
from fbeta._calibrate.stacking.fit import fit_stack
from fbeta._core.messages import argument, warn
from fbeta._core.scalars import check_choice
from fbeta._core.types import Data
from fbeta._data.arguments import Arguments
from fbeta._data.classes import Classes
from fbeta._data.direction import check_direction, upright
from fbeta._data.parsing import parse_scores
from fbeta._data.score_range import range_of_task
from fbeta._data.task import LabelledTask


def calibrate(
    y_true: Data,
    scores: Data,
    *,
    method: str = "auto",
    logits: bool = False,
    lower_is_positive: bool | None = None,
    pos_label: Hashable = None,
    sample_weight: Data = None,
    class_axis: int | None = None,
    classes: Data = None,
    ignore_index: Data = None,
) -> Calibration:
    """Learn the probability that goes with each score.

    Use scores of rows that the model was not trained on. The columns of a matrix share one curve,
    which each adjusts as far as its own data warrant, so rare labels borrow from the rest.

    Parameters
    ----------
    y_true : array-like or sparse matrix of shape (n_rows,) or (n_rows, n_labels)
        The true labels. Data frames are matched by column name. With `class_axis`, the class of
        each item.
    scores : array-like or sparse matrix of the same shape
        Probabilities, or raw scores if `logits`. Absent sparse entries are left out.
    method : {"auto", "platt", "isotonic", "stacked"}, default "auto"
        A straight line in log-odds, or any increasing curve. "auto" takes the curve where it
        fits better by more than chance would give. "stacked" is for a matrix of labels: after
        "auto", each label also draws on the other scores in its row, as far as the data warrant.
    logits : bool, default False
        Whether the scores are unbounded, such as logits or an SVM's margins.
    lower_is_positive : bool, optional
        Whether low scores are the positives, as in `tune`.
    pos_label : label, optional
        The positive label. Booleans, {0, 1}, {-1, 1} and {0, 255} need none.
    sample_weight : array-like of shape (n_rows,), optional
        A row of weight 2 counts as that row twice.
    class_axis : int, optional
        The axis of `scores` that holds exclusive classes. Their probabilities will sum to one.
    classes : array-like, optional
        The classes in the order of that axis. By default a frame's columns, or the sorted labels.
    ignore_index : label or list of labels, optional
        Items whose truth is this, such as 255, teach nothing.

    Returns
    -------
    Calibration
        With ``predict(scores)``, ``save(path)`` and ``to_dict()``.

    Examples
    --------
    >>> import fbeta
    >>> calibration = fbeta.calibrate([0, 0, 1, 0, 1, 1], [-9, -4, -1, 1, 4, 9], logits=True)
    >>> calibration.predict([-5, 0, 5]).round(2)
    array([0.3, 0.5, 0.7])
    """
    check_choice(method, "method", ("auto", "platt", "isotonic", "stacked"))
    arguments = Arguments.among(locals())._replace(method="empirical")
    if not arguments.names_classes:
        arguments = arguments._replace(average="micro")
    given = parse_scores(y_true, scores, arguments, allows_classes=arguments.names_classes)
    task = upright(given, probabilities=not given.logits)
    if method == "stacked":
        calibration = calibrate_stacked(task)
    elif task.classes is None:
        calibration = _calibrate_columns(task, method)
    else:
        calibration = _calibrate_class_axis(task, task.classes, method)
    return replace(
        calibration,
        pos_label=None if pos_label is None else str(pos_label),
        lower_is_positive=given.lower_is_positive,
        _score_range=range_of_task(given) if given.logits else None,
    )


def calibrate_stacked(task: LabelledTask, curves: CurveFit | None = None) -> Calibration:
    """The stacked calibration of a matrix of labels, upon their `curves` if those are at hand."""
    if task.classes is not None or len(task.values.shape) != 2:
        found = "exclusive classes" if task.classes else f"the shape {task.values.shape}"
        raise ValueError(
            f"{argument('method', 'stacked')} needs a matrix with a column for each label, "
            f"not {found}"
        )
    fit, stack = fit_stack(task.pooled(), curves)
    return replace(_calibration(task, fit), method="stacked", _stack=stack)


def _calibrate_columns(task: LabelledTask, method: str) -> Calibration:
    shape = task.values.shape
    if len(shape) > 2:
        raise ValueError(
            f"scores must be a vector or a matrix, but has the shape {shape}; for one calibration "
            f"of all items, flatten it and y_true, and for classes pass {argument('class_axis')}"
        )
    return _calibration(task, fit_curves(task, by_column=len(shape) == 2, method=method))


def _calibrate_class_axis(task: LabelledTask, classes: Classes, method: str) -> Calibration:
    check_scores(task.values, task.logits)  # While a fault still has the user's own place.
    fit = fit_curves(one_against_rest(task, classes), by_column=True, method=method)
    return replace(_calibration(task, fit), class_axis=classes.given_axis)


def _calibration(task: LabelledTask, fit: CurveFit) -> Calibration:
    """That of a fit, with a warning if the data were unfit for it."""
    sample = fit.sample
    if not 0 < sample.positives.sum() < sample.weights.sum():
        warn("y_true has one class only, so the calibration says little; use more rows")
    check_direction(task)
    return Calibration(
        method=fit.method,
        logits=task.logits,
        columns=task.values.columns,
        _curves=fit.curves,
    )
