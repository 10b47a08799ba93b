"""Examples that are the rows of a matrix."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fbeta._core.types import Bools, Data, Floats
from fbeta._learn.margin.matrices import linear_scores


@dataclass(frozen=True)
class Rows:
    """Examples that are one row each."""

    instances: Data

    def __len__(self) -> int:
        return int(self.instances.shape[0])

    def __getitem__(self, chosen: Bools) -> Self:
        return type(self)(self.instances[np.flatnonzero(chosen)])

    def shared_out(self, weights: Floats) -> Floats:
        """Each example's weight, divided among its instances."""
        return weights

    def scores(self, w: Floats) -> Floats:
        """The score of each example for each label."""
        return linear_scores(self.instances, w)
