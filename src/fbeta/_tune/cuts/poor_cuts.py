"""Errors and warnings about cuts that are reversed, trivial, or unable to meet their floors."""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Sequence
from decimal import ROUND_FLOOR, Context
from functools import partial

import numpy as np

from fbeta._core.arithmetic import TIE
from fbeta._core.constraints import Floors, confidence_name, waiver
from fbeta._core.measures import Confusion, Custom, Objective, Precision, Recall
from fbeta._core.messages import argument, listing, warn
from fbeta._core.types import Bools, Floats
from fbeta._data.conversion import Names
from fbeta._data.score_scale import judge_direction
from fbeta._tune.cuts.best_cut import Cuts, Goal

# What each label is called, if they have a threshold each.
LabelNames = Sequence[Hashable] | None

# A certificate is tried with so many times as many rows.
_MULTIPLES = (1.1, 1.25, 1.5, 2, 3, 4, 6, 10, 15, 25, 50, 100, 300, 1000, 10_000)
# These floors are offered in place of one that cannot be certified.
_SHARES = [step / 1000 for step in range(1, 1000)]

# This gives the best value of a goal for one label, or -inf if none of its cuts meets the floors.
Solver = Callable[[Goal, int], float]


def label_names(columns: Names | None, count: int) -> LabelNames:
    """Return the columns' names, or else their numbers."""
    return columns or range(count)


def for_labels(which: Bools, names: LabelNames) -> str:
    """Name some of the labels in a message. With one threshold there is nothing to name."""
    if names is None:
        return ""
    shown = listing(names[index] for index in np.flatnonzero(which).tolist())
    return f" for {which.sum()} of {len(which)} labels ({shown})"


def check_direction_of_cuts(cuts: Cuts, names: LabelNames) -> None:
    """Refuse scores that the search has found to be reversed."""
    if cuts.reversal.any():
        can_tell = (cuts.positives > 0) & (cuts.negatives > 0)
        judge_direction(cuts.reversal, can_tell, partial(for_labels, names=names))


def warn_of_poor_cuts(
    cuts: Cuts, objective: Objective, names: LabelNames, *, borrows: bool = False
) -> None:
    """Warn of labels without positives, of constant scores, and of a best score that is undefined.

    If the caller `borrows`, such a label will get a threshold from those that have hits.
    """
    faults = []
    hopeless = (cuts.positives == 0) & (cuts.upper == np.inf) & (cuts.value > -np.inf)
    if hopeless.any():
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
    if isinstance(objective, Custom) and objective.warns:
        _warn_of_undefined_best(cuts, objective, names)


def _warn_of_undefined_best(cuts: Cuts, objective: Custom, names: LabelNames) -> None:
    """Warn if a cut won only by the 0 that stands in for a user's NaN."""
    is_undefined = objective.is_undefined(cuts.counts)
    is_undefined &= (cuts.positives > 0) & (cuts.value > -np.inf)
    if is_undefined.any():
        warn(
            f"metric gives NaN at the best cut{for_labels(is_undefined, names)}, which scores 0 "
            "and beats every negative value; make it give a number there, as np.nan_to_num can"
        )


def feasible_cuts(
    goal: Goal, solve: Solver, cuts: Cuts, names: LabelNames, caveat: str = ""
) -> Cuts:
    """Refuse cuts that break their floors or, if the user so chose, warn and select nothing."""
    failed = cuts.value == -np.inf
    if not failed.any():
        return cuts
    asked = " with ".join(_in_words(*floor) for floor in goal.floors.given.items())
    verb = "met" if goal.floors.confidence is None else "certified"
    fault = f"{asked} cannot be {verb}{for_labels(failed, names)}{caveat}"
    if goal.floors.skips_infeasible:
        warn(f"{fault}, so nothing is selected (threshold inf)")
        return cuts._replace(value=np.where(failed, _score_of_nothing(goal, cuts), cuts.value))

    first = int(failed.argmax())
    which = f"for {names[first]!r} " if names and failed.sum() > 1 else ""
    if goal.floors.confidence is None:
        reason = _best_attainable(goal.floors, solve, first)
    elif not cuts.positives[first]:
        reason = "y_true has no positives"
    else:
        reason = _why_uncertified(goal, solve, first)
    remedy = f"; {argument('infeasible', 'skip')} selects nothing for such labels" if names else ""
    raise ValueError(f"{fault}: {which}{reason}{remedy}")


def _in_words(name: str, floor: float | Floats) -> str:
    return argument(name) if np.ndim(floor) else argument(name, floor)


def _score_of_nothing(goal: Goal, cuts: Cuts) -> Floats:
    if goal.baseline is not None:
        return np.full(len(cuts.value), goal.baseline)
    nothing = np.zeros(len(cuts.value))
    return goal.objective(Confusion(nothing, nothing, cuts.positives, cuts.negatives))


def _why_uncertified(goal: Goal, solve: Solver, label: int) -> str:
    """Describe the nearest floor that can be certified, and what else the user can do."""
    strictest = _strictest_certifiable(goal, solve, label)
    nearest = f"with {confidence_name(goal.floors.confidence)}, {strictest}"
    on_these_rows = goal.floors._replace(confidence=None)
    if solve(goal._replace(floors=on_these_rows), label) == -np.inf:
        return (
            f"{nearest}. More rows are unlikely to help: even if you {waiver()}, "
            f"{_best_attainable(on_these_rows, solve, label)}"
        )
    return f"{nearest}. {_rows_needed(goal, solve, label)}; or {waiver()}"


def _strictest_certifiable(goal: Goal, solve: Solver, label: int) -> str:
    """Describe the strictest value of one floor that can be certified beside the others."""
    for name in goal.floors.given:

        def passes(share: float, name: str = name) -> bool:
            eased = goal.floors._replace(**{name: share})  # type: ignore[arg-type]
            return solve(goal._replace(floors=eased), label) > -np.inf

        is_ceiling = name == "max_rate"
        from_strictest = _SHARES if is_ceiling else _SHARES[::-1]
        at = bisect_left(from_strictest, True, key=passes)
        if at < len(from_strictest):
            extreme = "lowest" if is_ceiling else "highest"
            return f"the {extreme} that can is {argument(name, from_strictest[at])}"
    return "no easier value of one floor can be"


def _rows_needed(goal: Goal, solve: Solver, label: int) -> str:
    def is_enough(multiple: float) -> bool:
        return solve(goal._replace(floors=goal.floors._replace(copies=multiple)), label) > -np.inf

    at = bisect_left(_MULTIPLES, True, key=is_enough)
    if at == len(_MULTIPLES):
        return f"Even {_MULTIPLES[-1]:,} times as many labelled rows would not do"
    # Under sampling weights, the doubt about recall comes from the few labels among the low scores.
    low = ", most of all among the low scores" if goal.floors.min_recall is not None else ""
    return f"It would take roughly {_MULTIPLES[at]:,} times as many labelled rows{low}"


def _best_attainable(floors: Floors, solve: Solver, label: int) -> str:
    """Describe the best figure that this label can reach."""
    for nearest in _relaxations(floors):
        best = solve(nearest, label)
        if best >= 0:
            break
    words = f"the highest attainable {nearest.objective.metric}"
    kept = {name: np.ravel(floor)[0] for name, floor in nearest.floors.of(label).given.items()}
    if any(kept.values()):
        given = [argument(name, float(floor)) for name, floor in kept.items() if floor]
        words += f" with {' and '.join(given)}"
    words += f" is {_rounded_down(max(best, 0))}"
    if floors.max_rate is not None and nearest.floors.max_rate is None:
        words += f", by selecting more than {argument('max_rate')} allows"
    return words


def _relaxations(floors: Floors) -> list[Goal]:
    """Return goals that maximise what a floor asked for. Each drops one more floor."""
    most_recall = Goal(Recall(), Floors(max_rate=floors.max_rate))
    if floors.min_precision is None:
        return [most_recall]
    most_precision = Goal(Precision(), floors._replace(min_precision=0.0))
    if floors.min_recall is not None and np.any(floors.min_recall):
        return [most_precision, most_recall]
    return [most_precision, Goal(Precision(), most_precision.floors._replace(max_rate=None))]


def _rounded_down(share: float) -> str:
    """Format six digits that, if they are given back as the floor, can be met."""
    digits = Context(prec=6, rounding=ROUND_FLOOR).create_decimal(share * (1 + TIE / 2))
    return f"{float(digits):g}"
