"""The float64 table of results. It has a row for each set."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from fbeta._core.types import Data


class Columns(NamedTuple):
    """Views of a table's columns, on the device or on the host."""

    peak: Data
    mass: Data
    squares: Data
    likely: Data
    chance_of_any: Data
    faults: Data  # Above zero if some value is not allowed.
    selected: Data  # How many items; or negative, if the set's band did not fit its room.
    expected: Data
    cut: Data  # The items from this value up are selected.

    @classmethod
    def of(cls, table: Data) -> "Columns":
        """Those of a tensor or an array."""
        return cls(*(table[..., column] for column in range(len(cls._fields))))


PEAK, MASS, SQUARES, LIKELY, CHANCE, FAULTS, SELECTED, EXPECTED, CUT, WIDTH = map(
    tl.constexpr, range(len(Columns._fields) + 1)
)


def blank_table(rows: Tensor) -> Tensor:
    """Not initialised."""
    return rows.new_empty((len(rows), WIDTH.value), dtype=torch.float64)


@triton.jit
def own_set():
    """The number of this program's set. It is int64, as offsets are multiples of it."""
    return tl.program_id(0).to(tl.int64)


@triton.jit
def own_part(size, span):
    """Where this program's part of its set starts and stops, and its number among all parts."""
    start = tl.program_id(1) * span
    return start, tl.minimum(start + span, size), own_set() * tl.num_programs(1) + tl.program_id(1)
