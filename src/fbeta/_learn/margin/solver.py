"""Proximal cutting planes for ½|w|² plus a convex risk. See "Solver" in docs/math-training.md."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from fbeta._core.types import Floats
from fbeta._learn.margin.bundle import Bundle, Inner, Plane, Revision

# Gaps below this share of J(0) count as closed: they are at the limit of the dual's precision.
_GAP_FLOOR = 1e-7
# Cutting halfway to the model's minimiser takes fewer planes than cutting at it.
_DAMPING = 0.5
# The stride grows after a step that gains this share of what the model promised.
_GOOD_DECREASE = 0.3
_LONGER = 2.0
_SHORTER = 0.8


@dataclass(frozen=True)
class Solution:
    """The best point seen, and how far from the optimum it can be."""

    w: Floats
    objective: float
    at_zero: float
    lower_bound: float = -np.inf
    n_iter: int = 0

    @property
    def gap(self) -> float:
        """The most by which the objective can exceed its minimum."""
        return max(self.objective - self.lower_bound, 0.0)

    def allowed_gap(self, tol: float) -> float:
        """The gap that meets `tol`. Relative to the objective alone, it would let w = 0 pass."""
        scale = min(abs(self.objective), self.at_zero - self.lower_bound)
        return max(tol * scale, _GAP_FLOOR * abs(self.at_zero))

    def meets(self, tol: float) -> bool:
        """Whether the gap is closed."""
        return self.gap <= self.allowed_gap(tol)

    def or_point_of(self, other: "Solution") -> "Solution":
        """The same bound and count, with the point of `other` if that is better."""
        if self.objective <= other.objective:
            return self
        return replace(self, w=other.w, objective=other.objective)


def is_collapse(objective: float, at_zero: float) -> bool:
    """Whether an objective is, to the solver's precision, no better than that of w = 0."""
    return at_zero - objective <= 10 * _GAP_FLOOR * abs(at_zero)


Risk: TypeAlias = Callable[[Floats], Plane]
Watcher: TypeAlias = Callable[[Solution], None]


class Solver:
    """Holds the planes and the best point, which starts at `start` and never gets worse."""

    def __init__(
        self,
        risk: Risk,
        start: Floats,
        at_zero: float,
        watch: Watcher | None = None,
        inner: Inner = np.matmul,
    ) -> None:
        plane = risk(start)
        self.best = Solution(start, plane.objective(start, inner), at_zero)
        self._watch = watch
        self._inner = inner
        self._bundle = Bundle(plane, start, inner)
        # The first step is as long as would bring a linear objective down to zero.
        height = abs(self.best.objective)
        gradient = start + plane.slope
        steepness = float(inner(gradient, gradient))
        self._stride = height / steepness if 0 < height < steepness else 1.0

    def improve(self, risk: Risk, tol: float, max_iter: int) -> Solution:
        """Cut until the gap meets `tol`, or until there have been `max_iter` iterations in all."""
        while self.best.n_iter < max_iter and not self.best.meets(tol):
            self._step(risk, self.best.allowed_gap(tol))
            if self._watch:
                self._watch(self.best)
        return self.best

    def confirm(self, risk: Risk, fallback: Solution) -> float:
        """Judge the best point by `risk`, after a relaxation of it, and keep it or `fallback`.

        Returns how much of the point's objective the relaxation had hidden.
        """
        plane = risk(self.best.w)
        self._bundle.add(plane)
        objective = plane.objective(self.best.w, self._inner)
        relaxed = self.best
        self.best = replace(relaxed, objective=objective).or_point_of(fallback)
        return objective - relaxed.objective

    def switch(self, risk: Risk, revision: Revision) -> None:
        """Start afresh on another risk from the best point, with the planes revised to suit it."""
        self._bundle.revise(revision)
        self._restart(risk, self.best.at_zero)

    def rescale(self, risk: Risk, factor: float) -> None:
        """Start afresh from the best point on `risk`, which is `factor` times the last one."""
        self._bundle.rescale(factor)
        self._restart(risk, factor * self.best.at_zero)

    def _restart(self, risk: Risk, at_zero: float) -> None:
        w = self.best.w
        plane = risk(w)
        self._bundle.add(plane)
        self.best = Solution(w, plane.objective(w, self._inner), at_zero)

    def _step(self, risk: Risk, allowed_gap: float) -> None:
        best = self.best
        model = self._bundle.blend(best.w, self._stride, slack=1e-3 * allowed_gap)
        step = -self._stride * (best.w + model.slope)
        promised = _DAMPING * (best.objective - model.objective(best.w + step, self._inner))
        w = best.w + _DAMPING * step
        plane = risk(w)
        objective = plane.objective(w, self._inner)
        self._bundle.add(plane)

        decrease = best.objective - objective
        if decrease > _GOOD_DECREASE * promised or promised < allowed_gap / 2:
            # Either the model can be trusted further out, or only far planes can raise the bound.
            self._stride = min(self._stride * _LONGER, 1.0)
        elif decrease < 0 and best.objective - plane.objective(best.w, self._inner) > promised:
            # The plane was cut too far away to say much about the best point.
            self._stride *= _SHORTER
        if decrease > 0:
            best = replace(best, w=w, objective=objective)
        lower_bound = max(best.lower_bound, model.lower_bound(self._inner))
        self.best = replace(best, lower_bound=lower_bound, n_iter=best.n_iter + 1)
