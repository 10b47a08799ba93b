"""`score` and `set_scores`."""

from collections.abc import Hashable
from typing import cast

import numpy as np

from fbeta._core.devices import beside
from fbeta._core.types import Axis, Data, Floats, Metric
from fbeta._data.arguments import Arguments
from fbeta._data.counts import SetCounts, count_predictions, set_scores_of
from fbeta._data.cuda_counts import count_on_device
from fbeta._data.parsing import parse_predictions
from fbeta._data.task import LabelledTask


def score(
    y_true: Data,
    y_pred: Data,
    *,
    beta: float = 1.0,
    metric: Metric = "fbeta",
    zero_division: float | str = "warn",
    ignore_empty: bool = False,
    average: str = "binary",
    axis: Axis = None,
    by: Data = None,
    pos_label: Hashable = None,
    ignore_index: Data = None,
    sample_weight: Data = None,
    missed_positives: Data = 0,
    classes: Data = None,
    ignore_class: Data = None,
) -> float:
    """The score of hard predictions, averaged over sets.

    Parameters
    ----------
    y_true, y_pred : array-like, sparse matrix or Dask array, of one shape
        True and predicted labels. Data frames are matched by column name. A boolean `y_pred`
        marks the positives, whatever their label (but is refused beside ``pos_label=0``).
    beta : float in [0.001, 1000], default 1
        How many times as much recall matters as precision. Dice is ``beta=1``.
    metric : str or callable, default "fbeta"
        "fbeta", "jaccard", "precision", "recall", "mcc" or "balanced_accuracy"; or a function
        ``metric(tp, fp, fn, tn)`` of arrays, for which higher is better. Only F-beta takes `beta`.
    zero_division : float in [0, 1], NaN or "warn", default "warn"
        The score of an empty prediction on an empty truth. "warn" is 0, with a warning. NaN leaves
        such a set out of the mean, as in scikit-learn.
    ignore_empty : bool, default False
        Leave every set with an empty truth out of the mean, as in MONAI. Where sets are left out,
        the mean is over each case's classes or channels, and then over the cases.
    average : {"binary", "macro", "samples", "micro", "weighted"}, default "binary"
        A set is the whole vector; or each column, each row or the whole of a matrix. "weighted"
        is "macro" with each column weighted by its positives. On a vector of labels, "macro",
        "micro" and "weighted" treat the labels as exclusive classes.
    axis : int or tuple of int, optional
        A set is the items along these axes: ``(-2, -1)`` is one image's mask. A list of cases of
        different sizes counts as if they were stacked.
    by : array-like shaped like `y_true`, optional
        A set is the items with the same key. Pass at most one of `average`, `axis` and `by`.
    pos_label : label, optional
        The positive label. Booleans, {0, 1}, {-1, 1} and {0, 255} need none.
    ignore_index : label or list of labels, optional
        A void label, such as 255 or -100. Items with this truth do not exist. Among exclusive
        classes, a -100, -1 or 255 that is never predicted must be named here or in `classes`.
    sample_weight : array-like of shape (n_rows,), optional
        A row of weight 2 counts as that row twice.
    missed_positives : float or array-like of shape (n_sets,), default 0
        True items that were never scored, as further false negatives.
    classes : array-like, optional
        Treat the labels as these exclusive classes. A set is then one class, within each `axis`
        or `by` set.
    ignore_class : label or list of labels, optional
        A class to leave out of the mean, such as the background.

    Returns
    -------
    float
        The mean of the sets' scores. Empty input scores `zero_division`. It is NaN if every set is
        left out.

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
    task, counts = _count(y_true, y_pred, Arguments.among(locals()))
    return task.objective.mean(set_scores_of(counts, task.objective), counts.weights)


def set_scores(
    y_true: Data,
    y_pred: Data,
    *,
    beta: float = 1.0,
    metric: Metric = "fbeta",
    zero_division: float | str = "warn",
    ignore_empty: bool = False,
    average: str = "binary",
    axis: Axis = None,
    by: Data = None,
    pos_label: Hashable = None,
    ignore_index: Data = None,
    sample_weight: Data = None,
    missed_positives: Data = 0,
    classes: Data = None,
    ignore_class: Data = None,
) -> Floats:
    """The score of each set. The parameters are those of `score`.

    Returns
    -------
    ndarray of shape (n_sets,)
        In order of the keys' first appearance under `by`, and otherwise in C order of the axes
        that remain. Classes vary fastest. A set that is left out of the mean has NaN.

    Examples
    --------
    >>> import fbeta
    >>> fbeta.set_scores([1, 1, 0, 1], [1, 1, 1, 0], by=["b", "b", "a", "a"])
    array([1., 0.])
    """
    task, counts = _count(y_true, y_pred, Arguments.among(locals()))
    scores = set_scores_of(counts, task.objective)
    is_left_out = task.objective.is_left_out(counts.confusion)
    if task.truth.exists is not None:  # A row or a key with only void items is not there.
        has_no_items = counts.confusion.positives + counts.confusion.negatives == 0
        is_left_out |= has_no_items & (counts.shares == 0)
    scores = np.where(is_left_out, np.nan, scores)
    return cast(Floats, beside(y_pred, scores))


def _count(y_true: Data, y_pred: Data, arguments: Arguments) -> tuple[LabelledTask, SetCounts]:
    if counted := count_on_device(y_true, y_pred, arguments):
        return counted
    (task,) = parse_predictions(y_true, arguments, y_pred=y_pred)
    return task, count_predictions(task)
