"""Majorisation-minimisation, and the concave-convex procedure as one case of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from fbeta._core.messages import check_integer, check_number
from fbeta._core.threads import postponing_forks
from fbeta._core.types import Floats

Function: TypeAlias = Callable[[Floats], float]
VectorFunction: TypeAlias = Callable[[Floats], ArrayLike]

# A rise below this share of the objective's size is rounding error, not a wrong surrogate.
_ROUNDING = 1e-10
# The rounding error of a difference is at most this share of the terms that cancel in it.
_CANCELLATION = 1e-14
# Beyond this multiple of the first point L-BFGS stalls, which would pass for convergence.
_RUNAWAY = 1e10
# A gradient below this share of the tangent's size marks a minimum.
_FLAT = 1e-4


@dataclass(frozen=True, repr=False, eq=False)
class Descent:
    """Where a minimisation ended, and how it got there.

    Attributes
    ----------
    w : ndarray
        The last point, which is also the best.
    objectives : ndarray
        The objective at the start and after each step. It never rises.
    converged : bool
        Whether the last step met `tol`. False means that the iterations ran out.

    Examples
    --------
    >>> from fbeta import optimize
    >>> optimize.majorize_minimize(lambda w: w @ w, lambda w: 0 * w, [3.0, 4.0])
    Descent(objective=0, from 25 in 2 steps, converged=True)
    """

    w: Floats
    objectives: Floats
    converged: bool

    def __repr__(self) -> str:
        steps = len(self.objectives) - 1
        noun = "step" if steps == 1 else "steps"
        return (
            f"Descent(objective={self.objectives[-1]:.6g}, from {self.objectives[0]:.6g} "
            f"in {steps} {noun}, converged={self.converged})"
        )


def majorize_minimize(
    objective: Function,
    minimize_surrogate: VectorFunction,
    w0: ArrayLike,
    *,
    tol: float = 1e-6,
    max_iter: int = 100,
) -> Descent:
    """Minimise a function by repeatedly minimising an upper bound that touches it.

    Parameters
    ----------
    objective : callable
        ``objective(w)`` is the number to minimise.
    minimize_surrogate : callable
        ``minimize_surrogate(w)`` is the next point: one that lowers a function which is nowhere
        below `objective`, and equals it at ``w``.
    w0 : array_like
        The first point, of any shape.
    tol : float, default 1e-6
        Stop once a step lowers the objective by no more than this share of its size.
    max_iter : int, default 100
        The most steps to take.

    Returns
    -------
    Descent
        The last point and the objective at each step.

    Raises
    ------
    ValueError
        If a step raises the objective, which no true surrogate allows.

    Examples
    --------
    The median minimises a sum of distances, and each distance lies under a parabola.

    >>> import numpy as np
    >>> from fbeta import optimize
    >>> x = np.array([1.0, 2.0, 7.0, 8.0, 90.0])
    >>> descent = optimize.majorize_minimize(
    ...     lambda w: np.abs(x - w).sum(),
    ...     lambda w: np.average(x, weights=1 / np.maximum(np.abs(x - w), 1e-12)),
    ...     x.mean(),
    ... )
    >>> round(float(descent.w), 2)
    7.0
    """
    check_callables(objective=objective, minimize_surrogate=minimize_surrogate)
    return _descend(objective, minimize_surrogate, w0, tol, max_iter)


def cccp(
    g1: Function,
    g2: Function,
    grad_g2: VectorFunction,
    w0: ArrayLike,
    *,
    grad_g1: VectorFunction | None = None,
    solve: Callable[[Floats, Floats], ArrayLike] | None = None,
    tol: float = 1e-6,
    max_iter: int = 100,
) -> Descent:
    """Minimise a difference of convex functions, ``g1(w) - g2(w)``, to a local optimum.

    Each step of the concave-convex procedure replaces `g2` by its tangent, and minimises the
    convex function that results.

    Parameters
    ----------
    g1, g2 : callable
        Convex functions of ``w``.
    grad_g2 : callable
        A gradient or subgradient of `g2`.
    w0 : array_like
        The first point, of any shape.
    grad_g1 : callable, optional
        The gradient of `g1`, for the default solver, which otherwise takes finite differences.
    solve : callable, optional
        ``solve(v, w)`` minimises ``g1(x) - v·x``, starting from ``w``. The default is SciPy's
        L-BFGS, which suits a smooth `g1`.
    tol : float, default 1e-6
        Stop once a step lowers the objective by no more than this share of its size.
    max_iter : int, default 100
        The most steps to take.

    Returns
    -------
    Descent
        The last point and the objective at each step.

    Raises
    ------
    ValueError
        If a step raises the objective: `g2` is not convex, or `grad_g2` or `solve` is wrong.
        Also if the default solver runs off to infinity, or is stopped where `g1` is not finite.

    Examples
    --------
    >>> from fbeta import optimize
    >>> descent = optimize.cccp(lambda w: w**4, lambda w: 2 * w**2, lambda w: 4 * w, 0.3)
    >>> round(float(descent.w), 2), round(float(descent.objectives[-1]), 4)
    (1.0, -1.0)
    """
    optional = {"grad_g1": grad_g1, "solve": solve}
    given = {name: function for name, function in optional.items() if function is not None}
    check_callables(g1=g1, g2=g2, grad_g2=grad_g2, **given)
    if len(given) == 2:
        raise ValueError("grad_g1 serves only the default solver: pass grad_g1 or solve, not both")

    reach = _RUNAWAY * np.abs(as_point(w0, "w0")).max(initial=1.0)

    def step(w: Floats) -> ArrayLike:
        tangent = as_point(grad_g2(w.copy()), "grad_g2(w)", w.shape)
        if solve:
            return solve(tangent, w)
        return _minimize_tilted(g1, grad_g1, tangent, w, reach)

    def noise(w: Floats) -> float:
        return _CANCELLATION * abs(_value(g1, w, "of g1"))

    return _descend(lambda w: g1(w) - g2(w), step, w0, tol, max_iter, noise)


def _descend(
    objective: Function,
    minimize_surrogate: VectorFunction,
    w0: ArrayLike,
    tol: float,
    max_iter: int,
    noise: Function = lambda _: 0.0,
) -> Descent:
    """Run `majorize_minimize` on an objective whose value at ``w`` may be off by ``noise(w)``."""
    tol = check_number(tol, "tol", 0)
    max_iter = check_integer(max_iter, "max_iter", 1)
    w = as_point(w0, "w0")
    objectives = [_value(objective, w, "at w0")]
    for step in range(1, max_iter + 1):
        proposal = as_point(minimize_surrogate(w.copy()), f"the point of step {step}", w.shape)
        before = objectives[-1]
        after = _value(objective, proposal, f"after step {step}")
        # The floor lets an objective that tends to zero settle.
        size = max(abs(before), min(objectives[0] - before, 1.0))
        rise = after - before
        if rise > _ROUNDING * max(size, _ROUNDING**0.5) and rise > noise(w):
            raise ValueError(
                f"the objective rose from {before!r} to {after!r} at step {step}: the surrogate "
                "must lie above the objective, touch it at the current point, and be lowered"
            )
        if after <= before:
            w = proposal
        objectives.append(min(before, after))
        if before - after <= tol * size:
            return Descent(w, np.array(objectives), converged=True)
    return Descent(w, np.array(objectives), converged=False)


def _minimize_tilted(
    g1: Function, grad_g1: VectorFunction | None, tangent: Floats, w: Floats, reach: float
) -> Floats:
    """Minimise ``g1(x) - tangent·x`` by L-BFGS from `w`, and refuse a result beyond `reach`."""
    with postponing_forks():
        from scipy.optimize import minimize

    undefined: list[Floats] = []

    def height(x: Floats) -> float:
        with np.errstate(all="ignore"):  # Trial points may lie outside the domain of g1.
            return float(np.asarray(g1(x.reshape(w.shape))).item() - tangent.ravel() @ x)

    start = height(w.ravel())

    def tilted(x: Floats) -> float:
        if np.isfinite(value := height(x)):
            return value
        undefined.append(x.copy())
        return start + abs(start) + 1  # The line search backs off from a plateau, but not from NaN.

    def gradient(x: Floats) -> Floats:
        assert grad_g1 is not None
        if undefined and np.array_equal(x, undefined[-1]):
            return np.zeros_like(x)
        return (as_point(grad_g1(x.reshape(w.shape)), "grad_g1(w)", w.shape) - tangent).ravel()

    result = minimize(
        tilted,
        w.ravel(),
        jac=gradient if grad_g1 else "3-point",
        method="L-BFGS-B",
        options={"ftol": 1e-14, "gtol": 1e-10},
    )
    found: Floats = result.x
    if (farthest := np.abs(found).max(initial=0.0)) > reach:
        raise ValueError(
            f"g1 - g2 seems to have no minimum: w has grown to {farthest:.3g}; "
            "if it has one that far out, rescale w or pass solve"
        )
    if undefined and not (np.abs(result.jac) <= _FLAT * np.abs(tangent).max(initial=1.0)).all():
        raise ValueError(
            f"g1 is not finite at {undefined[0].reshape(w.shape)}, which stopped the default "
            "solver short of a minimum; pass a solve that stays where g1 is defined"
        )
    return found.reshape(w.shape) if height(found) <= start else w


def _value(objective: Function, w: Floats, when: str) -> float:
    value = as_point(objective(w.copy()), f"the objective {when}")
    if value.size != 1:
        raise ValueError(f"the objective must be one number, but has shape {value.shape} {when}")
    return float(value.item())


def check_callables(**functions: object) -> None:
    for name, function in functions.items():
        if not callable(function):
            raise TypeError(f"{name} must be a function, not {function!r}")


def as_point(values: ArrayLike, name: str, shape: tuple[int, ...] | None = None) -> Floats:
    """Copy `values` as finite floats, and check their shape if one is given."""
    point = np.array(values)
    if point.dtype.kind not in "fiub":
        raise TypeError(f"{name} must hold real numbers, not {values!r}")
    if shape is not None and point.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {point.shape}")
    if not np.isfinite(point).all():
        raise ValueError(f"{name} must be finite, but holds {point[~np.isfinite(point)][0]}")
    return point.astype(float, copy=False)
