"""A proximal cutting-plane method that minimises ½|w|² plus a convex risk.

Any weighted mean of the planes lies below the risk, so it gives a lower bound on the minimum. Each
iteration finds the mean that defines a proximal step from the best point, cuts a new plane halfway
along that step, and adapts the stride. See "Solver" in docs/math-training.md.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from fbeta._core.jit import vector_kernel
from fbeta._core.types import Floats, Ints

# Gaps below this share of J(0) count as closed: they are at the limit of the dual's precision.
_GAP_FLOOR = 1e-7
# Cutting halfway to the model's minimiser takes fewer planes than cutting at it.
_DAMPING = 0.5
# The stride grows after a step that gains this share of what the model promised.
_GOOD_DECREASE = 0.3
_LONGER = 2.0
_SHORTER = 0.8

_MOST_PLANES = 400
_FEWEST_PLANES = 4
_MOST_BYTES = 400 * 2**20
# Planes that overflow the cache cost more than they save, until the solve proves to be a hard one.
_CACHE_BYTES = 16 * 2**20
_EARLY_PLANES = 24
# Planes outnumber the features in narrow problems, and the face's Hessian is then singular.
_RIDGE = 1e-14


# An inner product takes a vector, or a table of them, and another vector.
Inner: TypeAlias = Callable[[Floats, Floats], Floats]
# A revision maps a plane's coefficients to the change in its slope.
Revision: TypeAlias = Callable[[Floats], Floats]


class Plane(NamedTuple):
    """A cutting plane: the function offset + slope·w, which is nowhere above the risk.

    `coefficients` are the weights of the examples in the slope, for a risk that revises its planes.
    They are averaged with the planes, so those of the mean plane are the dual coefficients.
    """

    slope: Floats
    offset: float
    coefficients: Floats = np.empty(0)

    def objective(self, w: Floats, inner: Inner = np.matmul) -> float:
        """Return ½|w|² plus the plane, which is the objective where the plane touches the risk."""
        return float(inner(w, w) / 2 + inner(self.slope, w) + self.offset)

    def lower_bound(self, inner: Inner = np.matmul) -> float:
        """Return the minimum of `objective`, which is at minus the slope."""
        return float(self.offset - inner(self.slope, self.slope) / 2)


@dataclass(frozen=True)
class Solution:
    """The best point seen, with a lower bound on the optimum."""

    w: Floats
    objective: float
    at_zero: float  # The objective at w = 0.
    lower_bound: float = -np.inf
    n_iter: int = 0

    @property
    def gap(self) -> float:
        return max(self.objective - self.lower_bound, 0.0)

    def allowed_gap(self, tol: float) -> float:
        """Return the gap that meets `tol`. Relative to the objective alone, w = 0 would pass."""
        scale = min(abs(self.objective), self.at_zero - self.lower_bound)
        return max(tol * scale, _GAP_FLOOR * abs(self.at_zero))

    def meets(self, tol: float) -> bool:
        return self.gap <= self.allowed_gap(tol)

    def with_better_point(self, other: "Solution") -> "Solution":
        """Take the point of `other` if it is better, but keep this bound and iteration count."""
        if self.objective <= other.objective:
            return self
        return replace(self, w=other.w, objective=other.objective)


Risk: TypeAlias = Callable[[Floats], Plane]
Watcher: TypeAlias = Callable[[Solution], None]


def is_collapse(objective: float, at_zero: float) -> bool:
    """Tell whether an objective is, to the solver's precision, no better than that of w = 0."""
    return at_zero - objective <= 10 * _GAP_FLOOR * abs(at_zero)


class CuttingPlanes:
    """The solver. Its `best` point begins at `start`, and never gets worse."""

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
        """Evaluate the best point of a relaxation on the full `risk`, and keep it or `fallback`.

        Return how much of the point's objective the relaxation had hidden.
        """
        plane = risk(self.best.w)
        self._bundle.add(plane)
        objective = plane.objective(self.best.w, self._inner)
        relaxed = self.best
        self.best = replace(relaxed, objective=objective).with_better_point(fallback)
        return objective - relaxed.objective

    def switch(self, risk: Risk, revision: Revision) -> None:
        """Restart from the best point on another risk, with the planes revised to suit it."""
        self._bundle.revise(revision)
        self._restart(risk, self.best.at_zero)

    def rescale(self, risk: Risk, factor: float) -> None:
        """Restart from the best point on `risk`, which is `factor` times the last one."""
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


class Bundle:
    """A lower model of the risk, made of a bounded number of cutting planes.

    It keeps each plane's weight in the dual, and its height at a centre. A plane may be replaced
    once it has had no weight in `patience` blends.
    """

    def __init__(
        self, first: Plane, centre: Floats, inner: Inner = np.matmul, patience: int = 20
    ) -> None:
        plane_bytes = first.slope.nbytes + first.coefficients.nbytes
        capacity = int(np.clip(_MOST_BYTES // plane_bytes, _FEWEST_PLANES, _MOST_PLANES))
        self.size = 0
        self._added = 0
        self._newest = 0
        self._inner = inner
        self._patience = patience
        self._centre = centre
        self._slopes = np.empty((capacity, len(centre)))
        self._coefficients = np.zeros((capacity, len(first.coefficients)))
        self._offsets = np.zeros(capacity)
        self._heights = np.zeros(capacity)
        self._weights = np.zeros(capacity)
        self._gram = np.zeros((capacity, capacity))
        self._idle = np.zeros(capacity, dtype=int)  # Blends since each plane last had weight.
        self.add(first)

    def add(self, plane: Plane) -> None:
        """Add a plane, in place of an old one if there is no room."""
        slot = self._free_slot()
        slope = plane.slope
        self._added += 1
        self._newest = slot
        self._live_slopes[slot] = slope
        self._offsets[slot] = plane.offset
        self._coefficients[slot] = plane.coefficients
        self._heights[slot] = plane.offset + self._inner(slope, self._centre)
        self._weights[slot] = 1.0 if self.size == 1 else 0.0  # The weights must sum to 1.
        self._idle[slot] = 0
        products = self._inner(self._live_slopes, slope)
        self._gram[slot, : self.size] = products
        self._gram[: self.size, slot] = products

    def revise(self, revision: Revision) -> None:
        """Tilt every plane so that it lies under a new risk."""
        for slot in range(self.size):
            self._live_slopes[slot] += revision(self._coefficients[slot])
        self._gram[: self.size, : self.size] = self._inner(self._live_slopes, self._live_slopes.T)
        self._recentre(self._centre)

    def rescale(self, factor: float) -> None:
        """Multiply every plane, so that it lies under that multiple of the risk."""
        self._live_slopes[:] *= factor
        self._offsets *= factor
        self._heights *= factor
        self._gram *= factor**2

    @property
    def newest_weight(self) -> float:
        return float(self._weights[self._newest])

    def blend(self, centre: Floats, stride: float, slack: float) -> Plane:
        """Return the weighted mean of the planes that defines a proximal step from `centre`.

        The point (1 - stride)·centre - stride·slope minimises, to within `slack`, ½|w|² plus the
        highest plane plus (1/stride - 1)·½|w - centre|².
        """
        weights = self._weights[: self.size]
        offsets = self._offsets[: self.size]
        if centre is not self._centre:
            self._recentre(centre)
        linear = offsets + (1 / stride - 1) * self._heights[: self.size]
        maximize_on_simplex(self._gram, linear - linear.max(), weights, slack / stride)
        weights /= weights.sum()
        self._idle[: self.size] = np.where(weights > 0, 0, self._idle[: self.size] + 1)
        coefficients = weights @ self._coefficients[: self.size]
        return Plane(weights @ self._live_slopes, float(weights @ offsets), coefficients)

    @property
    def _live_slopes(self) -> Floats:
        return self._slopes[: self.size]

    def _recentre(self, centre: Floats) -> None:
        self._centre = centre
        rises = self._inner(self._live_slopes, centre)
        self._heights[: self.size] = self._offsets[: self.size] + rises

    def _free_slot(self) -> int:
        """Return the slot of an idle plane, or a new slot, or else merge the two lightest."""
        idlest = int(self._idle.argmax())
        worthwhile = max(_CACHE_BYTES // self._centre.nbytes, _EARLY_PLANES, self._added // 5)
        full = self.size >= min(len(self._slopes), worthwhile)
        if self._idle[idlest] >= (1 if full else self._patience):
            return idlest
        if not full:
            self.size += 1
            return self.size - 1
        freed, kept = np.argsort(self._weights[: self.size], kind="stable")[:2]
        self._merge(freed, kept)
        return int(freed)

    def _merge(self, freed: int, kept: int) -> None:
        """Replace two planes by their weighted mean, which leaves the dual value as it is."""
        total = self._weights[freed] + self._weights[kept]
        share = self._weights[freed] / total if total else 0.0
        tables = self._live_slopes, self._coefficients, self._offsets, self._heights
        for table in (*tables, self._gram, self._gram.T):
            table[kept] += share * (table[freed] - table[kept])
        self._weights[kept] = total


@vector_kernel
def maximize_on_simplex(gram: Floats, offsets: Floats, weights: Floats, slack: float) -> None:
    """Move `weights` to within `slack` of the maximum of offsets·a - ½ a·gram·a, in place.

    This is an active-set method, since the planes are nearly parallel and pairwise updates would
    crawl. Only the leading block of `gram` is read. The weights stay feasible throughout, so
    stopping early weakens the lower bound but never falsifies it.
    """
    size = len(weights)
    face = np.empty(size, np.int64)
    slopes = np.empty(size)
    step = np.empty(size)
    factor = np.empty((size, size))
    count = 0  # The planes that have weight, which are listed in `face`.
    factored = 0  # The rows of `factor` that are still valid.
    for plane in range(size):
        if weights[plane] > 0:
            face[count] = plane
            count += 1
    at_face_optimum = True
    for _ in range(4 * size + 20):
        steepest, level = _gradient(gram, offsets, weights, slopes)
        if slopes[steepest] - level <= slack:
            break
        if at_face_optimum and weights[steepest] == 0:
            face[count] = steepest
            count += 1
        _update_cholesky(gram, face[:count], factor, max(factored, 1))
        _newton_step(factor, slopes, face[:count], step)
        # The step stops at the first weight that reaches zero, and that plane leaves the face.
        length = 1.0
        blocking = -1
        for at in range(count):
            if weights[face[at]] + length * step[at] < 0:
                length = -weights[face[at]] / step[at]
                blocking = at
        for at in range(count):
            weights[face[at]] = max(weights[face[at]] + length * step[at], 0.0)
        at_face_optimum = blocking < 0
        factored = count
        if blocking >= 0:
            weights[face[blocking]] = 0.0
            count = count - 1
            factored = blocking
            for at in range(blocking, count):
                face[at] = face[at + 1]


@vector_kernel
def _gradient(gram: Floats, offsets: Floats, weights: Floats, slopes: Floats) -> tuple[int, float]:
    """Fill in the gradient, and return where it is largest and its mean under the weights."""
    steepest = 0
    level = 0.0
    for plane in range(len(weights)):
        pull = 0.0
        for other in range(len(weights)):
            pull += gram[plane, other] * weights[other]
        slopes[plane] = offsets[plane] - pull
        level += weights[plane] * slopes[plane]
        if slopes[plane] > slopes[steepest]:
            steepest = plane
    return steepest, level


@vector_kernel
def _update_cholesky(gram: Floats, face: Ints, factor: Floats, first: int) -> None:
    """Factor the Gram matrix of each plane minus the face's first, from row `first` ≥ 1 on."""
    base = face[0]
    for row in range(first, len(face)):
        plane = face[row]
        factor[row, 0] = 0.0
        for column in range(1, row + 1):
            other = face[column]
            known = 0.0
            for inner in range(column):
                known += factor[row, inner] * factor[column, inner]
            rest = gram[plane, other] - gram[plane, base] - gram[base, other] + gram[base, base]
            if column < row:
                factor[row, column] = (rest - known) / factor[column, column]
            else:
                ridge = _RIDGE * (gram[plane, plane] + gram[base, base]) + 1e-100
                factor[row, row] = np.sqrt(max(rest - known, 0.0) + ridge)


@vector_kernel
def _newton_step(factor: Floats, slopes: Floats, face: Ints, step: Floats) -> None:
    """Fill in the step to the maximum over the face's affine hull."""
    step[0] = 0.0
    for row in range(1, len(face)):
        known = 0.0
        for column in range(row):
            known += factor[row, column] * step[column]
        step[row] = (slopes[face[row]] - slopes[face[0]] - known) / factor[row, row]
    for row in range(len(face) - 1, 0, -1):
        solved = step[row] / factor[row, row]
        step[row] = solved
        for column in range(row):
            step[column] -= factor[row, column] * solved
        step[0] -= solved
