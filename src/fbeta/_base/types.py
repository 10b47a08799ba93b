"""Names for the kinds of array that pass between layers."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Bools: TypeAlias = NDArray[np.bool_]
Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]

# Whatever a user may hold: a list, an array, a frame, a tensor, a sparse or a Dask array.
Data: TypeAlias = Any
Axis: TypeAlias = int | tuple[int, ...] | None
