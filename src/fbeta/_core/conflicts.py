"""Resolving conflicts between candidates that claim the same thing, from the best one down.

A pair claims its records, and a span of text its tokens. Each such thing is a *slot*.
"""

from typing import NamedTuple, Self

import numpy as np

from fbeta._core.jit import bare_kernel
from fbeta._core.types import Array, Bools, Ints


class Claims(NamedTuple):
    """What each candidate would take: candidate `i` claims ``slots[offsets[i]:offsets[i + 1]]``."""

    offsets: Ints
    slots: Ints
    slot_count: int

    @classmethod
    def of_rows(cls, slots: Ints) -> Self:
        """Let each candidate claim the slots in its row of a matrix."""
        offsets = np.arange(0, slots.size + 1, slots.shape[1])
        return cls(offsets, slots.astype(np.intp, order="C").ravel(), int(slots.max(initial=0)) + 1)

    @classmethod
    def of_ranges(cls, starts: Ints, stops: Ints) -> Self:
        """Let each candidate claim the slots from its start up to, but not including, its stop."""
        sizes = (stops - starts).astype(np.intp)
        offsets = np.append(0, sizes.cumsum())
        slots = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], sizes)
        return cls(offsets, slots, int(stops.max(initial=0)))


def survivors(priority: Array, claims: Claims) -> Bools:
    """Mark the candidates that find their slots free, when they come in order of priority.

    Of equal priorities, the earlier candidate comes first. Those below a cut change nothing for
    those above it, so the cut can be tuned on the survivors of all the candidates.
    """
    order = np.argsort(-priority, kind="stable")
    survives = np.zeros(len(priority), bool)
    _serve_in_turn(order, claims.offsets, claims.slots, np.zeros(claims.slot_count, bool), survives)
    return survives


@bare_kernel
def _serve_in_turn(order: Ints, offsets: Ints, slots: Ints, taken: Bools, survives: Bools) -> None:
    for candidate in order:
        own = slots[offsets[candidate] : offsets[candidate + 1]]
        is_blocked = False
        for slot in own:
            is_blocked |= taken[slot]
        if not is_blocked:
            survives[candidate] = True
            for slot in own:
                taken[slot] = True
