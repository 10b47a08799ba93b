"""NumPy's .npy and .npz files. Nothing is ever unpickled."""

import math
import shutil
import tempfile
import tokenize
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import IO, Any, Literal

import numpy as np
import polars as pl

from fbeta._base.messages import listing
from fbeta._base.types import Array
from fbeta._files import limits
from fbeta._files.feedback import note
from fbeta._files.names import LABEL, Role, bare
from fbeta._files.options import Dialect
from fbeta._files.source import Source
from fbeta._files.table import FrameTable, MatrixTable, Table

_MORE_NAMES = {"score": ("pred", "preds"), "label": ("mask", "masks"), "prediction": ()}


@dataclass(frozen=True)
class Arrays:
    """The arrays of one file, by name."""

    name: str
    arrays: dict[str, Array]

    def named(self, key: str, flag: str) -> Array:
        """The array that a flag names."""
        if key not in self.arrays:
            raise ValueError(f"{flag} is {key!r}, but {self.name} has {listing(self.arrays)}")
        return self.arrays[key]

    def find(self, role: Role, given: Sequence[str], *, alone: bool = True) -> Array:
        """The array that plays a part. With `alone`, a file's only array does."""
        if len(given) > 1:
            raise ValueError(f"{role.flag} names one array of {self.name}, not {listing(given)}")
        if given:
            return self.named(given[0], role.flag)
        if alone and len(self.arrays) == 1:
            return next(iter(self.arrays.values()))
        usual = [key for key in self.arrays if bare(key) in {*role.names, *_MORE_NAMES[role.noun]}]
        if len(usual) != 1:
            truth = ", or give --truth FILE" if role is LABEL and not alone else ""
            raise ValueError(
                f"{self.name} has {listing(self.arrays)}: "
                f"name the {role.noun}s with {role.flag}{truth}"
            )
        note(f"{self.name}: {role.noun}s from the array {usual[0]!r}")
        return self.arrays[usual[0]]

    def as_table(self, role: Role, given: Sequence[str], labels: Sequence[str] = ()) -> Table:
        """A vector or matrix as a table, to be matched with one by position."""
        array = self.find(role, given)
        if array.ndim == 1:
            frame = pl.DataFrame({role.noun: _native(self.name, array)})
            return FrameTable(self.name, frame, Dialect())
        if array.ndim > 2 or array.dtype.kind not in "biuf":
            raise ValueError(
                f"{self.name} is a {array.dtype} array of shape {array.shape}, "
                "which only another array can match"
            )
        return MatrixTable(self.name, array, name_columns(self.name, array.shape[1], labels))


def name_columns(name: str, count: int, classes: Sequence[str]) -> list[str]:
    """Labels for columns that have none: the user's, or 0, 1, 2..."""
    limits.check_limit(name, count, limits.LABELS, "labels")
    if classes and not len(set(classes)) == len(classes) == count:
        raise ValueError(f"{name} has {count} scores a row, so --classes needs {count} names")
    return list(classes or _numerals(count))


@lru_cache(maxsize=1)
def _numerals(count: int) -> tuple[str, ...]:
    """Scores and truth share these, which for millions of labels are most of their memory."""
    return tuple(map(str, range(count)))


def read_npy(source: Source) -> Arrays:
    """One array, mapped into memory rather than read."""
    with source.path.open("rb") as file:
        shape, fortran_order, dtype = _read_header(source.name, file, source.size)
        order: Literal["C", "F"] = "F" if fortran_order else "C"
        if not source.temporary:
            array = np.memmap(file, dtype, "r", file.tell(), shape, order)
            return Arrays(source.name, {"array": array})
        # Windows cannot delete a mapped file. This copy goes by itself when its map is closed.
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(file, copy)
            copy.flush()
            return Arrays(source.name, {"array": np.memmap(copy, dtype, "r", 0, shape, order)})


def read_npz(source: Source, dialect: Dialect) -> Arrays | Table:
    """Several arrays. Vectors of one length are a table, and SciPy's sparse format a matrix."""
    arrays = {}
    with zipfile.ZipFile(source.path) as archive:
        members = archive.infolist()
        total = sum(member.file_size for member in members)
        limits.check_limit(source.name, total, limits.ARRAY_BYTES, "bytes of compressed arrays")
        limits.check_expansion(source.name, source.size, total, limits.ARRAY_EXPANSION)
        for member in members:
            key = member.filename.removesuffix(".npy")
            with archive.open(member) as file:
                _read_header(f"{source.name}, array {key!r},", file, member.file_size, part=True)
                file.seek(0)
                arrays[key] = np.lib.format.read_array(file, allow_pickle=False)
    if {"format", "shape", "data"} <= arrays.keys():
        return _read_sparse(source, arrays["shape"])
    arrays = {key: array for key, array in arrays.items() if array.ndim}
    shapes = {array.shape for array in arrays.values()}
    if len(arrays) > 1 and len(shapes) == 1 and len(shapes.pop()) == 1:
        frame = pl.DataFrame({key: _native(source.name, array) for key, array in arrays.items()})
        return FrameTable(source.name, frame, dialect)
    return Arrays(source.name, arrays)


def _read_sparse(source: Source, shape: Array) -> MatrixTable:
    from scipy import sparse

    if shape.dtype.kind not in "iu" or shape.shape != (2,):
        raise ValueError(f"{source.name} is not a valid sparse matrix: it lacks two dimensions")
    limits.check_sparse_length(source.name, source.size, int(shape.max()), "rows or labels")
    try:
        matrix = sparse.load_npz(source.path)
        if hasattr(matrix, "check_format"):  # SciPy trusts the indices unless asked.
            matrix.check_format(full_check=True)
        matrix = sparse.csr_array(matrix)
        labels = name_columns(source.name, matrix.shape[1], ())
    except (ValueError, TypeError, LookupError, AttributeError, NotImplementedError) as error:
        raise ValueError(f"{source.name} is not a valid sparse matrix: {error}") from None
    return MatrixTable(source.name, matrix, labels)


def _read_header(
    name: str, file: IO[bytes], size: int, *, part: bool = False
) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """An array's shape, Fortran order and type, checked before any memory is set aside for it."""
    npy = np.lib.format
    readers = {(1, 0): npy.read_array_header_1_0, (2, 0): npy.read_array_header_2_0}
    try:
        shape, fortran_order, dtype = readers[npy.read_magic(file)](file)
    except (ValueError, TypeError, LookupError, SyntaxError, tokenize.TokenError) as error:
        raise ValueError(f"{name} has a header that fbeta cannot read: {error}") from None
    if dtype.kind not in "biufUS":
        raise ValueError(f"{name} holds {dtype}, not numbers or text; fbeta never unpickles")
    declared, present = math.prod(shape) * dtype.itemsize, size - file.tell()
    if declared != present or min(shape, default=0) < 0:
        raise ValueError(
            f"{name} declares the shape {shape}, {declared:,} bytes, but has {present:,}"
        )
    if not part and not (shape and declared):
        raise ValueError(f"{name} has no rows of data: its shape is {shape}")
    if not declared:  # It takes no room in the file, however long its other axes are.
        limits.check_sparse_length(name, size, math.prod(filter(None, shape)), "empty cells")
    return shape, fortran_order, dtype


def _native(name: str, vector: Array) -> Array:
    """In a type that Polars takes."""
    if vector.dtype.kind == "S":
        try:
            return np.char.decode(vector, "utf-8")
        except UnicodeError:
            raise ValueError(f"{name} holds bytes that are not UTF-8 text") from None
    if vector.dtype.kind == "U":
        return vector.astype(str)
    return vector.astype(np.float32 if vector.dtype.char == "e" else vector.dtype.newbyteorder("="))
