"""A lower model of the risk, made of a bounded number of cutting planes."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from fbeta._core.types import Floats
from fbeta._learn.margin.simplex import maximize_on_simplex

_MOST_PLANES = 400
_FEWEST_PLANES = 4
_MOST_BYTES = 400 * 2**20
# Planes that overflow the cache cost more than they save, until the solve proves to be a hard one.
_CACHE_BYTES = 16 * 2**20
_EARLY_PLANES = 24

# The inner product of a vector, or of each row of a table, with a vector.
Inner: TypeAlias = Callable[[Floats, Floats], Floats]


class Plane(NamedTuple):
    """The function offset + slope·w, which is nowhere above the risk.

    `coefficients` are those of the examples in the slope, if the risk has a use for them later.
    They average as planes do, so those of the dual's mean plane are the dual coefficients.
    """

    slope: Floats
    offset: float
    coefficients: Floats = np.empty(0)

    def objective(self, w: Floats, inner: Inner = np.matmul) -> float:
        """½|w|² plus the plane: the true objective wherever the plane touches the risk."""
        return float(inner(w, w) / 2 + inner(self.slope, w) + self.offset)

    def lower_bound(self, inner: Inner = np.matmul) -> float:
        """The minimum of `objective`, which is at minus the slope."""
        return float(self.offset - inner(self.slope, self.slope) / 2)


# From a plane's coefficients to the change in its slope.
Revision: TypeAlias = Callable[[Floats], Floats]


class Bundle:
    """Planes, their weights in the dual, and their heights at a centre.

    A plane may be replaced once it has had no weight in `patience` blends.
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
        self._idle = np.zeros(capacity, dtype=int)  # For how many solves each has had no weight.
        self.add(first)

    def add(self, plane: Plane) -> None:
        """Add a plane, at the cost of an old one if there is no room."""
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
        """The weight that the last plane to be added has in the mean."""
        return float(self._weights[self._newest])

    def blend(self, centre: Floats, stride: float, slack: float) -> Plane:
        """The mean of the planes that defines a proximal step from `centre`.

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
        """An idle plane's place, or a new one, or one freed by merging the two lightest."""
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
