"""The measures that ``metric`` can name."""

from collections.abc import Callable
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from fbeta._base.forks import postponing_forks
from fbeta._base.messages import argument
from fbeta._base.scalars import check_choice, check_number

if TYPE_CHECKING:
    from fbeta._objectives.objective import Objective

# By path, so that the command's help can list the measures without loading NumPy.
METRICS = {
    "fbeta": "fbeta._objectives.overlap:FBeta",
    "jaccard": "fbeta._objectives.overlap:Jaccard",
    "precision": "fbeta._objectives.proportion:Precision",
    "recall": "fbeta._objectives.proportion:Recall",
    "mcc": "fbeta._objectives.symmetric:MatthewsCorrelation",
    "balanced_accuracy": "fbeta._objectives.symmetric:BalancedAccuracy",
}
CUSTOM_METRIC = "custom"  # What a rule calls a user's own measure, which it does not keep.


def parse_objective(
    beta: object = 1.0, metric: object = "fbeta", zero_division: object = "warn"
) -> "Objective":
    """Check a user's arguments."""
    beta = check_beta(beta)
    if not isinstance(zero_division, str):
        zero_division = check_number(zero_division, "zero_division", 0, 1)
    elif zero_division != "warn":
        raise ValueError(
            f"{argument('zero_division')} must be 'warn' or in [0, 1], not {zero_division!r}"
        )
    if callable(metric):
        objective = _of_function(metric, zero_division)
    else:
        objective = _load(METRICS[check_choice(metric, "metric", METRICS)])(beta, zero_division)
    if beta != 1 and not objective.takes_beta:
        raise ValueError(
            f"{argument('metric', objective.metric)} takes no {argument('beta')}, which is {beta:g}"
        )
    return objective


def metric_name(metric: str, beta: float) -> str:
    """What people call the measure of a rule."""
    return "score" if metric == CUSTOM_METRIC else parse_objective(beta, metric).name


def _of_function(function: Callable[..., Any], zero_division: float | str) -> "Objective":
    with postponing_forks():
        from fbeta._objectives.custom import Costs, Custom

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
