"""Names for the kinds of array that pass between layers."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Bools: TypeAlias = NDArray[np.bool_]
Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Rows: TypeAlias = Bools | Ints  # A mask, or positions.

# Whatever a user may hold: a list, an array, a frame, a tensor, a sparse or a Dask array.
Data: TypeAlias = Any
Axis: TypeAlias = int | tuple[int, ...] | None
# A measure's name, or a function of the arrays tp, fp, fn and tn.
Metric: TypeAlias = str | Callable[..., Any]
