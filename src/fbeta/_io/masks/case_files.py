"""One file of one case, as a NumPy array or a NIfTI volume, and the scale of its scores.

Opening a file reads only its header. Pictures are in `pictures`.
"""

import gzip
import io
import logging
import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from fbeta._core.messages import listing, require
from fbeta._core.types import Array, Floats
from fbeta._data.checks import are_probabilities, check_probabilities
from fbeta._io import size_limits
from fbeta._io.feedback import refusing
from fbeta._io.formats.numpy_files import NUMPY_ERRORS
from fbeta._io.formats.source import Source, reading_archive
from fbeta._io.options import ReadOptions

Shape = tuple[int, ...]

SPATIAL_AXES = 3
_LARGEST_LABEL = np.float64(2**31 - 1)
_NNUNET_KEYS = ("probabilities", "softmax")  # The name of its array in version 2 and in version 1.
_NIFTI_DAMAGE = (OSError, EOFError, ValueError, OverflowError, zlib.error)
_LEAST_PEAK = 10  # Integers that all stay below this are labels, and no scores.
_OTHER_FULL_SCALES = (100, 1000, 1023, 4095, 10_000)  # Integers that peak here are on that scale.


class CaseFile(ABC):
    """An array on disk, which can also serve as the template of a mask."""

    mask_suffix: str  # The suffix of the files that `encode` makes.
    rounding = 0.02  # How far a label that is stored as a float may be from a whole number.
    palette: tuple[bytes, ...] = ()  # The colour of each label, if the labels are indices.
    starts_with_white = False  # Whether it is read as greys, though its index 0 is the white one.
    is_from_nnunet = False  # Whether it holds nnU-Net's probabilities, with the classes first.

    def __init__(self, path: Path, shape: Shape) -> None:
        if 0 in shape:
            raise ValueError(f"{path} has no pixels: its shape is {shape}")
        self.path = path
        self.shape = shape

    @abstractmethod
    def read(self) -> Array:
        """Return the values, in this machine's byte order."""

    @abstractmethod
    def encode(self, mask: Array) -> bytes:
        """Return a file of these labels, in this one's format and with its geometry or palette."""

    def read_labels(self) -> Array:
        """Return the values as integers, and refuse any that is not a whole number."""
        values = self.read()
        if values.dtype == bool:
            return values.astype(np.uint8)
        if values.dtype.kind != "f":
            return values
        whole = np.rint(values)
        with np.errstate(invalid="ignore"):
            is_whole = np.abs(values - whole) <= self.rounding
            is_label = is_whole & (np.abs(whole) <= _LARGEST_LABEL)
        if not is_label.all():
            level = 0.5 if values.max() <= 1 else "LEVEL"
            raise ValueError(
                f"{self.path} holds {values[~is_label][0]:g}, but a mask holds whole numbers; "
                f"fbeta decide makes masks of probabilities, and --binarize {level} cuts soft ones"
            )
        return compact(whole)

    def distinct_labels(self) -> set[int]:
        return set(np.unique(self.read_labels()).tolist())


CaseFiles = Sequence[CaseFile]


class ArrayFile(CaseFile):
    """A .npy file, or the member of an .npz archive that is called `key`."""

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
        """Yield a stream of the array's bytes, and their number."""
        source = Source(str(self.path), self.path)
        with ExitStack() as stack:
            if self.key is None:
                file: IO[bytes] = stack.enter_context(self.path.open("rb"))
                size = source.size
            else:
                archive = stack.enter_context(reading_archive(source))
                members = dict(zip(archive_keys(self.path), archive.infolist(), strict=True))
                if self.key not in members:
                    raise ValueError(f"{self.path} has no {self.key!r}, only {listing(members)}")
                size = members[self.key].file_size
                size_limits.check_array_bytes(source.name, source.size, size)
                file = stack.enter_context(archive.open(members[self.key]))
            with refusing(f"{self.path} cannot be read as an array", *NUMPY_ERRORS):
                yield file, size


def _read_shape(file: IO[bytes], size: int) -> Shape:
    """Return the shape in an array's header, if it is of numbers and `size` bytes can hold it."""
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


def archive_keys(path: Path) -> list[str]:
    with reading_archive(Source(str(path), path)) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist()]


def encode_npy(mask: Array) -> bytes:
    content = io.BytesIO()
    np.save(content, mask, allow_pickle=False)
    return content.getvalue()


class NiftiFile(CaseFile):
    """A NIfTI file of version 1 or 2, perhaps gzipped.

    Its first three axes are x, y and z, and `affine` takes a voxel to its place in the scanner.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._opened() as image:
            shape = tuple(map(int, image.shape))
            dtype = image.get_data_dtype()
            self.affine: Floats = image.affine
            is_placed = bool(image.header["sform_code"] or image.header["qform_code"])
            slope = abs(image.dataobj.slope)
        super().__init__(path, shape)
        if dtype.kind not in "iuf":
            raise ValueError(f"{path} holds colours or complex numbers, not one number a voxel")
        voxel_bytes = math.prod(shape) * dtype.itemsize
        size_limits.check_array_bytes(str(path), path.stat().st_size, voxel_bytes)
        self.volume_shape = (*shape, 1, 1)[:SPATIAL_AXES]
        self.mask_suffix = ".nii.gz" if path.suffix.lower() == ".gz" else ".nii"
        # Tools write the identity, perhaps flipped, for an array that came with no geometry.
        self.has_geometry = is_placed and not np.array_equal(np.abs(self.affine), np.eye(4))
        if dtype.kind != "f" and slope < 1:  # Scaled into integers, labels are off by half a step.
            self.rounding += slope / 2

    def read(self) -> Array:
        """Return the values after the header's scaling."""
        opener: Any = gzip.open if self.mask_suffix == ".nii.gz" else open
        with self._opened() as image, opener(self.path, "rb") as stream:
            values = np.asarray(type(image).from_stream(stream).dataobj).copy()
            stream.seek(0, io.SEEK_END)  # Only at its end does gzip compare its checksum.
        return in_native_order(values)

    def encode(self, mask: Array) -> bytes:
        mask = mask.reshape(mask.shape[:SPATIAL_AXES] + squeezed(mask.shape[SPATIAL_AXES:]))
        with self._opened() as template:
            # Given no affine, nibabel leaves both of the header's transforms as they are.
            image = type(template)(mask, None, template.header, dtype=mask.dtype)
        # These described the template's values, which may have been no labels.
        image.header["cal_min"] = image.header["cal_max"] = 0
        if image.header.get_intent()[0] != "label":
            image.header.set_intent("none")
        content: bytes = image.to_bytes()
        if self.mask_suffix == ".nii":
            return content
        return gzip.compress(content, compresslevel=3, mtime=0)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        """Yield nibabel's image, and refuse damage that any read within the block brings out."""
        nibabel = require("nibabel", "images")
        faults = (nibabel.filebasedimages.ImageFileError, nibabel.spatialimages.HeaderDataError)
        # It would print each small repair of each header, whenever that is read.
        logging.getLogger("nibabel.global").disabled = True
        with refusing(f"{self.path} cannot be read as a NIfTI file", *faults, *_NIFTI_DAMAGE):
            image = nibabel.load(self.path, mmap=False)
            if not isinstance(image, nibabel.Nifti1Image):
                raise ValueError("it holds surfaces, not voxels")
            yield image


class ScoreScale(NamedTuple):
    """How the values in a folder's files become scores."""

    probabilities: bool = False  # Whether the scores must lie in [0, 1].
    divides: bool = False  # Whether integers are divided by their type's maximum.

    @classmethod
    def of(cls, files: CaseFiles, options: ReadOptions) -> "ScoreScale":
        """Divide integers by their type's maximum, unless they are plainly on another scale."""
        if options.divides is not None:
            return cls(divides=options.divides)
        peak = 0
        for file in files:
            values = file.read()
            if values.dtype.kind not in "iu" or values.min() < 0:
                return cls(options.probabilities)
            if options.logits:
                raise ValueError(f"{file.path} holds integers from 0 up, so leave out --logits")
            peak = max(peak, int(values.max()))
            if peak > np.iinfo(values.dtype).max / 2:  # No later file can change the answer.
                break
        # Bytes that were saved in a wider type leave its highest byte empty.
        least = max(_LEAST_PEAK, 256 ** (values.itemsize - 1))
        divides = peak >= least and peak not in _OTHER_FULL_SCALES
        return cls(options.probabilities, divides)

    def read(self, file: CaseFile) -> Array:
        """Return the file's scores, and refuse any that is not finite or not on this scale."""
        if file.palette:
            raise ValueError(f"{file.path} has a palette, so it is a mask; fbeta score takes masks")
        values = file.read()
        if self.divides and values.dtype.kind in "iu":
            values = np.divide(values, np.iinfo(values.dtype).max, dtype=np.float32)
        low = float(values.min())
        high = float(values.max())
        if are_probabilities(low, high):
            return values
        if self.probabilities and low >= 0 and high < np.inf:
            raise ValueError(
                f"{file.path} holds {values.dtype} from {low:g} to {high:g}, which does not show "
                "what stands for a probability of 1; divide by that, and save the result as floats "
                "in .npy or TIFF; or if these are masks, use fbeta score"
            )
        check_probabilities(values, str(file.path), logits=not self.probabilities)
        return values


def compact(labels: Array) -> Array:
    """Return whole numbers in the smallest integer type that holds them."""
    for_lowest = np.min_scalar_type(int(labels.min()))
    for_highest = np.min_scalar_type(int(labels.max()))
    return labels.astype(np.result_type(for_lowest, for_highest), copy=False)


def in_native_order(values: Array) -> Array:
    """Return the values in this machine's byte order, the only one that kernels take."""
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def squeezed(shape: Shape) -> Shape:
    """Return a shape without its axes of length 1, which formats add and drop as they like."""
    return tuple(length for length in shape if length != 1)
