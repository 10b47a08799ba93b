"""What the small models here share: a sample of the items, and a minimiser."""

from collections.abc import Callable

import numpy as np

from fbeta._core.arithmetic import ratio
from fbeta._core.threads import postponing_forks
from fbeta._core.types import Floats, Ints


def stratified_sample(strata: Ints, budget: int) -> tuple[Ints, Floats]:
    """The positions of at most about `budget` items, and how many each stands for.

    The strata share the budget evenly, so a small lesion keeps all its pixels.
    """
    if len(strata) <= budget:
        return np.arange(len(strata)), np.ones(len(strata))
    sizes = np.bincount(strata)
    chances = np.minimum(ratio(budget / np.count_nonzero(sizes), sizes), 1).astype(np.float32)
    draws = np.random.default_rng(0).random(len(strata), np.float32)
    chosen = np.flatnonzero(draws < chances[strata])
    return chosen, 1 / chances[strata[chosen]].astype(np.float64)


def minimise(loss: Callable[[Floats], tuple[float, Floats]], start: Floats) -> Floats:
    """The minimum of a smooth function that gives its value and its gradient."""
    with postponing_forks():  # Applying a rule fits nothing, and should not wait for SciPy.
        from scipy import optimize

    return np.asarray(optimize.minimize(loss, start, jac=True, method="L-BFGS-B").x)
