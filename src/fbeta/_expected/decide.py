"""`decide`."""

from collections.abc import Hashable

import numpy as np

from fbeta._core.arrays import (
    as_array,
    as_numbers,
    check_same_index,
    column_names,
    dimensions,
    is_lazy,
    is_sparse,
)
from fbeta._core.checks import BadValueError, check_probabilities
from fbeta._core.class_scores import ClassScores, has_classes
from fbeta._core.columns import is_column
from fbeta._core.lazy import as_lazy_numbers, lazy_grid
from fbeta._core.measure import Measure
from fbeta._core.sets import parse_sets, set_keys
from fbeta._core.sparse import as_csr, entry_sets, keep_entries
from fbeta._core.threads import thread_count
from fbeta._core.types import Axis, Data
from fbeta._expected.decision import Decision, warn_of_empty_sets
from fbeta._expected.exclusive import decide_classes
from fbeta._expected.independent import select, select_lazily
from fbeta._expected.request import Request


def decide(
    proba: Data,
    *,
    beta: float = 1.0,
    metric: str = "fbeta",
    zero_division: float | str = "warn",
    average: str = "binary",
    axis: Axis = None,
    by: Data = None,
    class_axis: int | None = None,
    classes: Data = None,
    ignore_class: Hashable = None,
    min_items: int = 0,
    max_items: int | None = None,
    logits: bool = False,
    threads: int | None = None,
) -> Decision:
    """The prediction with the highest expected score, from probabilities alone.

    The answer is exact if the labels are independent and the probabilities are calibrated. Those
    of a class-weighted or resampled model are not: pass them through `calibrate` first.

    Parameters
    ----------
    proba : array-like, sparse matrix or Dask array
        Each item's probability of being positive. An absent sparse entry is never selected.
    beta, metric, zero_division
        The measure, as in `score`. Baskets and masks usually want ``zero_division=1``: under 0,
        selecting nothing never pays.
    average : {"binary", "macro", "samples", "micro"}, default "binary"
        A set is the whole vector; or each column, each row or the whole of a matrix.
    axis, by
        Other ways to say what a set is, as in `score`.
    class_axis : int, optional
        The axis of exclusive classes, of which each item gets exactly one. A set is then one
        class, within each `axis` set.
    classes : array-like, optional
        The labels along `class_axis`. By default a frame's column names, or 0, 1, 2...
    ignore_class : label, optional
        A class to leave out of the mean, such as the background.
    min_items, max_items : int, optional
        Limits on the items selected from each set. A set smaller than `min_items` is selected
        whole. Where a limit splits equal probabilities, the earlier items win.
    logits : bool, default False
        Whether `proba` holds log-odds.
    threads : int, optional
        By default, all cores once the input is large. The result does not depend on it.

    Returns
    -------
    Decision
        Of selections within 1e-13 of the best, the smallest. An empty set expects
        `zero_division`.

    See Also
    --------
    tune : The best threshold, from labelled scores.
    decide_joint : The same for dependent labels.

    Examples
    --------
    Neither item is likely, yet selecting both is best:

    >>> import fbeta
    >>> decision = fbeta.decide([0.4, 0.4])
    >>> decision.selected, round(decision.expected, 4)
    (array([ True,  True]), 0.48)

    One basket a row:

    >>> fbeta.decide([[0.7, 0.1], [0.2, 0.1]], average="samples", zero_division=1).selected
    array([[ True, False],
           [False, False]])
    """
    request = Request.parse(
        Measure.parse(beta, metric, zero_division), logits, min_items, max_items
    )
    check_same_index(proba=proba, by=by)
    if has_classes(class_axis, classes, ignore_class):
        scores = ClassScores.parse(proba, "proba", class_axis, classes)
        groups, workers = scores.groups(average, axis, by), thread_count(threads, scores.values)
        request.check_scale(scores.values)
        return decide_classes(scores, groups, ignore_class, request, workers)

    lazy, sparse = is_lazy(proba), is_sparse(proba)
    values: Data = (as_lazy_numbers if lazy else as_csr if sparse else as_numbers)(proba, "proba")
    if is_column(values) and average == "binary" and axis is None:  # It stands for a vector.
        average = "micro" if by is None else average
        by = as_array(by, "by")[:, None] if dimensions(by) == 1 else by
    sets = parse_sets(values.shape, average, axis, by, "proba")
    workers = thread_count(threads, values)
    if not lazy:
        request.check_scale(values.data if sparse else values)
    try:
        if lazy:
            selected, outcomes = select_lazily(values, lazy_grid(sets), request)
        elif sparse:
            kept, outcomes = select(values.data, entry_sets(values, sets), request, workers)
            selected = keep_entries(values, kept)
        else:
            selected, outcomes = select(values, sets, request, workers)
    except BadValueError:
        check_probabilities(values, "proba", logits=request.logits)
        raise

    counts, expected, chance_of_none = outcomes
    warn_of_empty_sets(request.measure, chance_of_none)
    keys, mean = set_keys(sets, column_names(proba)), request.measure.mean(expected)
    return Decision(selected, None, mean, True, keys, expected, counts.astype(np.int64))
