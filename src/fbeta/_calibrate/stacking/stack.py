"""What stacking adds to the columns' curves."""

from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Annotated, Any, Self, TypeAlias

import numpy as np
from msgspec import Meta, Struct

from fbeta._core.documents import Count, require_field
from fbeta._core.types import Floats, Ints

# The weights of the context that change nothing.
OWN_LOG_ODDS_ALONE = (1.0, 0.0, 0.0, 0.0)


# So bounded that no sum of their products overflows.
Coefficient: TypeAlias = Annotated[float, Meta(ge=-1e100, le=1e100)]


class StackEntry(Struct, forbid_unknown_fields=True):
    """What one label draws from its row."""

    centre: Coefficient
    intercept: Coefficient
    context: tuple[Coefficient, Coefficient, Coefficient, Coefficient]
    neighbours: list[Count]
    weights: list[Coefficient]

    def __post_init__(self) -> None:
        are_paired = len(self.neighbours) == len(self.weights)
        require_field(are_paired, "`neighbours` and `weights` differ in length")


@dataclass(frozen=True, eq=False)
class Stack:
    """From the plain calibration of a whole row to each label's log-odds.

    They are ``intercept + context_weights @ context + weights @ proba[neighbours]``, where the
    context is that of `Rows.context`.
    """

    # For each label.
    centres: Floats  # The mean of its plain log-odds.
    intercepts: Floats
    context_weights: Floats  # A row a label.
    # Each label's part of the last two lies between two of the edges.
    edges: Ints
    neighbours: Ints
    weights: Floats

    @classmethod
    def from_entries(cls, labels: list[StackEntry]) -> Self:
        """The stack in a file."""
        return cls(
            centres=np.array([label.centre for label in labels], np.float64),
            intercepts=np.array([label.intercept for label in labels], np.float64),
            context_weights=np.array([label.context for label in labels], np.float64),
            edges=np.cumsum([0, *(len(label.neighbours) for label in labels)]),
            neighbours=np.array([each for label in labels for each in label.neighbours], np.int32),
            weights=np.array([each for label in labels for each in label.weights], np.float64),
        )

    def to_entries(self) -> list[dict[str, Any]]:
        """The fields of a `StackEntry` for each label."""
        return [
            {
                "centre": float(self.centres[label]),
                "intercept": float(self.intercepts[label]),
                "context": self.context_weights[label].tolist(),
                "neighbours": self.neighbours[start:stop].tolist(),
                "weights": self.weights[start:stop].tolist(),
            }
            for label, (start, stop) in enumerate(pairwise(self.edges))
        ]

    @property
    def is_plain(self) -> bool:
        """Whether it leaves the plain calibration as it is."""
        is_own_alone = np.all(self.context_weights == OWN_LOG_ODDS_ALONE)
        return bool(is_own_alone and not self.intercepts.any() and not self.weights.size)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Stack):
            return NotImplemented
        names = [field.name for field in fields(self)]
        return all(np.array_equal(getattr(self, name), getattr(other, name)) for name in names)

    def __hash__(self) -> int:
        return hash(tuple(self.intercepts.tolist()))
