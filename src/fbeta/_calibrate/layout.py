"""Where the stored items of a matrix lie. Whatever the storage, they come row by row."""

import numpy as np

from fbeta._core.sets import Grid
from fbeta._core.types import Ints
from fbeta._data.backends.backend import InMemory


def flat_columns(matrix: InMemory, numbers: Ints | None = None) -> Ints:
    """The column of each item. The columns have these `numbers`, or else their positions."""
    if numbers is None:
        numbers = np.arange(matrix.shape[1])
    columns = matrix.for_each_column(numbers.astype(np.int32))
    return np.broadcast_to(columns, matrix.items.shape).flatten()


def row_offsets(matrix: InMemory) -> Ints:
    """Where each row's items begin, and where the last row's end."""
    sizes = matrix.item_sets(Grid(matrix.shape, (1,))).sizes
    return np.append(0, np.cumsum(sizes, dtype=np.intp))
