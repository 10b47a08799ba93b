"""`score` and `set_scores`, with a shortcut for two tensors on one CUDA device."""

from collections.abc import Hashable
from contextlib import suppress
from typing import Any, NamedTuple, cast

import numpy as np

from fbeta._assess.predictions import count_cases
from fbeta._core.devices import beside
from fbeta._core.measures import Confusion, Objective
from fbeta._core.sets import Grid
from fbeta._core.types import Array, Axis, Bools, Data, Floats, Ints, Metric
from fbeta._data import frames
from fbeta._data.arguments import Arguments, parse_sets
from fbeta._data.backends.cuda import LABEL_DTYPES, Cuda, suits_kernels
from fbeta._data.conversion import is_column
from fbeta._data.counts import SetCounts, as_averaged, count_predictions, set_scores_of
from fbeta._data.lazy_cases import LazyCases
from fbeta._data.parsing import are_exclusive, parse_predictions
from fbeta._data.tag_parsing import counts_entities
from fbeta._data.tag_task import EntityTask
from fbeta._data.task import ClassTask, LabelledTask

# For counting on a device.
_BINARY_LABELS = np.array([-1, 0, 1, 255])
_CLASS_LABELS = np.arange(1024)
_MOST_COUNTS = 1 << 22  # Sets times labels.
_LARGEST_VOID = 1 << 23  # The kernel compares labels in float32.
_TRIAL_ITEMS = 40_000  # Enough for several programs to add to each count.


def score(
    y_true: Data,
    y_pred: Data,
    *,
    data: Data = None,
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
    spans: bool | None = None,
) -> float:
    """The score of hard predictions, averaged over sets.

    Parameters
    ----------
    y_true, y_pred : array-like, sparse matrix or Dask array, of one shape
        True and predicted labels. Data frames are matched by column name. A boolean `y_pred`
        marks the positives, whatever their label (but is refused beside ``pos_label=0``).
    data : data frame, optional
        A frame in which `y_true`, `y_pred`, `sample_weight` and `by` name columns. Many labels
        take two lists of names, which pair up in order. A lazy frame, as of DuckDB, Polars or
        Spark, is aggregated by its engine; its sets are its columns or their whole.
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
        A class to leave out of the mean, such as the background; or a type of entity.
    spans : bool, optional
        Whether to count whole entities, as seqeval does, and not tokens. By default they are
        counted if the classes are named as tags of IOB1, IOB2, BIOES or BILOU, such as "B-PER".
        A row is then a sentence, whole numbers are positions in `classes`, and `average` is over
        the types of entity, by default "micro".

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
    >>> fbeta.score([["B-PER", "I-PER"], ["B-LOC"]], [["B-PER", "O"], ["B-LOC"]])
    0.5
    """
    counts, objective, _ = _count(y_true, y_pred, data, Arguments.among(locals()))
    return objective.mean(set_scores_of(counts, objective), counts.weights)


def set_scores(
    y_true: Data,
    y_pred: Data,
    *,
    data: Data = None,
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
    spans: bool | None = None,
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
    counts, objective, is_absent = _count(y_true, y_pred, data, Arguments.among(locals()))
    scores = set_scores_of(counts, objective)
    scores = np.where(objective.is_left_out(counts.confusion) | is_absent, np.nan, scores)
    return cast(Floats, beside(y_pred, scores))


class _Counted(NamedTuple):
    counts: SetCounts
    objective: Objective
    is_absent: Bools | bool  # Whether each set has only void items, or is a type that never occurs.


def _count(y_true: Data, y_pred: Data, data: Data, arguments: Arguments) -> _Counted:
    if data is not None:
        if frames.is_in_engine(data):
            table = frames.LazyTable(data, y_true, y_pred, "y_pred", arguments)
            task = frames.DistinctRows.of_each_label(table).weighted_task()
            return _Counted(count_predictions(task), task.objective, False)
        y_true, y_pred, arguments = frames.read_columns(data, y_true, y_pred, "y_pred", arguments)
    if isinstance(y_pred, LazyCases):
        counts, objective, _ = count_cases(y_true, y_pred, arguments)
        return _Counted(counts, objective, bool(arguments.void_labels) and _are_void(counts))
    if on_device := count_on_device(y_true, y_pred, arguments):
        task, counts = on_device
    else:
        (task,) = parse_predictions(y_true, arguments, y_pred=y_pred)
        counts = count_predictions(task)
    if isinstance(task, EntityTask):
        is_unseen = counts.confusion.positives + counts.confusion.selected == 0
        return _Counted(counts, task.objective, is_unseen & (counts.shares == 0))
    return _Counted(counts, task.objective, task.truth.exists is not None and _are_void(counts))


def _are_void(counts: SetCounts) -> Bools:
    has_no_items = counts.confusion.positives + counts.confusion.negatives == 0
    return np.asarray(has_no_items & (counts.shares == 0))


# The shortcut on a CUDA device.


def count_on_device(
    y_true: Data, y_pred: Data, arguments: Arguments
) -> tuple[LabelledTask, SetCounts] | None:
    """Return the counts, and a task with the call's sets and measure; or None to use the host.

    A kernel counts each label in each set. The usual checks then run on a miniature of the call,
    with the same sets and labels but only an item or two for each label. A call that they refuse
    goes to the host too, which alone can say where the fault is.
    """
    if not _kernel_can_count(y_true, y_pred, arguments):
        return None
    truth = Cuda(y_true, "y_true")
    with suppress(TypeError, ValueError), truth.falling_back():
        return _count_by_kernel(truth, Cuda(y_pred, "y_pred"), arguments)
    return None


def _kernel_can_count(y_true: Data, y_pred: Data, arguments: Arguments) -> bool:
    if not (suits_kernels(y_true, LABEL_DTYPES) and suits_kernels(y_pred, LABEL_DTYPES)):
        return False
    if y_true.device != y_pred.device or y_true.shape != y_pred.shape or is_column(y_true):
        return False
    voids = arguments.void_labels
    is_plain = arguments.by is None and arguments.sample_weight is None
    is_plain = is_plain and not counts_entities(arguments)
    has_usual_void = len(voids) < 2 and all(
        type(void) is int and abs(void) < _LARGEST_VOID for void in voids
    )
    return is_plain and has_usual_void and arguments.pos_label is None


def _count_by_kernel(
    truth: Cuda, predicted: Cuda, arguments: Arguments
) -> tuple[LabelledTask, SetCounts] | None:
    from fbeta import _cuda

    labels = _BINARY_LABELS
    average = arguments.average
    if are_exclusive(truth, arguments):
        labels = _CLASS_LABELS
        average = "micro" if arguments.axis is None else "binary"
    sets = parse_sets(truth.shape, average, arguments.axis, None, predicted.name)
    if not isinstance(sets, Grid) or sets.size > _cuda.MOST_ITEMS:
        return None
    if sets.count * len(labels) > _MOST_COUNTS:
        return None
    rows = [_cuda.set_rows(each.tensor, sets) for each in (truth, predicted)]
    void = next(iter(arguments.void_labels), None)
    truth.check_kernels(_counts_agree, rows[0].dtype, rows[1].dtype, len(labels), void is not None)
    known = truth.upload(labels.astype(np.float32))
    (table,) = truth.fetch(_cuda.count_labels(rows[0], rows[1], known, void))
    true, guessed, hits = np.moveaxis(table[:, :-1], -1, 0)
    has_unknown_labels = table[:, -1].any()
    has_void_sets = not true.any(axis=1).all()  # The miniature could not show that they are.
    if has_unknown_labels or has_void_sets:
        return None

    seen = [labels[each.any(axis=0)] for each in (true, guessed)]
    length = max(2, *map(len, seen))
    miniatures = [_miniature(each, length, sets) for each in seen]
    (task,) = parse_predictions(miniatures[0], arguments, y_pred=miniatures[1])
    if isinstance(task, ClassTask):
        scored = task.classes.labels[task.classes.counted].tolist()
    else:
        count_predictions(task)  # It checks the labels.
        positive = {label for each in seen for label in each.tolist() if label > 0} or {1}
        if len(positive) > 1:  # The kernel does not know that 1 and 255 agree.
            return None
        scored = list(positive)
    columns = list(map(labels.tolist().index, scored))
    tp, positives, selected = (each[:, columns].ravel() for each in (hits, true, guessed))
    negatives = true.sum(axis=1).repeat(len(columns)) - positives
    counts = np.array([tp, selected - tp, positives - tp, negatives], np.float64)
    counts[2] += task.truth.missed
    return task, as_averaged(task, SetCounts(Confusion(*counts)))


def _counts_agree(
    device: Any, true_dtype: Any, predicted_dtype: Any, label_count: int, has_void: bool
) -> bool:
    """Hold the kernel to NumPy on random labels from 0 to 3, of which 3 may be void."""
    from fbeta import _cuda

    drawn = np.random.default_rng(0).integers(4, size=(2, 2, _TRIAL_ITEMS))
    truth = Cuda.made_of(drawn[0], device, true_dtype)
    predicted = Cuda.made_of(drawn[1], device, predicted_dtype)
    known = np.arange(label_count, dtype=np.float32)
    void = 3 if has_void else None
    counts = _cuda.count_labels(truth.tensor, predicted.tensor, truth.upload(known), void)

    hosts = np.zeros(counts.shape, int)
    for label in range(4):
        is_true = (truth.array == label) & (truth.array != void)
        is_guessed = (predicted.array == label) & (truth.array != void)
        hosts[:, label] = np.sum([is_true, is_guessed, is_true & is_guessed], axis=2).T
    return np.array_equal(truth.fetch(counts)[0], hosts)


def _miniature(labels: Ints, length: int, sets: Grid) -> Array:
    """Return an array whose sets each have `length` items, among which are all these labels."""
    along_items = [1] * len(sets.shape)
    along_items[sets.item_axes[-1]] = length  # On the first, it could make a column.
    items = np.resize(labels, length).reshape(along_items)
    return np.asarray(items + np.zeros(sets.keepdims_shape, np.int16))
