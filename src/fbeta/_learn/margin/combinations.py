"""Weights as a combination of rows. See "The working set" in docs/math-training.md.

A vector holds the coefficients of such a combination, and then the scores that it gives the rows.
So the planes take no longer to store and compare for there being many features.
"""

from fbeta._core.types import Floats


def halves(vector: Floats) -> tuple[Floats, Floats]:
    """A vector's coefficients and its scores."""
    half = len(vector) // 2
    return vector[:half], vector[half:]


def inner(vectors: Floats, other: Floats) -> Floats:
    """The inner product of the weights: the coefficients of one times the scores of the other."""
    half = len(other) // 2
    return vectors[..., :half] @ other[half:]
