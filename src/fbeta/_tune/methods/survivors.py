"""Cutting the candidates that have survived their conflicts, by the search for any threshold."""

from dataclasses import replace

import numpy as np

from fbeta._core.sets import Grid
from fbeta._core.threads import postponing_forks
from fbeta._core.types import Bools
from fbeta._data.backends import open_array
from fbeta._data.task import LabelledTask
from fbeta._tune.methods.empirical import TunedThresholds, empirical_thresholds


def cut_survivors(candidates: LabelledTask, survives: Bools) -> TunedThresholds:
    """Find the best threshold on the survivors' scores, or one for each label.

    The candidates are a vector, or the entries of a sparse matrix. Those that lost become absent
    entries, which no threshold selects, but which still count in their groups if they are true.
    """
    with postponing_forks():
        from scipy import sparse

    if len(candidates.values.shape) == 1:
        candidates = _as_column(candidates)
        rows = np.flatnonzero(survives)
        columns = np.zeros_like(rows)
    else:
        entries = candidates.values.array.tocoo()
        rows = entries.row[survives]
        columns = entries.col[survives]

    scores = candidates.values.items.ravel()[survives]
    left = sparse.csr_array((scores, (rows, columns)), shape=candidates.values.shape)
    values = open_array(left, "scores").named(candidates.values.columns)
    found, _ = empirical_thresholds(replace(candidates, values=values, checks_direction=False))
    return found


def _as_column(task: LabelledTask) -> LabelledTask:
    """Make a matrix of a vector. A sparse one has no void items, so they get the weight 0."""
    positives, labels = task.truth.positives()
    column = positives.holding(positives.array[:, None])
    weights = task.item_weights()
    truth = replace(task.truth, values=column, labels=labels, weights=weights, exists=None)
    task = task.with_values(task.values.array[:, None])
    return replace(task, truth=truth, sets=Grid.whole(column.shape), average="micro")
