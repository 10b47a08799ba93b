"""From whatever a user holds to NumPy, without importing the library that it came from.

Two things that a NumPy array cannot keep are found here too: the names of a frame's columns, and
the floating-point format that the numbers came in.
"""

import sys
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cache
from itertools import chain, count
from typing import NamedTuple, TypeAlias

import numpy as np

# NumPy would load it during a first call, at a moment when another thread may fork.
import numpy.ma

from fbeta._core.messages import listing, plain
from fbeta._core.numbering import GOLDEN_RATIO, MOST_SORTED_KEYS, Numbering, number_keys
from fbeta._core.threads import postponing_forks
from fbeta._core.types import Array, Data, Floats, Ints

LARGEST_EXACT_INTEGER = 2**53
_NOT_REAL = (str, bytes, complex, np.ndarray)
# So many keys tell whether they are many and scattered.
_SAMPLE = 1 << 15

Names: TypeAlias = tuple[Hashable, ...]


# What kind of data it is.


def has_method(data: object, name: str) -> bool:
    """Tell whether the data's class has this method. pandas makes each column an attribute."""
    return hasattr(type(data), name)


def is_sparse(data: Data) -> bool:
    return has_method(data, "tocsr") and sys.modules["scipy.sparse"].issparse(data)


def is_lazy(data: Data) -> bool:
    """Tell whether this is a Dask collection."""
    return has_method(data, "__dask_graph__")


def is_pandas(data: Data) -> bool:
    """Tell whether this is a series or a frame with an index that is in memory."""
    return has_method(data, "iloc") and not is_lazy(data)


def numeric_vector(data: Data) -> Array | None:
    """Return a plain NumPy vector of numbers, or the one in a pandas series; otherwise None."""
    if type(data) is not np.ndarray:
        if not (is_pandas(data) and data.ndim == 1 and isinstance(data.dtype, np.dtype)):
            return None
        data = data.to_numpy()
    return data if data.ndim == 1 and data.dtype.kind in "biuf" else None


def is_column(data: Data) -> bool:
    """Tell whether this is a dense matrix of one column."""
    if dimensions(data) != 2 or is_sparse(data):
        return False
    width = data.shape[1] if hasattr(data, "shape") else len(data[0])
    return bool(width == 1)


def dimensions(data: Data) -> int:
    """Count the data's axes without converting it."""
    if hasattr(data, "shape"):
        return len(data.shape)
    if isinstance(data, list | tuple | range):
        return 1 + (dimensions(data[0]) if len(data) else 0)
    if has_method(data, "to_pylist"):  # An Arrow array has no shape.
        return 1 + dimensions(data[:1].to_pylist()[0]) if len(data) else 1
    return 0


# Its values.


def as_array(data: Data, name: str) -> Array:
    """Convert data to an array of one or more axes, which shares its memory where possible."""
    array = data if type(data) is np.ndarray else _convert(data, name)
    if array.ndim == 0:
        raise TypeError(f"{name} must be an array or a list, not {type(data).__name__}")
    return array.astype(np.float32) if is_ml_float(array.dtype) else array


def as_numbers(data: Data, name: str) -> Array:
    """Convert data to real numbers. Missing values become NaN, and a numeric dtype is kept."""
    array = as_array(data, name)
    if array.dtype.kind in "fiub":
        return array
    for index, value in np.ndenumerate(array):
        is_number = hasattr(value, "__float__") and not isinstance(value, _NOT_REAL)
        if not (is_number or is_missing(value)):
            raise TypeError(f"{name} must hold numbers, but {describe_entry(name, index, value)}")
        if _is_large_integer(value):
            raise ValueError(
                f"{describe_entry(name, index, value)}, which float64 cannot hold exactly"
            )
    if array.size and array.dtype != object:
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    numbers = [np.nan if is_missing(value) else float(value) for value in array.flat]
    return np.array(numbers, np.float64).reshape(array.shape)


def factorize(values: Array, name: str) -> tuple[Array, Ints]:
    """Return the distinct keys in order of appearance, and each item's index among them."""
    shape, keys, numbering = find_keys(values, name)
    return keys, numbering.codes.reshape(shape)


def find_keys(data: Data, name: str) -> tuple[tuple[int, ...], Array, Numbering]:
    """Return the data's shape, its distinct keys, and their numbering. A missing key is refused."""
    if found := _keys_of_text_column(data, name):
        shape: tuple[int, ...] = (len(data),)
        keys, numbering = found
    else:
        values = as_array(data, name)
        shape = values.shape
        flat = values.reshape(-1)
        numbering = _number_objects(flat) if flat.dtype.kind in "OUT" else number_keys(flat)
        keys = flat[numbering.firsts]

    has_other_objects = keys.dtype == object and not set(map(type, keys)) <= {str, int}
    missing = are_missing(keys) if has_other_objects else keys != keys
    if missing.any():
        first = missing.argmax()
        index = np.unravel_index(numbering.firsts[first], shape)
        raise ValueError(f"{name} has a missing value: {describe_entry(name, index, keys[first])}")
    return shape, keys, numbering


def is_missing(value: object) -> bool:
    """Tell whether this is None, NaN, NaT or pandas' NA."""
    return value is None or type(value).__name__ == "NAType" or bool(np.all(value != value))


are_missing = np.vectorize(is_missing, otypes=[bool])


def describe_entry(name: str, index: Iterable[object], value: object) -> str:
    """Say where a value is, for an error message: ``scores[2, 0] is nan``."""
    return f"{name}[{', '.join(map(str, index))}] is {plain(value)!r}"


def _convert(data: Data, name: str) -> Array:
    if isinstance(data, list | tuple):
        return _from_list(data, name)
    if (vector := numeric_vector(data)) is not None:
        return vector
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
    if type(data).__module__.startswith("pyarrow"):
        data = _with_nulls_decoded(data)
        if not hasattr(data, "shape"):
            return _with_lists_stacked(np.asarray(data), name)
    if has_method(data, "to_numpy") or has_method(data, "column_names"):
        return _from_table(data, name)
    if has_method(data, "explain"):  # Each engine's lazy frame can show its plan.
        raise TypeError(
            f"{name} cannot be a lazy frame; collect it first. To leave the rows in the engine, "
            "name its columns and pass it as data, or give predict an expression"
        )
    return np.asarray(data)


def _with_nulls_decoded(data: Data) -> Data:
    """Decode Arrow's dictionary columns that have nulls, which it would give NumPy as some key."""
    if has_method(data, "column_names"):
        return data.from_arrays(list(map(_with_nulls_decoded, data.columns)), data.column_names)
    is_dictionary = hasattr(getattr(data, "type", None), "index_type")
    return data.cast(data.type.value_type) if is_dictionary and data.null_count else data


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


def _with_lists_stacked(column: Array, name: str) -> Array:
    of_lists = column.ndim == 1 and len(column) and isinstance(column[0], list | np.ndarray)
    return _from_list(column.tolist(), name) if of_lists else column


def _holds_wrapped_arrays(rows: Sequence[Data]) -> bool:
    """Tell whether lists hold tensors or masked arrays, which NumPy mishandles."""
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


def _is_large_integer(value: object) -> bool:
    if isinstance(value, int | np.integer) or (isinstance(value, Decimal) and value.is_finite()):
        return abs(int(value)) > LARGEST_EXACT_INTEGER
    return False


def _keys_of_text_column(data: Data, name: str) -> tuple[Array, Numbering] | None:
    """Let a long column's own library tell its texts or categories apart, and convert only those.

    Return None for other data. An object for each item would take several times as long.
    """
    is_from_frame = has_method(data, "to_numpy") and dimensions(data) == 1
    if not is_from_frame or len(data) <= MOST_SORTED_KEYS:
        return None
    with postponing_forks():
        import narwhals as nw

    column = nw.from_native(data, series_only=True, pass_through=True)
    if not isinstance(column, nw.Series) or column.dtype not in (
        nw.String,
        nw.Categorical,
        nw.Enum,
    ):
        return None
    if is_pandas(data):
        if data.dtype == object or getattr(data.dtype, "storage", None) == "python":
            return None  # These are objects already, and pandas would end each at a null character.
        stand_ins = data.factorize()[0]
    else:
        distinct = column.unique().to_list()
        stand_ins = column.replace_strict(distinct, list(range(len(distinct)))).to_numpy()
    numbering = number_keys(stand_ins)
    return as_array(column[numbering.firsts].to_native(), name), numbering


def _number_objects(flat: Array) -> Numbering:
    """Number the objects by a dictionary, or by their hashes if it would be slow."""
    is_long = len(flat) > MOST_SORTED_KEYS
    if is_long and (flat.dtype.kind == "U" or len(set(flat[:_SAMPLE])) > 0.7 * _SAMPLE):
        numbering = number_keys(_hashes(flat))
        rebuilt = flat[numbering.firsts][numbering.codes]
        with suppress(TypeError):  # pandas' NA is neither equal nor unequal.
            if np.array_equal(rebuilt, flat):  # Otherwise two keys share a hash.
                return numbering

    seen: defaultdict[object, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(seen.__getitem__, flat.tolist()), np.intp, len(flat))
    return Numbering(np.maximum.accumulate(codes).searchsorted(np.arange(len(seen))), codes)


def _hashes(flat: Array) -> Ints:
    if flat.dtype.kind != "U":
        return np.fromiter(map(hash, flat), np.int64, len(flat))
    letters = flat[:, None].view(np.uint32)
    return np.asarray(np.einsum("ij,j", letters, np.full(letters.shape[1], GOLDEN_RATIO).cumprod()))


# The names of its columns.


def column_names(data: Data) -> Names | None:
    """Return a data frame's column names, or None for anything else."""
    if dimensions(data) != 2:
        return None
    # An Arrow table's `columns` are its data.
    columns = (
        data.column_names if has_method(data, "column_names") else getattr(data, "columns", None)
    )
    if columns is None:
        return None
    names = as_names(columns)
    if len(set(names)) < len(names):
        repeated = dict.fromkeys(name for name in names if names.count(name) > 1)
        raise ValueError(f"column names must differ, but {listing(repeated)} is repeated")
    return names


def as_names(labels: Iterable[object]) -> Names:
    """Return labels as the names of columns: integers stay as they are, and all else is text."""
    return tuple(name if type(name) is int else str(name) for name in map(plain, labels))


def are_unnamed(names: Names | None) -> bool:
    """Tell whether there are no names, or only pandas' default 0, 1, 2..."""
    return names is None or names == tuple(range(len(names)))


def match_columns(array: Array, have: Names | None, want: Names | None, name: str) -> Array:
    """Put the columns named `have` in the order `want`, if both are known."""
    if have is None or want is None or have == want:
        return array
    position = {column: index for index, column in enumerate(have)}
    absent = [column for column in want if column not in position]
    extra = set(have) - set(want)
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


def known_columns(shape: tuple[int, ...], have: Names | None, known: Names | None) -> Ints:
    """Return the position of each column of new scores among the `known` ones."""
    positions = np.arange(shape[-1])[None]
    return np.argsort(match_columns(positions, have, known, "scores")[0])


# The format of its numbers.


class FloatFormat(NamedTuple):
    """A binary format, known by the gap above 1 and by its smallest normal number."""

    epsilon: float
    smallest_normal: float

    def nearest(self, values: Floats) -> Floats:
        return self._rounded(np.rint, values)

    def at_least(self, values: Floats) -> Floats:
        """Round each finite value up to this format."""
        return self._rounded(np.ceil, values)

    def above(self, values: Floats) -> Floats:
        """Return the first number of this format that is above each finite value."""
        return self.at_least(np.nextafter(values, np.inf))

    def _rounded(self, to_whole: np.ufunc, values: Floats) -> Floats:
        if self == FLOAT64:
            return values
        _, exponents = np.frexp(np.maximum(np.abs(values), self.smallest_normal))
        gaps = np.ldexp(self.epsilon, exponents - 1)
        return np.asarray(to_whole(values / gaps) * gaps)


FLOAT64 = FloatFormat(sys.float_info.epsilon, sys.float_info.min)


def float_format(data: Data, held_as: np.dtype) -> FloatFormat:
    """Return the format of a user's numbers. Some, such as bfloat16, are `held_as` wider."""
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
    """Return the format in which NumPy compares this dtype with a Python float."""
    if dtype.kind != "f" or dtype.itemsize >= 8:
        return FLOAT64
    limits = np.finfo(dtype)
    return FloatFormat(float(limits.eps), float(limits.smallest_normal))


def is_ml_float(dtype: object) -> bool:
    """Tell whether this is one of the floats that `ml_dtypes` adds to NumPy for JAX."""
    is_added = isinstance(dtype, np.dtype) and dtype.type.__module__ == "ml_dtypes"
    return is_added and "float" in str(dtype)
