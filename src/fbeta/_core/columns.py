"""Vectors that come as a matrix of one column, as Keras and ``frame[["y"]]`` give them."""

from fbeta._core.arrays import as_array, dimensions, has_method, is_lazy, is_sparse
from fbeta._core.lazy import as_lazy
from fbeta._core.types import Data


def is_column(data: Data) -> bool:
    """Whether this is a dense matrix of one column."""
    if dimensions(data) != 2 or is_sparse(data):
        return False
    width = data.shape[1] if hasattr(data, "shape") else len(data[0])
    return bool(width == 1)


def as_vector(data: Data, name: str) -> Data:
    """A matrix of one column as a vector; anything else as it is."""
    if not is_column(data):
        return data
    if has_method(data, "iloc"):  # A series keeps the index, which is checked later.
        return data.iloc[:, 0]
    if has_method(data, "detach"):  # A tensor keeps its dtype.
        return data[:, 0]
    return (as_lazy if is_lazy(data) else as_array)(data, name)[:, 0]


def pair_as_vectors(
    y_true: Data, values: Data, name: str, *, average: str, axis: object, by: Data
) -> tuple[Data, Data]:
    """The truth and the values, without the axis of one column wherever it can mean nothing."""
    if is_column(y_true) and is_column(values):
        if average != "binary" or axis is not None or dimensions(by) == 2:
            return y_true, values  # The user's sets are sets of a matrix.
    elif is_sparse(y_true) or is_sparse(values):
        return y_true, values
    return as_vector(y_true, "y_true"), as_vector(values, name)
