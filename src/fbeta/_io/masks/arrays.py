"""A case as a NumPy array: a .npy file, or one member of an .npz."""

import io
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from fbeta._core.messages import listing
from fbeta._core.types import Array
from fbeta._io import size_limits as limits
from fbeta._io.feedback import refusing
from fbeta._io.formats.numpy_files import NUMPY_ERRORS
from fbeta._io.formats.source import Source, reading_archive
from fbeta._io.masks.file import CaseFile, Shape, in_native_order

# What nnU-Net calls its one array, in version 2 and in version 1.
_NNUNET_KEYS = ("probabilities", "softmax")


class ArrayFile(CaseFile):
    """`key` names the array within an archive."""

    def __init__(self, path: Path, key: str | None = None) -> None:
        self.path = path
        self.key = key
        self.mask_suffix = path.suffix.lower()
        with self._opened() as (file, size):
            shape = _read_shape(file, size)
        super().__init__(path, shape)
        self.is_from_nnunet = key in _NNUNET_KEYS and len(shape) == 4

    def read(self) -> Array:
        with self._opened() as (file, _):
            return in_native_order(npy.read_array(file, allow_pickle=False))

    def encode(self, mask: Array) -> bytes:
        if self.key is None:
            return encode_npy(mask)
        content = io.BytesIO()
        np.savez_compressed(content, selected=mask)
        return content.getvalue()

    @contextmanager
    def _opened(self) -> Iterator[tuple[IO[bytes], int]]:
        """The array's bytes, and their number."""
        source = Source(str(self.path), self.path)
        with ExitStack() as stack:
            if self.key is None:
                file: IO[bytes] = stack.enter_context(self.path.open("rb"))
                size = source.size
            else:
                archive = stack.enter_context(reading_archive(source))
                members = dict(zip(keys_in(self.path), archive.infolist(), strict=True))
                if self.key not in members:
                    raise ValueError(f"{self.path} has no {self.key!r}, only {listing(members)}")
                size = members[self.key].file_size
                limits.check_array_bytes(source.name, source.size, size)
                file = stack.enter_context(archive.open(members[self.key]))
            with refusing(f"{self.path} cannot be read as an array", *NUMPY_ERRORS):
                yield file, size


def _read_shape(file: IO[bytes], size: int) -> Shape:
    """The shape in the header of an array of numbers, if `size` bytes can hold it."""
    if npy.read_magic(file) == (1, 0):
        shape, _, dtype = npy.read_array_header_1_0(file)
    else:
        shape, _, dtype = npy.read_array_header_2_0(file)
    if dtype.kind not in "biuf":
        raise ValueError(f"it holds {dtype}, not numbers")
    needed = file.tell() + math.prod(shape) * dtype.itemsize
    if needed > size or any(length < 0 for length in shape):
        raise ValueError(f"it is too short for its shape, {shape}")
    return shape


def keys_in(path: Path) -> list[str]:
    """The names of the arrays in an archive."""
    with reading_archive(Source(str(path), path)) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist()]


def encode_npy(mask: Array) -> bytes:
    content = io.BytesIO()
    np.save(content, mask, allow_pickle=False)
    return content.getvalue()
