"""The floating-point format that scores came in, which may be narrower than the one we hold."""

import sys
from functools import cache
from typing import NamedTuple

import numpy as np

from fbeta._core.types import Data, Floats


class FloatFormat(NamedTuple):
    """A binary format, known by the gap above 1 and by its smallest normal number."""

    epsilon: float
    smallest_normal: float

    def nearest(self, values: Floats) -> Floats:
        """Each finite value, rounded to this format."""
        return self._rounded(np.rint, values)

    def at_least(self, values: Floats) -> Floats:
        """Each finite value, rounded up to this format."""
        return self._rounded(np.ceil, values)

    def above(self, values: Floats) -> Floats:
        """The first number of this format that is above each finite value."""
        return self.at_least(np.nextafter(values, np.inf))

    def _rounded(self, to_whole: np.ufunc, values: Floats) -> Floats:
        if self == FLOAT64:
            return values
        _, exponents = np.frexp(np.maximum(np.abs(values), self.smallest_normal))
        gaps = np.ldexp(self.epsilon, exponents - 1)
        return np.asarray(to_whole(values / gaps) * gaps)


FLOAT64 = FloatFormat(sys.float_info.epsilon, sys.float_info.min)


def float_format(data: Data, held_as: np.dtype) -> FloatFormat:
    """The format of a user's numbers. Those that NumPy lacks, such as bfloat16, are held wider."""
    dtype = getattr(data, "dtype", None)
    if type(dtype).__module__ == "torch" and data.is_floating_point():
        limits = sys.modules["torch"].finfo(dtype)
    elif is_ml_float(dtype):
        limits = sys.modules["ml_dtypes"].finfo(dtype)
    else:
        return format_of_dtype(held_as)
    return FloatFormat(float(limits.eps), float(limits.smallest_normal))


@cache
def format_of_dtype(dtype: np.dtype) -> FloatFormat:
    """The format in which NumPy compares an array of this dtype with a Python float."""
    if dtype.kind != "f" or dtype.itemsize >= 8:
        return FLOAT64
    limits = np.finfo(dtype)
    return FloatFormat(float(limits.eps), float(limits.smallest_normal))


def is_ml_float(dtype: object) -> bool:
    """Whether this is one of the floats that `ml_dtypes` adds to NumPy, as JAX uses them."""
    is_added = isinstance(dtype, np.dtype) and dtype.type.__module__ == "ml_dtypes"
    return is_added and "float" in str(dtype)
