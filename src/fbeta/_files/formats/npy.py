"""NumPy's .npy and .npz files. Nothing is ever unpickled."""

import math
import shutil
import tempfile
import tokenize
from typing import IO, Any, Literal

import numpy as np
import polars as pl

from fbeta._base.types import Array
from fbeta._files import limits
from fbeta._files.formats.arrays import Arrays, for_polars
from fbeta._files.formats.format import ZIP_SIGNATURE, Format, Probe, reading_archive
from fbeta._files.formats.source import Source
from fbeta._files.formats.table import FrameTable, MatrixTable, Table
from fbeta._files.numerals import name_columns


def _read_npy(probe: Probe) -> Arrays:
    """One array, mapped into memory rather than read."""
    source = probe.source
    with source.path.open("rb") as file:
        shape, fortran_order, dtype = read_header(source.name, file, source.size)
        order: Literal["C", "F"] = "F" if fortran_order else "C"
        if not source.temporary:
            array = np.memmap(file, dtype, "r", file.tell(), shape, order)
            return Arrays(source.name, {"array": array})
        # Windows cannot delete a mapped file. This copy goes by itself when its map is closed.
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(file, copy)
            copy.flush()
            return Arrays(source.name, {"array": np.memmap(copy, dtype, "r", 0, shape, order)})


def _read_npz(probe: Probe) -> Arrays | Table:
    """Several arrays. Vectors of one length are a table, and SciPy's sparse format a matrix."""
    source = probe.source
    arrays = {}
    with reading_archive(source) as archive:
        members = archive.infolist()
        total = sum(member.file_size for member in members)
        limits.check_array_bytes(source.name, source.size, total)
        for member in members:
            key = member.filename.removesuffix(".npy")
            with archive.open(member) as file:
                read_header(f"{source.name}, array {key!r},", file, member.file_size, part=True)
                file.seek(0)
                arrays[key] = np.lib.format.read_array(file, allow_pickle=False)
    if {"format", "shape", "data"} <= arrays.keys():
        return _read_sparse(source, arrays["shape"])
    arrays = {key: array for key, array in arrays.items() if array.ndim}
    shapes = {array.shape for array in arrays.values()}
    if len(arrays) > 1 and len(shapes) == 1 and len(shapes.pop()) == 1:
        frame = pl.DataFrame({key: for_polars(source.name, array) for key, array in arrays.items()})
        return FrameTable(source.name, frame, probe.dialect)
    return Arrays(source.name, arrays)


def _read_sparse(source: Source, shape: Array) -> MatrixTable:
    from scipy import sparse

    if shape.dtype.kind not in "iu" or shape.shape != (2,):
        raise ValueError(f"{source.name} is not a valid sparse matrix: it lacks two dimensions")
    limits.check_sparse_length(source.name, source.size, int(shape.max()), "rows or labels")
    try:
        matrix = sparse.load_npz(source.path)
        if matrix.format in ("csr", "csc", "bsr"):  # SciPy trusts the indices unless asked.
            matrix.check_format(full_check=True)
        matrix = sparse.csr_array(matrix)
        labels = name_columns(source.name, matrix.shape[1])
    except (ValueError, TypeError, LookupError, AttributeError, NotImplementedError) as error:
        raise ValueError(f"{source.name} is not a valid sparse matrix: {error}") from None
    return MatrixTable(source.name, matrix, labels, open_labels=True)


def read_header(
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
    declared = math.prod(shape) * dtype.itemsize
    present = size - file.tell()
    if declared != present or min(shape, default=0) < 0:
        raise ValueError(
            f"{name} declares the shape {shape}, {declared:,} bytes, but has {present:,}"
        )
    if not part and not (shape and declared):
        raise ValueError(f"{name} has no rows of data: its shape is {shape}")
    if not declared:  # It takes no room in the file, however long its other axes are.
        limits.check_sparse_length(name, size, math.prod(filter(None, shape)), "empty cells")
    return shape, fortran_order, dtype


def _is_npy(probe: Probe) -> bool:
    return probe.starts_with(np.lib.format.MAGIC_PREFIX)


def _is_npz(probe: Probe) -> bool:
    is_archive = probe.starts_with(ZIP_SIGNATURE)
    return is_archive and all(member.endswith(".npy") for member in probe.members)


NPY = Format(_is_npy, _read_npy)
NPZ = Format(_is_npz, _read_npz)
