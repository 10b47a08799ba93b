"""What a user should hear about the best cuts: that they are trivial or reversed."""

from collections.abc import Hashable, Sequence
from functools import partial

import numpy as np

from fbeta._core.custom import Custom
from fbeta._core.messages import listing, warn
from fbeta._core.objective import Confusion, Objective
from fbeta._core.types import Bools
from fbeta._data.direction import judge_direction
from fbeta._data.names import Names
from fbeta._tune.cuts.best import Cuts

# What each label is called, if they have a threshold each.
LabelNames = Sequence[Hashable] | None


def label_names(columns: Names | None, count: int) -> LabelNames:
    """The columns' names, or else their numbers."""
    return columns or range(count)


def check_direction_of_cuts(cuts: Cuts, names: LabelNames) -> None:
    """Refuse scores that the search has found to be reversed."""
    if cuts.reversal.any():
        can_tell = (cuts.positives > 0) & (cuts.negatives > 0)
        judge_direction(cuts.reversal, can_tell, partial(for_labels, names=names))


def warn_of_poor_cuts(cuts: Cuts, names: LabelNames, *, borrows: bool = False) -> None:
    """Warn of labels without positives, and of scores that are constant.

    If the caller `borrows`, such a label will get a threshold from those that have hits.
    """
    faults = []
    if (hopeless := (cuts.positives == 0) & (cuts.upper == np.inf) & (cuts.value > -np.inf)).any():
        where = for_labels(hopeless, names)
        outcome = "nothing is selected (threshold inf)"
        if borrows and cuts.tp.any():
            outcome = "each borrows its threshold from the other labels"
        faults.append(f"y_true has no positives{where}, so {outcome}")
    if cuts.is_constant.any():
        where = for_labels(cuts.is_constant > 0, names)
        faults.append(f"the scores are all equal{where}, so everything is selected")
    if faults:
        warn("; ".join(faults))


def warn_of_undefined_best(cuts: Cuts, objective: Objective, names: LabelNames) -> None:
    """Warn if a cut won only by the 0 that stands in for a user's NaN."""
    if not (isinstance(objective, Custom) and objective.warns):
        return
    counts = Confusion(cuts.tp, cuts.fp, cuts.positives - cuts.tp, cuts.negatives)
    is_undefined = objective.is_undefined(counts) & (cuts.positives > 0) & (cuts.value > -np.inf)
    if is_undefined.any():
        warn(
            f"metric gives NaN at the best cut{for_labels(is_undefined, names)}, which scores 0 "
            "and beats every negative value; make it give a number there, as np.nan_to_num can"
        )


def for_labels(which: Bools, names: LabelNames) -> str:
    """Words for some of the labels; none if there is one threshold."""
    if names is None:
        return ""
    shown = listing(names[index] for index in np.flatnonzero(which).tolist())
    return f" for {which.sum()} of {len(which)} labels ({shown})"
