"""One file of one case. Opening it reads only its header."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fbeta._core.types import Array

Shape = tuple[int, ...]

_LARGEST_LABEL = np.float64(2**31 - 1)


class CaseFile(ABC):
    """An array on disk, and the way to write a mask like it."""

    mask_suffix: str  # The end of the name of what `encode` gives.
    rounding = 0.02  # How far a label that is stored as a float may be from a whole number.
    palette: tuple[bytes, ...] = ()  # The colour of each label, if the labels are indices.
    starts_with_white = False  # Whether it is read as greys, though its index 0 is the white one.
    is_from_nnunet = False  # Whether it holds nnU-Net's probabilities, with the classes first.

    def __init__(self, path: Path, shape: Shape) -> None:
        if 0 in shape:
            raise ValueError(f"{path} has no pixels: its shape is {shape}")
        self.path = path
        self.shape = shape

    @abstractmethod
    def read(self) -> Array:
        """The values."""

    @abstractmethod
    def encode(self, mask: Array) -> bytes:
        """A file of these labels, in this one's format and with its geometry or palette."""

    def read_labels(self) -> Array:
        """The values, which must be whole numbers."""
        values = self.read()
        if values.dtype == bool:
            return values.astype(np.uint8)
        if values.dtype.kind != "f":
            return values
        whole = np.rint(values)
        with np.errstate(invalid="ignore"):
            is_whole = np.abs(values - whole) <= self.rounding
            is_label = is_whole & (np.abs(whole) <= _LARGEST_LABEL)
        if not is_label.all():
            level = 0.5 if values.max() <= 1 else "LEVEL"
            raise ValueError(
                f"{self.path} holds {values[~is_label][0]:g}, but a mask holds whole numbers; "
                f"fbeta decide makes masks of probabilities, and --binarize {level} cuts soft ones"
            )
        return compact(whole)

    def distinct_labels(self) -> set[int]:
        return set(np.unique(self.read_labels()).tolist())


Files = Sequence[CaseFile]


def compact(labels: Array) -> Array:
    """Whole numbers in the smallest type that holds them."""
    for_lowest = np.min_scalar_type(int(labels.min()))
    for_highest = np.min_scalar_type(int(labels.max()))
    return labels.astype(np.result_type(for_lowest, for_highest), copy=False)


def in_native_order(values: Array) -> Array:
    """The values in the byte order of this machine, which is all that kernels take."""
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def squeezed(shape: Shape) -> Shape:
    """A shape without its axes of length 1, which formats add and drop as they like."""
    return tuple(length for length in shape if length != 1)
