"""The measure and its quadrature, on the device.

Triton rounds a float argument to float32, so these numbers travel in a table.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from fbeta._core.devices import upload
from fbeta._core.overlap import Overlap
from fbeta._core.types import Floats
from fbeta._cuda.launching import power_of_two

# The table starts with these, and goes on with the nodes.
B, HIT, EMPTY, LEAST_PEAK, BELOW_VALID, ABOVE_VALID, _NODES = map(tl.constexpr, range(7))
_BELOW_ONE = 1 - 2.0**-53


class Problem(NamedTuple):
    """What the kernels need to know, besides the values."""

    objective: Overlap
    logits: bool
    valid_range: tuple[float, float]  # Valid values lie strictly between these two.
    quadrature: Callable[[Overlap, int], Floats]  # For sets of a size: t, its weight, and u.
    least_peak: float = 0.0  # Nothing is selected from a set whose peak is no higher.

    def constants(self, rows: Tensor) -> tuple[Tensor, int]:
        """The table for sets of this length, and the number of nodes in it."""
        stream = torch.cuda.current_stream(rows.device) if rows.is_cuda else None
        return _table(self, power_of_two(rows.shape[-1]), rows.device, stream)


@lru_cache(maxsize=64)
def _table(problem: Problem, size: int, device: torch.device, _: object) -> tuple[Tensor, int]:
    """Kept for each stream, since another could read it before it had arrived."""
    objective = problem.objective
    t, weight, u = problem.quadrature(objective, size)
    count = power_of_two(len(t))
    nodes = np.zeros((3, count))  # The spare ones have no weight.
    nodes[:, : len(t)] = t, weight, np.minimum(u, _BELOW_ONE)  # So that no factor 1 - pu is 0.
    head = objective.b, objective.hit, objective.empty, problem.least_peak, *problem.valid_range
    return upload(np.append(head, nodes), device), count


@triton.jit
def load_nodes(constants, NODES: tl.constexpr):
    """The nodes t, their weights, and u = 1 - exp(-bt)."""
    first = constants + _NODES + tl.arange(0, NODES)
    return tl.load(first), tl.load(first + NODES), tl.load(first + 2 * NODES)
