"""The floating-point format that scores came in, which may be narrower than the one we hold."""

import sys
from typing import NamedTuple

import numpy as np

from fbeta._base.types import Data, Floats


class FloatFormat(NamedTuple):
    """A binary format, known by the gap above 1 and by its smallest normal number."""

    epsilon: float
    smallest_normal: float

    def nearest(self, values: Floats) -> Floats:
        """Each finite value, rounded to this format."""
        gaps = self.gaps(values)
        return np.asarray(np.rint(values / gaps) * gaps)

    def at_least(self, values: Floats) -> Floats:
        """Each finite value, rounded up to this format."""
        gaps = self.gaps(values)
        return np.asarray(np.ceil(values / gaps) * gaps)

    def above(self, values: Floats) -> Floats:
        """The first number of this format that is above each finite value."""
        return self.at_least(np.nextafter(values, np.inf))

    def gaps(self, values: Floats) -> Floats:
        """The distance between this format's numbers, around each value."""
        _, exponents = np.frexp(np.maximum(np.abs(values), self.smallest_normal))
        return np.asarray(np.ldexp(self.epsilon, exponents - 1))


FLOAT64 = FloatFormat(sys.float_info.epsilon, sys.float_info.min)
_FLOAT64_DTYPE = np.dtype(np.float64)


def float_format(data: Data, held_as: np.dtype) -> FloatFormat:
    """The format of a user's numbers. Those that NumPy lacks, such as bfloat16, are held wider."""
    dtype = getattr(data, "dtype", None)
    if dtype is _FLOAT64_DTYPE:
        return FLOAT64
    if type(dtype).__module__ == "torch" and data.is_floating_point():
        limits = sys.modules["torch"].finfo(dtype)
    elif is_ml_float(dtype):
        limits = sys.modules["ml_dtypes"].finfo(dtype)
    elif held_as.kind == "f" and held_as.itemsize < 8:
        limits = np.finfo(held_as)
    else:
        return FLOAT64
    return FloatFormat(float(limits.eps), float(limits.smallest_normal))


def is_ml_float(dtype: object) -> bool:
    """Whether this is one of the floats that `ml_dtypes` adds to NumPy, as JAX uses them."""
    is_added = isinstance(dtype, np.dtype) and dtype.type.__module__ == "ml_dtypes"
    return is_added and "float" in str(dtype)
