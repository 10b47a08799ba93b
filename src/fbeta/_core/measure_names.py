"""From the keywords ``metric``, ``beta`` and ``zero_division`` to the measure that they name."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from numbers import Real
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from fbeta._core.messages import argument, check_choice, check_flag, check_number
from fbeta._core.threads import postponing_forks

if TYPE_CHECKING:
    from fbeta._core.measures import Objective

LARGEST_BETA = 1000

# The classes are given by path, so that the command's help can list them without loading NumPy.
METRICS = {
    "fbeta": "fbeta._core.measures:FBeta",
    "jaccard": "fbeta._core.measures:Jaccard",
    "precision": "fbeta._core.measures:Precision",
    "recall": "fbeta._core.measures:Recall",
    "mcc": "fbeta._core.measures:MatthewsCorrelation",
    "balanced_accuracy": "fbeta._core.measures:BalancedAccuracy",
}
CUSTOM_METRIC = "custom"  # What a rule calls a user's own measure, which it does not keep.


def parse_objective(
    beta: object = 1.0,
    metric: object = "fbeta",
    zero_division: object = "warn",
    ignore_empty: object = False,
) -> "Objective":
    """Check a user's arguments, and return the measure that they describe."""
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
    """Return the name that reports show for a rule's measure."""
    return "score" if metric == CUSTOM_METRIC else parse_objective(beta, metric).name


def check_beta(beta: object) -> float:
    return check_number(beta, "beta", 0.001, LARGEST_BETA)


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
        from fbeta._core.measures import Costs, Custom

    if isinstance(function, Costs):
        return function
    return Custom(zero_division=zero_division, function=function)


@cache
def _load(path: str) -> "type[Objective]":
    with postponing_forks():
        kind: type[Objective] = resolve_name(path)
    return kind
