"""A case as a NIfTI file, whose first three axes are x, y and z."""

import gzip
import io
import itertools
import logging
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fbeta._core.extras import require
from fbeta._core.types import Array, Floats
from fbeta._io import size_limits as limits
from fbeta._io.feedback import refusing
from fbeta._io.masks.file import CaseFile, in_native_order, squeezed

SPATIAL_AXES = 3
_DAMAGE = (OSError, EOFError, ValueError, OverflowError, zlib.error)
_GRID_TOLERANCE = 0.1  # In voxels, at the corners of the volume. Headers hold single precision.


class Move(NamedTuple):
    """The old axis that a new one is."""

    axis: int
    is_flipped: bool = False


Moves = list[Move]  # A way to turn a volume, with a move for each new axis.
UNMOVED = [Move(axis) for axis in range(SPATIAL_AXES)]


class NiftiFile(CaseFile):
    """Version 1 or 2, perhaps gzipped. `affine` takes a voxel to its place in the scanner."""

    def __init__(self, path: Path) -> None:
        with _opened(path) as image:
            shape = tuple(map(int, image.shape))
            dtype = image.get_data_dtype()
            self.affine: Floats = image.affine
            is_placed = bool(image.header["sform_code"] or image.header["qform_code"])
            slope = abs(image.dataobj.slope)
        super().__init__(path, shape)
        if dtype.kind not in "iuf":
            raise ValueError(f"{path} holds colours or complex numbers, not one number a voxel")
        voxel_bytes = math.prod(shape) * dtype.itemsize
        limits.check_array_bytes(str(path), path.stat().st_size, voxel_bytes)
        self.volume_shape = (*shape, 1, 1)[:SPATIAL_AXES]
        self.mask_suffix = ".nii.gz" if path.suffix.lower() == ".gz" else ".nii"
        # Tools write the identity, perhaps flipped, for an array that came with no geometry.
        self.has_geometry = is_placed and not np.array_equal(np.abs(self.affine), np.eye(4))
        if dtype.kind != "f" and slope < 1:  # Scaled into integers, labels are off by half a step.
            self.rounding += slope / 2

    def read(self) -> Array:
        """As in `CaseFile`, after the header's scaling."""
        opener: Any = gzip.open if self.mask_suffix == ".nii.gz" else open
        with _opened(self.path) as image, opener(self.path, "rb") as stream:
            values = np.asarray(type(image).from_stream(stream).dataobj).copy()
            stream.seek(0, io.SEEK_END)  # Only at its end does gzip compare its checksum.
        return in_native_order(values)

    def encode(self, mask: Array) -> bytes:
        mask = mask.reshape(mask.shape[:SPATIAL_AXES] + squeezed(mask.shape[SPATIAL_AXES:]))
        with _opened(self.path) as template:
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

    def anatomical_moves(self) -> Moves:
        """The moves after which the axes run to the right, the front and the top."""
        return _nearest_moves(self.affine) or UNMOVED

    def moves_onto(self, other: "NiftiFile") -> Moves | None:
        """The moves that put each voxel on the other file's at the same place, if any do."""
        if np.allclose(self.affine, other.affine, rtol=0, equal_nan=True):
            return UNMOVED
        if _nearest_moves(other.affine) is None:
            return None
        to_other = np.linalg.solve(other.affine, self.affine)
        moves = _nearest_moves(to_other)
        if moves is None or self._error_at_corners(moves, to_other) > _GRID_TOLERANCE:
            return None
        return moves

    def _error_at_corners(self, moves: Moves, affine: Floats) -> float:
        """How far the moves leave any corner of the volume from where the affine takes it."""
        last = np.array(self.volume_shape) - 1
        corners = last * list(itertools.product((0, 1), repeat=SPATIAL_AXES))
        axes, are_flipped = map(list, zip(*moves, strict=True))
        swapped = corners[:, axes]
        moved = np.where(are_flipped, last[axes] - swapped, swapped)
        exact = require("nibabel.affines", "images").apply_affine(affine, corners)
        return float(np.abs(exact - moved).max())


def _nearest_moves(affine: Floats) -> Moves | None:
    """The swaps and flips that come nearest to an affine, unless it is singular."""
    if not np.isfinite(affine).all():
        return None
    directions, signs = require("nibabel", "images").io_orientation(affine).T
    if np.isnan(directions).any():
        return None
    return [Move(axis, bool(signs[axis] < 0)) for axis in directions.argsort().tolist()]


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """Damage may come to light at any read within the block."""
    nibabel = require("nibabel", "images")
    faults = (nibabel.filebasedimages.ImageFileError, nibabel.spatialimages.HeaderDataError)
    # It would print each small repair of each header, whenever that is read.
    logging.getLogger("nibabel.global").disabled = True
    with refusing(f"{path} cannot be read as a NIfTI file", *faults, *_DAMAGE):
        image = nibabel.load(path, mmap=False)
        if not isinstance(image, nibabel.Nifti1Image):
            raise ValueError("it holds surfaces, not voxels")
        yield image
