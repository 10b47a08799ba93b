"""`calibrate`."""

from collections.abc import Hashable

from fbeta._calibration.calibration import Calibration
from fbeta._calibration.fit import fit_curves
from fbeta._core.arrays import as_numbers
from fbeta._core.direction import check_direction
from fbeta._core.messages import warn
from fbeta._core.scalars import check_choice, check_flag
from fbeta._core.scale import PROBABILITIES, unit_share
from fbeta._core.truth import parse_labelled
from fbeta._core.types import Data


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
    logits = check_flag(logits, "logits")
    if not hasattr(scores, "shape"):
        scores = as_numbers(scores, "scores")
    if len(scores.shape) > 2:
        raise ValueError(
            f"scores must be a vector or a matrix, but has the shape {scores.shape}; "
            "for one calibration of all items, flatten it and y_true"
        )
    data = parse_labelled(
        y_true, scores, "scores", average="micro", pos_label=pos_label, sample_weight=sample_weight
    )
    kind, curves, sample = fit_curves(data, logits, by_column=data.source.ndim == 2, method=method)
    if not 0 < sample.positives.sum() < sample.weights.sum():
        warn("y_true has one class only, so the calibration says little; use more rows")
    check_direction(sample.scores, sample.positives, sample.weights)
    share = unit_share(data.values)
    return Calibration(
        kind,
        logits,
        data.names,
        curves,
        None if pos_label is None else str(pos_label),
        _unit_share=None if share == PROBABILITIES else share,
    )
