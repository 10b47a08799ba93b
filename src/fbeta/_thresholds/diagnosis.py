"""What a user should hear about the best cuts: that they are trivial, or that there are none."""

from collections.abc import Callable, Hashable, Sequence
from decimal import ROUND_FLOOR, Context

import numpy as np

from fbeta._arrays.names import Names
from fbeta._base.arithmetic import TIE
from fbeta._base.messages import argument, listing, warn
from fbeta._base.types import Bools
from fbeta._input.direction import reversed_labels, warn_of_reversal
from fbeta._objectives.constraints import Floors
from fbeta._objectives.rates import Precision, Recall
from fbeta._thresholds.cuts import Cuts
from fbeta._thresholds.goals import Goal

# What each label is called, if they have a threshold each.
LabelNames = Sequence[Hashable] | None


def label_names(columns: Names | None, count: int) -> LabelNames:
    """The columns' names, or else their numbers."""
    return columns or range(count)


def warn_of_poor_cuts(cuts: Cuts, names: LabelNames) -> None:
    """Warn of labels without positives, and of scores that are constant or reversed."""
    faults = []
    if (hopeless := (cuts.positives == 0) & (cuts.upper == np.inf)).any():
        where = _for_labels(hopeless, names)
        faults.append(f"y_true has no positives{where}, so nothing is selected (threshold inf)")
    if cuts.is_constant.any():
        where = _for_labels(cuts.is_constant > 0, names)
        faults.append(f"the scores are all equal{where}, so everything is selected")
    if faults:
        warn("; ".join(faults))
    if cuts.reversal.any() and (turned := reversed_labels(cuts.reversal)).any():
        warn_of_reversal(_for_labels(turned, names))


def check_feasible(
    cuts: Cuts, goal: Goal, solve: Callable[[Goal], Cuts], names: LabelNames, caveat: str = ""
) -> None:
    """Refuse floors that no threshold meets, saying how near one can come."""
    failed = cuts.value == -np.inf
    if not failed.any():
        return
    first = int(failed.argmax())
    for nearest in _relaxations(goal.floors):
        best = solve(nearest).value[first]
        if best >= 0:
            break

    asked = " with ".join(argument(*floor) for floor in goal.floors.given.items())
    message = f"{asked} cannot be met{_for_labels(failed, names)}: "
    if names and failed.sum() > 1:
        message += f"for {names[first]!r} "
    message += f"the highest attainable {nearest.objective.metric}"
    if kept := [argument(name, value) for name, value in nearest.floors.given.items() if value]:
        message += f" with {' and '.join(kept)}"
    message += f" is {_rounded_down(max(best, 0))}"
    if nearest.floors.max_rate != goal.floors.max_rate:
        message += f", by selecting more than {argument('max_rate')} allows"
    raise ValueError(message + caveat)


def _relaxations(floors: Floors) -> list[Goal]:
    """Goals that maximise what a floor asked for. Each drops one more floor than the last."""
    most_recall = Goal(Recall(), Floors(max_rate=floors.max_rate))
    if floors.min_precision is None:
        return [most_recall]
    most_precision = Goal(Precision(), floors._replace(min_precision=0.0))
    if floors.min_recall:
        return [most_precision, most_recall]
    return [most_precision, Goal(Precision(), most_precision.floors._replace(max_rate=None))]


def _rounded_down(share: float) -> str:
    """Six digits that, given back as the floor, can be met."""
    return f"{float(Context(prec=6, rounding=ROUND_FLOOR).create_decimal(share * (1 + TIE / 2))):g}"


def _for_labels(which: Bools, names: LabelNames) -> str:
    if names is None:
        return ""
    shown = listing(names[index] for index in np.flatnonzero(which).tolist())
    return f" for {which.sum()} of {len(which)} labels ({shown})"
