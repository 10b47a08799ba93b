"""NumPy's .npy and .npz files. Nothing is ever unpickled."""

import tokenize
from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from fbeta._core.messages import listing
from fbeta._core.types import Array
from fbeta._io import size_limits
from fbeta._io.column_names import LABEL, Role, bare
from fbeta._io.feedback import flag, note, question, refusing
from fbeta._io.formats.source import Probe, Source, reading_archive, unpacked_size
from fbeta._io.formats.table import ArrayTable, FrameTable, Table
from fbeta._io.label_names import name_columns
from fbeta._io.options import Dialect

# NumPy raises any of these for a damaged file.
_HEADER_ERRORS = (ValueError, TypeError, LookupError, SyntaxError, tokenize.TokenError)
NUMPY_ERRORS = (*_HEADER_ERRORS, EOFError, OverflowError, MemoryError)


class Arrays(ArrayTable):
    """The arrays of one file, by name, which go to the library as they are, in any shape.

    `values` is the array called `key`.
    """

    def __init__(self, name: str, arrays: dict[str, Array], key: str) -> None:
        super().__init__(name, arrays[key], labels=())
        self.arrays = arrays
        self.key = key

    def choose(
        self, role: Role, given: Sequence[str], taken: Collection[object], *, alone: bool = True
    ) -> "Arrays":
        """Return this file with the role's array as its values, passing over those `taken`."""
        free = [key for key in self.arrays if key not in taken or key in given]
        key = array_key(self.name, free, role, given, alone=alone)
        return Arrays(self.name, self.arrays, key)

    def as_table(self, role: Role, classes: Sequence[str], beside: Collection[object]) -> Table:
        """Convert a vector or a matrix for matching with a table, keeping vectors `beside` it."""
        array = self.values
        if array.ndim == 1:
            vectors = {role.noun: array}
            for key, other in self.arrays.items():
                if key in beside and other.shape == array.shape:
                    vectors[key] = other
            return _as_columns(self.name, vectors, self.dialect)
        if array.ndim > 2 or array.dtype.kind not in "biuf":
            kind = f"a {array.dtype} array of shape {array.shape}"
            raise ValueError(f"{self.name} is {kind}, which only another array can match")
        labels = name_columns(self.name, array.shape[1], classes)
        return ArrayTable(self.name, array, labels)


def array_key(
    name: str, keys: Collection[str], role: Role, given: Sequence[str], *, alone: bool
) -> str:
    """Return the array that the role's flag names, or else the one with a usual name.

    If the file is `alone` for this role, its only array needs no such name.
    """
    if len(given) > 1:
        raise ValueError(f"{role.flag} names one array of {name}, not {listing(given)}")
    if given:
        (key,) = given
        if key not in keys:
            raise ValueError(f"{role.flag} is {key!r}, but {name} has {listing(keys)}")
        return key
    if alone and len(keys) == 1:
        return next(iter(keys))
    usual = [key for key in keys if bare(key) in role.names | role.array_names]
    if len(usual) == 1:
        note(f"{name}: {role.noun}s from the array {usual[0]!r}")
        return usual[0]
    answers = [flag(role.flag, key) for key in usual or keys]
    if role is LABEL and not alone:
        answers.append("--truth FILE")
    raise question(f"no one array of {name} is named as the {role.noun}s", *answers)


def read_npy(probe: Probe) -> Arrays:
    source = probe.source
    with refusing(f"{source.name} cannot be read as numbers or text", *NUMPY_ERRORS):
        array = _checked(np.load(source.path, mmap_mode="r", allow_pickle=False))
    if not (array.ndim and array.size):
        raise ValueError(f"{source.name} has no rows of data: its shape is {array.shape}")
    if source.temporary:  # Windows cannot delete a file that is mapped.
        array = np.array(array)
    return Arrays(source.name, {"array": array}, "array")


def is_npz(probe: Probe) -> bool:
    return bool(probe.members) and all(member.endswith(".npy") for member in probe.members)


def read_npz(probe: Probe) -> Table:
    """Read an archive. Vectors of one length are a table, and SciPy's sparse format a matrix."""
    source = probe.source
    arrays = _load_members(source)
    if {"format", "shape", "data"} <= arrays.keys():
        return _read_sparse(source, arrays["shape"])
    arrays = {key: array for key, array in arrays.items() if array.ndim and array.size}
    if not arrays:
        raise ValueError(f"{source.name} has no rows of data")
    first, *others = arrays.values()
    if others and first.ndim == 1 and all(other.shape == first.shape for other in others):
        return _as_columns(source.name, arrays, probe.dialect)
    return Arrays(source.name, arrays, next(iter(arrays)))


def _load_members(source: Source) -> dict[str, Array]:
    size_limits.check_array_bytes(source.name, source.size, unpacked_size(source))
    with (
        reading_archive(source),
        refusing(f"{source.name} cannot be read as numbers or text", *NUMPY_ERRORS),
        np.load(source.path, allow_pickle=False) as members,
    ):
        return {key: _checked(np.asarray(array)) for key, array in members.items()}


def _read_sparse(source: Source, shape: Array) -> ArrayTable:
    from scipy import sparse

    fault = f"{source.name} is not a valid sparse matrix"
    if shape.dtype.kind not in "iu" or shape.shape != (2,):
        raise ValueError(f"{fault}: it lacks two dimensions")
    size_limits.check_sparse_length(source.name, source.size, int(shape.max()), "rows or labels")
    with refusing(fault, *NUMPY_ERRORS, AttributeError, NotImplementedError):
        matrix = sparse.load_npz(source.path)
        if matrix.format in ("csr", "csc", "bsr"):  # SciPy trusts the indices unless asked.
            matrix.check_format(full_check=True)
        matrix = sparse.csr_array(matrix)
    return ArrayTable(source.name, matrix, name_columns(source.name, matrix.shape[1]))


def _checked(array: Array) -> Array:
    """Refuse an array that holds neither numbers nor text, and decode bytes."""
    if array.dtype.kind not in "biufUS":
        raise ValueError(f"it holds {array.dtype}")
    return np.char.decode(array, "utf-8") if array.dtype.kind == "S" else array


def _as_columns(name: str, vectors: dict[str, Array], dialect: Dialect) -> FrameTable:
    columns = {}
    for key, vector in vectors.items():
        # Polars takes only the machine's byte order, and has no half precision.
        native = vector.dtype.newbyteorder("=")
        columns[key] = vector.astype(np.float32 if native == np.float16 else native)
    return FrameTable(name, pl.DataFrame(columns), dialect)
