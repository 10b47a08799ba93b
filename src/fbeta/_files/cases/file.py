"""One file of one case. Opening it reads only its header."""

from abc import ABC, abstractmethod
from pathlib import Path

import numpy as np

from fbeta._base.types import Array
from fbeta._input.checks import are_probabilities, check_probabilities

Shape = tuple[int, ...]

# A NIfTI file may store whole numbers as scaled bytes, in which 1 comes back as 1.004.
_ROUNDING = 0.02
_LARGEST_LABEL = 2**31 - 1


class CaseFile(ABC):
    """An array on disk, and the way to write a mask like it."""

    def __init__(self, path: Path, shape: Shape) -> None:
        if 0 in shape:
            raise ValueError(f"{path} has no pixels: its shape is {shape}")
        self.path = path
        self.shape = shape

    @property
    @abstractmethod
    def mask_suffix(self) -> str:
        """The end of the name of what `encode` gives."""

    @abstractmethod
    def read(self) -> Array:
        """The values."""

    @abstractmethod
    def encode(self, mask: Array) -> bytes:
        """A file of these labels, in this one's format and with its geometry or palette."""

    def read_scores(self, *, probabilities: bool) -> Array:
        """The values, which must be finite, and perhaps probabilities."""
        values = self.read()
        if not are_probabilities(float(values.min()), float(values.max())):
            check_probabilities(values, str(self.path), logits=not probabilities)
        return values

    def read_labels(self) -> Array:
        """The values, which must be whole numbers."""
        values = self.read()
        if values.dtype == bool:
            return values.astype(np.uint8)
        if values.dtype.kind != "f":
            return values
        whole = np.rint(values)
        with np.errstate(invalid="ignore"):
            is_label = (np.abs(values - whole) <= _ROUNDING) & (
                np.abs(whole) <= np.float64(_LARGEST_LABEL)
            )
        if not is_label.all():
            raise ValueError(
                f"{self.path} holds {values[~is_label][0]:g}, but a mask holds whole numbers; "
                "fbeta decide and fbeta apply make masks from probabilities"
            )
        return compact(whole)


def compact(labels: Array) -> Array:
    """Whole numbers in the smallest type that holds them."""
    ends = (np.min_scalar_type(int(end)) for end in (labels.min(), labels.max()))
    return labels.astype(np.result_type(*ends), copy=False)


def in_native_order(values: Array) -> Array:
    """The values in the byte order of this machine, which is all that kernels take."""
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def squeezed(shape: Shape) -> Shape:
    """A shape without its axes of length 1, which formats add and drop as they like."""
    return tuple(length for length in shape if length != 1)
