"""The measures that ``metric`` can name."""

from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from fbeta._base.forks import postponing_forks
from fbeta._base.messages import argument
from fbeta._base.scalars import check_choice, check_number

if TYPE_CHECKING:
    from fbeta._objectives.objective import Objective

# By path, so that the command's help can list the measures without loading NumPy.
METRICS = {
    "fbeta": "fbeta._objectives.overlap:FBeta",
    "jaccard": "fbeta._objectives.overlap:Jaccard",
}


def parse_objective(
    beta: object = 1.0, metric: object = "fbeta", zero_division: object = "warn"
) -> "Objective":
    """Check a user's arguments."""
    beta = check_beta(beta)
    kind = _load(METRICS[check_choice(metric, "metric", METRICS)])
    if beta != 1 and not kind.takes_beta:
        raise ValueError(
            f"{argument('metric', metric)} takes no {argument('beta')}, which is {beta:g}"
        )
    if not isinstance(zero_division, str):
        return kind(beta, check_number(zero_division, "zero_division", 0, 1))
    if zero_division != "warn":
        raise ValueError(
            f"{argument('zero_division')} must be 'warn' or in [0, 1], not {zero_division!r}"
        )
    return kind(beta)


def check_beta(beta: object) -> float:
    """A user's ``beta``."""
    return check_number(beta, "beta", 0.001, 1000)


@cache
def _load(path: str) -> "type[Objective]":
    with postponing_forks():
        kind: type[Objective] = resolve_name(path)
    return kind
