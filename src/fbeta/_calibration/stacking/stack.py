"""What stacking adds to the columns' curves."""

from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Any, Self

import numpy as np

from fbeta._base.types import Floats, Ints
from fbeta._saved.calibration_schema import StackEntry


@dataclass(frozen=True, eq=False)
class Stack:
    """From the plain calibration of a whole row to each label's log-odds.

    They are ``slope * (shared @ context) + intercept + weights @ proba[neighbours]``, where the
    context is that of `Rows.context`.
    """

    shared: Floats
    # For each label.
    centres: Floats  # The mean of its plain log-odds.
    slopes: Floats
    intercepts: Floats
    # Each label's part of the last two lies between two of the edges.
    edges: Ints
    neighbours: Ints
    weights: Floats

    @classmethod
    def from_entry(cls, entry: StackEntry) -> Self:
        """The stack in a file."""
        labels = entry.labels
        return cls(
            shared=np.array(entry.shared, np.float64),
            centres=np.array([label.centre for label in labels], np.float64),
            slopes=np.array([label.slope for label in labels], np.float64),
            intercepts=np.array([label.intercept for label in labels], np.float64),
            edges=np.cumsum([0, *(len(label.neighbours) for label in labels)]),
            neighbours=np.array([each for label in labels for each in label.neighbours], np.int32),
            weights=np.array([each for label in labels for each in label.weights], np.float64),
        )

    def to_fields(self) -> dict[str, Any]:
        """The fields of a `StackEntry`."""
        labels = [
            {
                "centre": float(self.centres[label]),
                "slope": float(self.slopes[label]),
                "intercept": float(self.intercepts[label]),
                "neighbours": self.neighbours[start:stop].tolist(),
                "weights": self.weights[start:stop].tolist(),
            }
            for label, (start, stop) in enumerate(pairwise(self.edges))
        ]
        return {"shared": self.shared.tolist(), "labels": labels}

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Stack):
            return NotImplemented
        names = [field.name for field in fields(self)]
        return all(np.array_equal(getattr(self, name), getattr(other, name)) for name in names)

    def __hash__(self) -> int:
        return hash(tuple(self.shared.tolist()))
