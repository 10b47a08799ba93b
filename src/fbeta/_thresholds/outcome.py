"""From best cuts to what the user gets: a rule, a warning, or the reason that there is none."""

from collections.abc import Callable
from dataclasses import replace
from decimal import ROUND_FLOOR, Context

import numpy as np

from fbeta._core.arrays import Names
from fbeta._core.direction import reversed_labels, warn_of_reversal
from fbeta._core.labels import Labels
from fbeta._core.measure import TIE, ratio
from fbeta._core.messages import argument, listing, warn
from fbeta._core.precision import FloatFormat
from fbeta._core.types import Array, Bools, Floats
from fbeta._thresholds.decimals import readable_thresholds
from fbeta._thresholds.goal import Goal
from fbeta._thresholds.rule import Rule


def rule_from_cuts(
    cuts: Array,
    goal: Goal,
    labels: Labels,
    names: Names | None,
    precision: FloatFormat,
    per_label: bool,
) -> Rule:
    """The rule that makes these cuts in scores of this `precision`. It warns if trivial."""
    faults = []
    if (hopeless := (cuts["positives"] == 0) & (cuts["upper"] == np.inf)).any():
        where = _for_labels(hopeless, names, per_label)
        faults.append(f"y_true has no positives{where}, so nothing is selected (threshold inf)")
    if cuts["constant"].any():
        where = _for_labels(cuts["constant"], names, per_label)
        faults.append(f"the scores are all equal{where}, so everything is selected")
    if faults:
        warn("; ".join(faults))
    if (turned := reversed_labels(cuts["reversal"])).any():
        warn_of_reversal(_for_labels(turned, names, per_label))

    def shaped(values: Floats) -> float | Floats:
        return values if per_label else float(values[0])

    return Rule(
        threshold=shaped(readable_thresholds(cuts["lower"], cuts["upper"], precision)),
        tuning_score=goal.measure.mean(cuts["value"]),
        precision=shaped(ratio(cuts["tp"], cuts["tp"] + cuts["fp"])),
        recall=shaped(ratio(cuts["tp"], cuts["positives"])),
        beta=goal.measure.beta,
        metric=goal.measure.metric,
        labels=tuple(labels),
        columns=names,
    )


def check_feasible(
    cuts: Array, goal: Goal, solve: Callable[[Goal], Array], names: Names | None, per_label: bool
) -> None:
    """Refuse constraints that no threshold meets, saying how near one can come."""
    failed = cuts["value"] == -np.inf
    if not failed.any():
        return
    first = int(failed.argmax())
    asked = " with ".join(argument(name, value) for name, value in goal.constraints.items())
    # Each of these drops one more constraint, until something is attainable.
    relaxed = [replace(goal, maximise="recall", min_precision=None, min_recall=None)]
    if goal.min_precision is not None:
        relaxed.insert(0, replace(goal, maximise="precision", min_precision=0.0))
        if not goal.min_recall:
            relaxed[1] = replace(relaxed[0], max_rate=None)
    nearest, best = next(
        (g, v) for g in relaxed if (v := solve(g)["value"][first]) >= 0 or g is relaxed[-1]
    )
    under = [argument(name, value) for name, value in nearest.constraints.items() if value]
    which = f"for {(names or range(len(cuts)))[first]!r} " if failed.sum() > 1 else ""
    raise ValueError(
        f"{asked} cannot be met{_for_labels(failed, names, per_label)}: {which}the highest "
        f"attainable {nearest.maximise}{' with ' * bool(under)}{' and '.join(under)} is "
        f"{_rounded_down(max(best, 0))}"
        + (
            f", by selecting more than {argument('max_rate')} allows"
            if nearest.max_rate != goal.max_rate
            else ""
        )
    )


def _rounded_down(share: float) -> str:
    """Six digits that, given back as the constraint, can be met."""
    return f"{float(Context(prec=6, rounding=ROUND_FLOOR).create_decimal(share * (1 + TIE / 2))):g}"


def _for_labels(which: Bools, names: Names | None, per_label: bool) -> str:
    if not per_label:
        return ""
    shown = listing(index if names is None else names[index] for index in np.flatnonzero(which))
    return f" for {which.sum()} of {len(which)} labels ({shown})"
