"""The arrays that describe the same items."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fbeta._core.types import Data


class Items(NamedTuple):
    """Arrays of one shape. Each is there only if those before it are."""

    values: Data  # Scores, probabilities or predictions.
    truth: Data = None
    weights: Data = None
    steps: Data = None  # Under a shared threshold: how each item's selection moves the mean score.

    @property
    def arrays(self) -> list[Data]:
        """Those that are there."""
        return [array for array in self if array is not None]

    def map(self, function: Callable[[Data], Data]) -> "Items":
        """The function of each array."""
        return Items(*[function(array) for array in self if array is not None])

    def at(self, index: object) -> "Items":
        """The same part of each array."""
        return Items(*[array[index] for array in self if array is not None])


def join_items(parts: Sequence[Items]) -> Items:
    """The parts end to end, along their last axis."""
    fields = zip(*(part.arrays for part in parts), strict=True)
    return Items(*[np.concatenate(arrays, axis=-1) for arrays in fields])
