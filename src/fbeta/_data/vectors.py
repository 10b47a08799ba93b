"""Vectors that come as a matrix of one column, as Keras and ``frame[["y"]]`` give them."""

from fbeta._core.types import Data
from fbeta._data.arguments import Arguments
from fbeta._data.backends.choice import open_array
from fbeta._data.conversion import dimensions, has_method, is_column, is_sparse


def as_vector(data: Data, name: str) -> Data:
    """A matrix of one column as a vector; anything else as it is."""
    if not is_column(data):
        return data
    if has_method(data, "detach"):  # A tensor keeps its dtype, which NumPy may not have.
        return data[:, 0]
    return open_array(data, name, numeric=False).array[:, 0]


def pair_as_vectors(
    y_true: Data, values: Data, name: str, arguments: Arguments
) -> tuple[Data, Data]:
    """The truth and the values, without the axis of one column wherever it can mean nothing."""
    if max(dimensions(y_true), dimensions(values)) != 2 or is_sparse(y_true) or is_sparse(values):
        return y_true, values
    if is_column(y_true) and is_column(values):
        says_sets = arguments.average != "binary" or arguments.axis is not None
        if says_sets or dimensions(arguments.by) == 2:
            return y_true, values
    return as_vector(y_true, "y_true"), as_vector(values, name)
