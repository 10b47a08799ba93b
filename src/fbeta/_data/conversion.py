"""From whatever a user holds to NumPy, without importing the library that it came from."""

import sys
from collections.abc import Sequence
from decimal import Decimal
from itertools import chain

import numpy as np

# NumPy would load it during a first call, at a moment when another thread may fork.
import numpy.ma

from fbeta._core.forks import postponing_forks
from fbeta._core.messages import plain
from fbeta._core.types import Array, Data
from fbeta._data.precision import is_ml_float

LARGEST_EXACT_INTEGER = 2**53
_NOT_REAL = (str, bytes, complex, np.ndarray)


def has_method(data: object, name: str) -> bool:
    """Whether the data's class has this method. pandas offers every column as an attribute."""
    return hasattr(type(data), name)


def is_sparse(data: Data) -> bool:
    """Whether this is a SciPy sparse matrix or array."""
    return has_method(data, "tocsr") and sys.modules["scipy.sparse"].issparse(data)


def is_lazy(data: Data) -> bool:
    """Whether this is a Dask collection."""
    return hasattr(data, "__dask_graph__")


def is_pandas(data: Data) -> bool:
    """Whether this is a series or a frame with an index that is in memory."""
    return has_method(data, "iloc") and not is_lazy(data)


def is_column(data: Data) -> bool:
    """Whether this is a dense matrix of one column."""
    if dimensions(data) != 2 or is_sparse(data):
        return False
    width = data.shape[1] if hasattr(data, "shape") else len(data[0])
    return bool(width == 1)


def dimensions(data: Data) -> int:
    """How many axes the data has, found without converting it."""
    if hasattr(data, "shape"):
        return len(data.shape)
    if isinstance(data, list | tuple | range):
        return 1 + (dimensions(data[0]) if len(data) else 0)
    if has_method(data, "to_pylist"):  # An Arrow array has no shape.
        return 1 + dimensions(data[:1].to_pylist()[0]) if len(data) else 1
    return 0


def as_array(data: Data, name: str) -> Array:
    """The data as an array of one or more dimensions, sharing its memory where possible."""
    array = data if type(data) is np.ndarray else _convert(data, name)
    if array.ndim == 0:
        raise TypeError(f"{name} must be an array or a list, not {type(data).__name__}")
    return array.astype(np.float32) if is_ml_float(array.dtype) else array


def as_numbers(data: Data, name: str) -> Array:
    """As `as_array`, for real numbers. Missing values become NaN; the dtype is otherwise kept."""
    array = as_array(data, name)
    if array.dtype.kind in "fiub":
        return array
    for index, value in np.ndenumerate(array):
        is_number = hasattr(value, "__float__") and not isinstance(value, _NOT_REAL)
        if not (is_number or is_missing(value)):
            raise TypeError(f"{name} must hold numbers, but {place(name, index, value)}")
        if _is_large_integer(value):
            raise ValueError(f"{place(name, index, value)}, which float64 cannot hold exactly")
    if array.size and array.dtype != object:
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    numbers = [np.nan if is_missing(value) else float(value) for value in array.flat]
    return np.array(numbers, np.float64).reshape(array.shape)


def is_missing(value: object) -> bool:
    """Whether this is None, NaN, NaT or pandas' NA."""
    return value is None or type(value).__name__ == "NAType" or bool(np.all(value != value))


def place(name: str, index: Sequence[int], value: object) -> str:
    """Where a value is, for an error message."""
    return f"{name}[{', '.join(map(str, index))}] is {plain(value)!r}"


def _is_large_integer(value: object) -> bool:
    if isinstance(value, int | np.integer) or (isinstance(value, Decimal) and value.is_finite()):
        return abs(int(value)) > LARGEST_EXACT_INTEGER
    return False


def _convert(data: Data, name: str) -> Array:
    if is_sparse(data):
        raise TypeError(f"{name} cannot be sparse here; pass {name}.toarray()")
    if is_lazy(data):
        raise TypeError(
            f"{name} cannot be a Dask collection here; pass {name}.compute(), or compute the "
            "whole frame if it is a column of one"
        )
    if isinstance(data, np.ma.MaskedArray) and data.mask.any():
        raise ValueError(f"{name} has masked entries; fill them, or leave those items out")
    if has_method(data, "detach"):
        return _from_tensor(data, name)
    if isinstance(data, list | tuple):
        return _from_list(data, name)
    if type(data).__module__.startswith("pyarrow") and not hasattr(data, "shape"):
        return _with_lists_stacked(np.asarray(data), name)
    if has_method(data, "to_numpy") or has_method(data, "column_names"):
        return _from_table(data, name)
    return np.asarray(data)


def _from_list(data: Sequence[Data], name: str) -> Array:
    if _holds_wrapped_arrays(data):
        data = [_convert(row, f"{name}[{index}]") for index, row in enumerate(data)]
    try:
        array = np.asarray(data)
    except ValueError:
        raise ValueError(
            f"the rows of {name} differ in length; for sets of different sizes, "
            "pass axis, or one flat array and by="
        ) from None
    # Given values of several types, NumPy turns numbers into text, and integers into floats.
    if array.dtype.kind == "U":
        objects = np.asarray(data, object)
        return array if all(isinstance(value, str) for value in objects.flat) else objects
    if _may_have_rounded(array):
        objects = np.asarray(data, object)
        return objects if any(map(_is_large_integer, objects.flat)) else array
    return array


def _holds_wrapped_arrays(rows: Sequence[Data]) -> bool:
    """Whether nested lists hold tensors or masked arrays, which NumPy would strip or reject."""
    if rows and has_method(rows[0], "detach"):
        return True
    while rows and dimensions(rows[0]):
        if any(issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, rows))):
            return True
        if dimensions(rows[0]) == 1:
            break
        rows = list(chain.from_iterable(row for row in rows if isinstance(row, list | tuple)))
    return False


def _may_have_rounded(array: Array) -> bool:
    return array.dtype == np.float64 and bool((np.abs(array) >= LARGEST_EXACT_INTEGER).any())


def _from_table(data: Data, name: str) -> Array:
    with postponing_forks():
        import narwhals

    table = narwhals.from_native(data, allow_series=True, pass_through=True)
    array = np.asarray(table.to_numpy())
    if isinstance(table, narwhals.DataFrame):
        mixes_integers_in = any(dtype.is_integer() for dtype in table.schema.dtypes())
        if mixes_integers_in and _may_have_rounded(array):
            return _from_list(table.rows(), name)
    return _with_lists_stacked(array, name)


def _with_lists_stacked(column: Array, name: str) -> Array:
    of_lists = column.ndim == 1 and len(column) and isinstance(column[0], list | np.ndarray)
    return _from_list(column.tolist(), name) if of_lists else column


def _from_tensor(tensor: Data, name: str) -> Array:
    if tensor.is_meta:
        raise TypeError(f"{name} is on the device meta, which holds no values")
    if tensor.layout != sys.modules["torch"].strided:
        raise TypeError(f"{name} is a sparse tensor; pass {name}.to_dense()")
    tensor = tensor.detach().cpu()  # Before any widening, so that fewer bytes travel.
    in_numpy = str(tensor.dtype) in ("torch.float16", "torch.float32", "torch.float64")
    if tensor.is_floating_point() and not in_numpy:
        tensor = tensor.float()
    return np.asarray(tensor.numpy(force=True))
