"""`calibrate`."""

from collections.abc import Hashable

from fbeta._base.messages import warn
from fbeta._base.scalars import check_choice
from fbeta._base.types import Data
from fbeta._calibration.calibration import Calibration
from fbeta._calibration.fit import fit_curves
from fbeta._input.arguments import Arguments
from fbeta._input.direction import check_direction
from fbeta._input.parsing import parse_scores
from fbeta._input.score_range import range_of


def calibrate(
    y_true: Data,
    scores: Data,
    *,
    method: str = "auto",
    logits: bool = False,
    pos_label: Hashable = None,
    sample_weight: Data = None,
) -> Calibration:
    """Learn the probability that goes with each score.

    Use scores of rows that the model was not trained on. The columns of a matrix share one curve,
    which each adjusts as far as its own data warrant, so rare labels borrow from the rest.

    Parameters
    ----------
    y_true : array-like or sparse matrix of shape (n_rows,) or (n_rows, n_labels)
        The true labels. Data frames are matched by column name.
    scores : array-like or sparse matrix of the same shape
        Probabilities, or raw scores if `logits`. Absent sparse entries are left out.
    method : {"auto", "platt", "isotonic"}, default "auto"
        A straight line in log-odds, or any increasing curve. "auto" takes the curve where it
        fits better by more than chance would give.
    logits : bool, default False
        Whether the scores are unbounded, such as logits or an SVM's margins.
    pos_label : label, optional
        The positive label. Booleans, {0, 1}, {-1, 1} and {0, 255} need none.
    sample_weight : array-like of shape (n_rows,), optional
        A row of weight 2 counts as that row twice.

    Returns
    -------
    Calibration
        With ``predict(scores)`` and ``save(path)``.

    Examples
    --------
    >>> import fbeta
    >>> calibration = fbeta.calibrate([0, 0, 1, 0, 1, 1], [-9, -4, -1, 1, 4, 9], logits=True)
    >>> calibration.predict([-5, 0, 5]).round(2)
    array([0.3, 0.5, 0.7])
    """
    check_choice(method, "method", ("auto", "platt", "isotonic"))
    arguments = Arguments(
        average="micro", logits=logits, pos_label=pos_label, sample_weight=sample_weight
    )
    task = parse_scores(y_true, scores, arguments, allows_classes=False)
    shape = task.values.shape
    if len(shape) > 2:
        raise ValueError(
            f"scores must be a vector or a matrix, but has the shape {shape}; "
            "for one calibration of all items, flatten it and y_true"
        )
    fit = fit_curves(task, by_column=len(shape) == 2, method=method)
    sample = fit.sample
    if not 0 < sample.positives.sum() < sample.weights.sum():
        warn("y_true has one class only, so the calibration says little; use more rows")
    check_direction(sample.scores, sample.positives, sample.weights)
    score_range = range_of(task.values)
    return Calibration(
        method=fit.method,
        logits=task.logits,
        columns=task.values.columns,
        _curves=fit.curves,
        pos_label=None if pos_label is None else str(pos_label),
        _score_range=score_range if score_range and score_range.unit_share < 1 else None,
    )
