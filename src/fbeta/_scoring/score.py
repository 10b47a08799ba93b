"""`score` and `set_scores`."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from fbeta._core.arrays import dimensions
from fbeta._core.columns import is_column, pair_as_vectors
from fbeta._core.measure import Measure
from fbeta._core.messages import advice, argument, warn
from fbeta._core.scalars import check_choice
from fbeta._core.sets import AVERAGES
from fbeta._core.truth import parse_labelled
from fbeta._core.types import Axis, Data, Floats
from fbeta._scoring.counts import Counts, binary_counts, class_counts


def score(
    y_true: Data,
    y_pred: Data,
    *,
    beta: float = 1.0,
    metric: str = "fbeta",
    zero_division: float | str = "warn",
    average: str = "binary",
    axis: Axis = None,
    by: Data = None,
    pos_label: Hashable = None,
    sample_weight: Data = None,
    missed_positives: Data = 0,
    classes: Data = None,
    ignore_class: Hashable = None,
) -> float:
    """The F-beta or Jaccard score of hard predictions, averaged over sets.

    Parameters
    ----------
    y_true, y_pred : array-like, sparse matrix or Dask array, of one shape
        True and predicted labels. Data frames are matched by column name. A boolean `y_pred`
        marks the positives, whatever their label (but is refused beside ``pos_label=0``).
    beta : float in [0.001, 1000], default 1
        How many times as much recall matters as precision. Dice is ``beta=1``.
    metric : {"fbeta", "jaccard"}, default "fbeta"
        The measure. Jaccard takes no `beta`.
    zero_division : float in [0, 1] or "warn", default "warn"
        The score of an empty prediction on an empty truth. "warn" is 0, with a warning.
    average : {"binary", "macro", "samples", "micro", "weighted"}, default "binary"
        A set is the whole vector; or each column, each row or the whole of a matrix. "weighted"
        is "macro" with each column weighted by its positives. On a vector of labels, "macro",
        "micro" and "weighted" treat the labels as exclusive classes.
    axis : int or tuple of int, optional
        A set is the items along these axes: ``(-2, -1)`` is one image's mask.
    by : array-like shaped like `y_true`, optional
        A set is the items with the same key. Pass at most one of `average`, `axis` and `by`.
    pos_label : label, optional
        The positive label. Booleans, {0, 1}, {-1, 1} and {0, 255} need none.
    sample_weight : array-like of shape (n_rows,), optional
        A row of weight 2 counts as that row twice.
    missed_positives : float or array-like of shape (n_sets,), default 0
        True items that were never scored, as further false negatives.
    classes : array-like, optional
        Treat the labels as these exclusive classes. A set is then one class, within each `axis`
        or `by` set.
    ignore_class : label, optional
        A class to leave out of the mean, such as the background.

    Returns
    -------
    float
        The mean of the sets' scores. Empty input scores `zero_division`.

    See Also
    --------
    set_scores : The score of each set.

    Examples
    --------
    >>> import fbeta
    >>> fbeta.score([1, 1, 0, 0], [1, 0, 1, 0])
    0.5
    >>> fbeta.score([[1, 1], [0, 1]], [[1, 1], [1, 0]], average="samples")
    0.5
    """
    measure = Measure.parse(beta, metric, zero_division)
    counts = count_sets(
        y_true,
        y_pred,
        average=average,
        axis=axis,
        by=by,
        pos_label=pos_label,
        sample_weight=sample_weight,
        missed_positives=missed_positives,
        classes=classes,
        ignore_class=ignore_class,
    )
    return measure.mean(scores_of_counts(counts, measure), counts.set_weights)


def set_scores(
    y_true: Data,
    y_pred: Data,
    *,
    beta: float = 1.0,
    metric: str = "fbeta",
    zero_division: float | str = "warn",
    average: str = "binary",
    axis: Axis = None,
    by: Data = None,
    pos_label: Hashable = None,
    sample_weight: Data = None,
    missed_positives: Data = 0,
    classes: Data = None,
    ignore_class: Hashable = None,
) -> Floats:
    """The score of each set. The parameters are those of `score`.

    Returns
    -------
    ndarray of shape (n_sets,)
        In order of the keys' first appearance under `by`, and otherwise in C order of the axes
        that remain. Classes vary fastest.

    Examples
    --------
    >>> import fbeta
    >>> fbeta.set_scores([1, 1, 0, 1], [1, 1, 1, 0], by=["b", "b", "a", "a"])
    array([1., 0.])
    """
    measure = Measure.parse(beta, metric, zero_division)
    counts = count_sets(
        y_true,
        y_pred,
        average=average,
        axis=axis,
        by=by,
        pos_label=pos_label,
        sample_weight=sample_weight,
        missed_positives=missed_positives,
        classes=classes,
        ignore_class=ignore_class,
    )
    return scores_of_counts(counts, measure)


def count_sets(
    y_true: Data,
    y_pred: Data,
    *,
    average: str = "binary",
    axis: Axis = None,
    by: Data = None,
    pos_label: Hashable = None,
    sample_weight: Data = None,
    missed_positives: Data = 0,
    classes: Data = None,
    ignore_class: Hashable = None,
) -> Counts:
    """The confusion counts behind `score`, given its arguments."""
    check_choice(average, "average", (*AVERAGES, "weighted"))
    y_true, y_pred = pair_as_vectors(y_true, y_pred, "y_pred", average=average, axis=axis, by=by)
    named_classes = classes is not None or ignore_class is not None
    if average in ("macro", "micro", "weighted") and is_column(y_true) and not named_classes:
        as_classes = advice(python="; to average over its classes, pass vectors", shell="")
        warn(
            f"y_true is a matrix of one column, so {argument('average', average)} scores just "
            f"its positives, which is also the default{as_classes}"
        )
    per_class = dimensions(y_true) == 1 and average in ("macro", "micro", "weighted")
    if per_class or named_classes:
        _check_class_options(average, pos_label, within_sets=axis is not None or by is not None)
        counts = class_counts(
            y_true,
            y_pred,
            axis=axis,
            by=by,
            sample_weight=sample_weight,
            missed_positives=missed_positives,
            classes=classes,
            ignore_class=ignore_class,
        )
        if average == "micro":
            return Counts(*np.sum([counts.tp, counts.fp, counts.fn], axis=1, keepdims=True))
    else:
        counts = binary_counts(
            parse_labelled(
                y_true,
                y_pred,
                "y_pred",
                average="macro" if average == "weighted" else average,
                axis=axis,
                by=by,
                pos_label=pos_label,
                sample_weight=sample_weight,
                missed_positives=missed_positives,
                numeric=False,
            )
        )
    support = counts.tp + counts.fn
    return (
        replace(counts, set_weights=support) if average == "weighted" and any(support) else counts
    )


def _check_class_options(average: str, pos_label: Hashable, within_sets: bool) -> None:
    if pos_label is not None:
        raise ValueError(
            f"{argument('pos_label')} has no meaning for exclusive classes, where each has its turn"
        )
    if average == "samples" or (within_sets and average in ("micro", "weighted")):
        raise ValueError(
            f"{argument('average', average)} has no meaning for these exclusive classes"
        )


def scores_of_counts(counts: Counts, measure: Measure) -> Floats:
    """Each set's score, with the warning that the default ``zero_division`` asks for."""
    empty = counts.tp + counts.fp + counts.fn == 0
    if counts.set_weights is not None:
        empty &= counts.set_weights > 0
    if measure.warns and (empty.any() or not empty.size):
        which = f"{empty.sum()} of {empty.size} sets have" if empty.size > 1 else "the input has"
        warn(
            f"{which} no true and no predicted positives, which scores 0; "
            f"pass {argument('zero_division', 0)} or {argument('zero_division', 1)} to choose"
        )
    return measure.of_counts(counts.tp, counts.fp, counts.fn)
