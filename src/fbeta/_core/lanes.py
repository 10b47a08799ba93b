"""Sixteen numbers at a time: explicit vectors for kernels.

Whether the compiler vectorises a plain loop turns on details, and it cannot vectorise one that
also lists some items. These operations always become the widest instructions that the processor
has. The NumPy code here says what each means, to the last bit, and is what the interpreter runs;
`compiler.py` has what compiled kernels get.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from fbeta._core.types import Array

# `LANES` float64 numbers, with arithmetic and comparisons; or as many booleans, with & and |.
Lanes: TypeAlias = Any
Mask: TypeAlias = Any

LANES = 16
# The `bits` of this many items fill a word.
WORD = 64
# How many items ahead to `prefetch`.
AHEAD = 512


class _InterpretedLanes(np.ndarray):
    """An array that behaves as a value, as compiled lanes do: ``a += b`` makes a new one."""

    __iadd__ = np.ndarray.__add__  # type: ignore[assignment]
    __isub__ = np.ndarray.__sub__  # type: ignore[assignment]
    __imul__ = np.ndarray.__mul__  # type: ignore[assignment]
    __itruediv__ = np.ndarray.__truediv__  # type: ignore[assignment]


# Memory. Arrays are contiguous vectors, and nothing beyond their end is touched.


def load(array: Array, at: int, fill: float) -> Lanes:
    """Read floats, unsigned integers or booleans from `at` on, and `fill` beyond the end."""
    part = array[at : at + LANES]
    if len(part) == LANES:
        return part.astype(np.float64).view(_InterpretedLanes)
    lanes = spread(fill)
    lanes[: len(part)] = part
    return lanes


def store(array: Array, at: int, lanes: Lanes | Mask) -> None:
    """Write as many lanes as fit: to float64, their whole parts to integers, or a mask."""
    part = array[at : at + LANES]
    part[:] = lanes[: len(part)]


def prefetch(array: Array, at: int) -> None:
    """Hint that the lanes at `at` will be loaded soon. They may lie beyond the array."""


def prefetch_one(array: Array, at: int) -> None:
    """Hint that the single item at `at` will be loaded soon."""


# Lane by lane. A number stands for lanes that all hold it.


def spread(value: float) -> Lanes:
    """Put the value in every lane."""
    return np.full(LANES, value, np.float64).view(_InterpretedLanes)


def where(mask: Mask, if_set: Lanes, otherwise: Lanes) -> Lanes:
    return np.asarray(np.where(mask, if_set, otherwise), np.float64).view(_InterpretedLanes)


def maximum(first: Lanes, second: Lanes) -> Lanes:
    """Return the greater, or the second if either is NaN."""
    return where(first > second, first, second)


def minimum(first: Lanes, second: Lanes) -> Lanes:
    """Return the lesser, or the second if either is NaN."""
    return where(first < second, first, second)


def floor(lanes: Lanes) -> Lanes:
    return np.floor(lanes)


def power_of_two(exponents: Lanes) -> Lanes:
    """Raise 2 to whole exponents from -1022 to 1023."""
    return np.ldexp(1.0, exponents.astype(np.int32))


# Across the lanes.


def total(lanes: Lanes) -> float:
    return _fold(operator.add, lanes)


def highest(lanes: Lanes) -> float:
    """Return the greatest of lanes that hold no NaN."""
    return _fold(lambda first, second: first if first > second else second, lanes)


def lowest(lanes: Lanes) -> float:
    """Return the least of lanes that hold no NaN."""
    return _fold(lambda first, second: first if first < second else second, lanes)


def _fold(combine: Callable[[float, float], float], lanes: Lanes) -> float:
    """Combine the first half of the lanes with the second, until one is left."""
    values = lanes.tolist()
    while half := len(values) // 2:
        values = list(map(combine, values[:half], values[half:]))
    return np.float64(values[0])  # A Python float would refuse to be divided by 0.


def bits(mask: Mask) -> int:
    """Return a word with a bit for each lane. The first lane has the lowest bit."""
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


def bit_count(word: int) -> int:
    return word.bit_count()


def first_bit(word: int) -> int:
    """Return the position of the lowest set bit. ``word &= word - 1`` clears it."""
    return (word & -word).bit_length() - 1
