"""The dual of the cutting-plane model: a small quadratic programme on the simplex.

An active-set method, since the planes are nearly parallel and pairwise updates would crawl.
"""

import numpy as np

from fbeta._core.jit import vector_kernel
from fbeta._core.types import Floats, Ints

# Planes outnumber the features in narrow problems, and the face's Hessian is then singular.
_RIDGE = 1e-14


@vector_kernel
def maximize_on_simplex(gram: Floats, offsets: Floats, weights: Floats, slack: float) -> None:
    """Move `weights` to within `slack` of the maximum of offsets·a - ½ a·gram·a, in place.

    Only the leading block of `gram` is read. The weights stay feasible throughout, so stopping
    early weakens the lower bound but never falsifies it.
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
        steepest, level = _slopes(gram, offsets, weights, slopes)
        if slopes[steepest] - level <= slack:
            break
        if at_face_optimum and weights[steepest] == 0:
            face[count] = steepest
            count += 1
        _factor(gram, face[:count], factor, max(factored, 1))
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
def _slopes(gram: Floats, offsets: Floats, weights: Floats, slopes: Floats) -> tuple[int, float]:
    """Fill in the gradient; return where it is largest, and its mean under the weights."""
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
def _factor(gram: Floats, face: Ints, factor: Floats, first: int) -> None:
    """Cholesky rows, from `first` ≥ 1, of the Gram matrix of each plane minus the face's first."""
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
    """The step to the maximum over the face's affine hull."""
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
