"""The measures that ``metric`` can name."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from numbers import Real
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from fbeta._core.forks import postponing_forks
from fbeta._core.messages import argument
from fbeta._core.scalars import check_choice, check_flag, check_number

if TYPE_CHECKING:
    from fbeta._core.objective import Objective

# By path, so that the command's help can list the measures without loading NumPy.
METRICS = {
    "fbeta": "fbeta._core.overlap:FBeta",
    "jaccard": "fbeta._core.overlap:Jaccard",
    "precision": "fbeta._core.proportion:Precision",
    "recall": "fbeta._core.proportion:Recall",
    "mcc": "fbeta._core.symmetric:MatthewsCorrelation",
    "balanced_accuracy": "fbeta._core.symmetric:BalancedAccuracy",
}
CUSTOM_METRIC = "custom"  # What a rule calls a user's own measure, which it does not keep.


def parse_objective(
    beta: object = 1.0,
    metric: object = "fbeta",
    zero_division: object = "warn",
    ignore_empty: object = False,
) -> "Objective":
    """Check a user's arguments."""
    beta = check_beta(beta)
    zero_division = _check_zero_division(zero_division)
    if callable(metric):
        objective = _of_function(metric, zero_division)
    else:
        objective = _load(METRICS[check_choice(metric, "metric", METRICS)])(beta, zero_division)
    if beta != 1 and not objective.takes_beta:
        raise ValueError(
            f"{argument('metric', objective.metric)} takes no {argument('beta')}, which is {beta:g}"
        )
    if check_flag(ignore_empty, "ignore_empty"):
        return replace(objective, ignore_empty=True)
    return objective


def metric_name(metric: str, beta: float) -> str:
    """What people call the measure of a rule."""
    return "score" if metric == CUSTOM_METRIC else parse_objective(beta, metric).name


def _check_zero_division(given: object) -> float | str:
    if isinstance(given, float | Real) and math.isnan(given):
        return math.nan
    if not isinstance(given, str):
        return check_number(given, "zero_division", 0, 1)
    if given != "warn":
        raise ValueError(
            f"{argument('zero_division')} must be 'warn', in [0, 1] or the number NaN, "
            f"not {given!r}"
        )
    return given


def _of_function(function: Callable[..., Any], zero_division: float | str) -> "Objective":
    with postponing_forks():
        from fbeta._core.custom import Costs, Custom

    if isinstance(function, Costs):
        return function
    return Custom(zero_division=zero_division, function=function)


def check_beta(beta: object) -> float:
    """A user's ``beta``."""
    return check_number(beta, "beta", 0.001, 1000)


@cache
def _load(path: str) -> "type[Objective]":
    with postponing_forks():
        kind: type[Objective] = resolve_name(path)
    return kind
