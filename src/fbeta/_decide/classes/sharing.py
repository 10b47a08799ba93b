"""Sharing a set's items among the classes that are probably there, in a fixed number of passes."""

import numpy as np

from fbeta._core.overlap import Overlap
from fbeta._core.types import Bools, Floats, Ints
from fbeta._decide.classes.class_kernels import assign, share_items

UNWEIGHTED = np.empty(0)


def with_fallback(is_kept: Bools, mass: Floats, counted: Bools) -> tuple[Bools, Bools]:
    """The kept classes, with those that can never be dropped; and just those.

    Every item needs a class: one that does not count, or else the largest. Classes run along the
    last axis.
    """
    fallback = np.broadcast_to(~counted, mass.shape)
    if counted.all():
        fallback = np.arange(len(counted)) == mass.argmax(axis=-1, keepdims=True)
    return is_kept | fallback, fallback


def likeliest_kept(p: Floats, is_kept: Bools) -> Ints:
    """Argmax among the kept classes."""
    return assign(p, np.ones(len(p)), np.where(is_kept, 0.0, np.inf))


def share_among(
    p: Floats,
    is_kept: Bools,
    worth: Floats | Bools,
    mass: Floats,
    objective: Overlap,
    *,
    bars: Floats | float = 0.0,
    weights: Floats = UNWEIGHTED,
) -> Ints:
    """Each item's class, among those kept. One whose score stays below its bar is dropped too."""
    form = objective.hit, objective.b, float(objective.over_union)
    # A hit means that the class has a positive, however unlikely that was.
    positives = np.maximum(mass, 1)
    return share_items(
        p, weights, worth.astype(np.float64), positives, np.where(is_kept, bars, np.inf), form
    )
