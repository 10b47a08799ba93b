"""From whatever a user holds to NumPy, without importing the library that it came from."""

import sys
from collections.abc import Hashable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from fbeta._core.messages import listing, plain
from fbeta._core.types import Array, Data

Names: TypeAlias = tuple[Hashable, ...]

LARGEST_EXACT_INTEGER = 2**53
_NOT_REAL = (str, bytes, complex, np.ndarray)
_TILE = 1024


def is_sparse(data: Data) -> bool:
    """Whether this is a SciPy sparse matrix or array."""
    return hasattr(data, "tocsr") and sys.modules["scipy.sparse"].issparse(data)


def is_lazy(data: Data) -> bool:
    """Whether this is a Dask collection."""
    return hasattr(data, "__dask_graph__")


def dimensions(data: Data) -> int:
    """How many axes the data has, found without converting it."""
    if hasattr(data, "shape"):
        return len(data.shape)
    if isinstance(data, list | tuple | range):
        return 1 + (dimensions(data[0]) if len(data) else 0)
    return 0


def as_array(data: Data, name: str) -> Array:
    """The data as an array of one or more dimensions, sharing its memory where possible."""
    array = data if type(data) is np.ndarray else _convert(data, name)
    if array.ndim == 0:
        raise TypeError(f"{name} must be an array or a list, not {type(data).__name__}")
    return array


def as_numbers(data: Data, name: str) -> Array:
    """As `as_array`, for real numbers. Missing values become NaN; the dtype is otherwise kept."""
    array = as_array(data, name)
    if array.dtype.kind in "fiub":
        return array
    for index, value in np.ndenumerate(array):
        is_number = hasattr(value, "__float__") and not isinstance(value, _NOT_REAL)
        if not (is_number or is_missing(value)):
            raise TypeError(f"{name} must hold numbers, but {place(name, index, value)}")
        if isinstance(value, int) and abs(value) > LARGEST_EXACT_INTEGER:
            raise ValueError(f"{place(name, index, value)}, which float64 cannot hold exactly")
    if array.size and array.dtype != object:
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    numbers = [np.nan if is_missing(value) else float(value) for value in array.flat]
    return np.array(numbers, np.float64).reshape(array.shape)


def as_floats(array: Array) -> Array:
    """Numbers in the form that kernels take: contiguous, read-only, float32 or float64."""
    narrow = array.dtype.kind == "f" and array.dtype.itemsize <= 4
    return read_only(np.ascontiguousarray(array, np.float32 if narrow else np.float64))


def copy_by_tiles(matrix: Array, dtype: DTypeLike) -> Array:
    """A C-ordered copy. If the matrix is transposed, each tile's first row caches the others."""
    copy = np.empty(matrix.shape, dtype)
    for at in range(0, matrix.shape[1], _TILE):
        copy[:, at : at + _TILE] = matrix[:, at : at + _TILE]
    return copy


def read_only(array: Array) -> Array:
    """A read-only view. Numba would compile a kernel twice if it saw both kinds of array."""
    view = array.view()
    view.setflags(write=False)
    return view


def is_missing(value: object) -> bool:
    """Whether this is None, NaN, NaT or pandas' NA."""
    return value is None or type(value).__name__ == "NAType" or bool(np.all(value != value))


def place(name: str, index: Sequence[int], value: object) -> str:
    """Where a value is, for an error message."""
    return f"{name}[{', '.join(map(str, index))}] is {plain(value)!r}"


def column_names(data: Data) -> Names | None:
    """A data frame's column names; None for anything else."""
    columns = getattr(data, "columns", None)
    if columns is None or dimensions(data) != 2:
        return None
    names = tuple(name if type(name) is int else str(name) for name in map(plain, columns))
    if len(set(names)) < len(names):
        repeated = dict.fromkeys(name for name in names if names.count(name) > 1)
        raise ValueError(f"column names must differ, but {listing(repeated)} is repeated")
    return names


def are_unnamed(names: Names | None) -> bool:
    """Whether there are no names, or only pandas' default 0, 1, 2..."""
    return names is None or names == tuple(range(len(names)))


def match_columns(array: Array, have: Names | None, want: Names | None, name: str) -> Array:
    """The columns named `have`, in the order `want`; unchanged unless both are known."""
    if have is None or want is None or have == want:
        return array
    position = {column: index for index, column in enumerate(have)}
    absent, extra = [column for column in want if column not in position], set(have) - set(want)
    if absent or extra:
        if are_unnamed(have) or are_unnamed(want):
            return array
        faults = [f"lacks {listing(absent)}"] if absent else []
        faults += [f"also has {listing(c for c in have if c in extra)}"] if extra else []
        raise ValueError(
            f"columns are matched by name, but {name} {' and '.join(faults)}; "
            "rename or select its columns, or pass an array to match by position"
        )
    return array[:, [position[column] for column in want]]


def check_same_index(**arguments: Data) -> None:
    """Refuse pandas objects whose rows are labelled differently: position would mispair them."""
    indexes = [
        (name, data.index)
        for name, data in arguments.items()
        if hasattr(data, "iloc") and not is_lazy(data)
    ]
    for name, index in indexes[1:]:
        first, reference = indexes[0]
        if len(index) == len(reference) and not index.equals(reference):
            raise ValueError(
                f"{first} and {name} have different pandas indexes; align them with "
                f"{name}.loc[{first}.index], or pass {name}.to_numpy() to pair rows by position"
            )


def _convert(data: Data, name: str) -> Array:
    if is_sparse(data):
        raise TypeError(f"{name} cannot be sparse here; pass {name}.toarray()")
    if is_lazy(data):
        raise TypeError(f"{name} cannot be a Dask collection here; pass {name}.compute()")
    if isinstance(data, np.ma.MaskedArray) and data.mask.any():
        raise ValueError(f"{name} has masked entries; fill them, or leave those items out")
    if hasattr(data, "detach"):
        return _from_tensor(data, name)
    if hasattr(data, "to_numpy"):
        import narwhals

        table = narwhals.from_native(data, allow_series=True, pass_through=True)
        array = np.asarray(table.to_numpy())
        of_lists = array.ndim == 1 and len(array) and isinstance(array[0], list | np.ndarray)
        return _convert(array.tolist(), name) if of_lists else array
    try:
        array = np.asarray(data)
    except ValueError:
        raise ValueError(
            f"the rows of {name} differ in length; for sets of different sizes, "
            "pass one flat array and by="
        ) from None
    if array.dtype.kind == "U" and isinstance(data, list | tuple):
        objects = np.asarray(data, object)  # NumPy turns the NaN or 1 beside a text into text.
        return array if all(isinstance(value, str) for value in objects.flat) else objects
    return array


def _from_tensor(tensor: Data, name: str) -> Array:
    if tensor.device.type != "cpu":
        raise TypeError(f"{name} is on the device {tensor.device}; pass {name}.cpu()")
    tensor = tensor.detach()
    return np.asarray((tensor.float() if "bfloat16" in str(tensor.dtype) else tensor).numpy())
