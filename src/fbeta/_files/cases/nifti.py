"""A case as a NIfTI file, whose first three axes are x, y and z."""

import gzip
import logging
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from fbeta._base.extras import require
from fbeta._base.types import Array, Floats
from fbeta._files import limits
from fbeta._files.cases.file import CaseFile, in_native_order

SPATIAL_AXES = 3


class NiftiFile(CaseFile):
    """Version 1 or 2, perhaps gzipped. `affine` takes a voxel to its place in the scanner."""

    def __init__(self, path: Path) -> None:
        with _opened(path) as image:
            shape = tuple(map(int, image.shape))
            dtype = image.get_data_dtype()
            self.affine: Floats = image.affine
        super().__init__(path, shape)
        if dtype.kind not in "iuf":
            raise ValueError(f"{path} holds colours or complex numbers, not one number a voxel")
        limits.check_array_bytes(str(path), path.stat().st_size, math.prod(shape) * dtype.itemsize)

    @property
    def mask_suffix(self) -> str:
        """As in `CaseFile`."""
        return ".nii.gz" if self.path.suffix.lower() == ".gz" else ".nii"

    def read(self) -> Array:
        """As in `CaseFile`, after the header's scaling."""
        with _opened(self.path) as image:
            return in_native_order(np.asarray(image.dataobj))

    def encode(self, mask: Array) -> bytes:
        """As in `CaseFile`."""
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

    def anatomical_axes(self) -> list[tuple[int, bool]]:
        """The axes that run to the right, the front and the top; and whether each runs back."""
        plain = [(axis, False) for axis in range(SPATIAL_AXES)]
        if not np.isfinite(self.affine).all():
            return plain
        directions, signs = require("nibabel", "images").io_orientation(self.affine).T
        if np.isnan(directions).any():  # The affine is singular.
            return plain
        return [(axis, bool(signs[axis] < 0)) for axis in directions.argsort().tolist()]


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """Damage may come to light at any read within the block."""
    nibabel = require("nibabel", "images")
    faults = (nibabel.filebasedimages.ImageFileError, nibabel.spatialimages.HeaderDataError)
    # It would print each small repair of each header, whenever that is read.
    logging.getLogger("nibabel.global").disabled = True
    try:
        image = nibabel.load(path, mmap=False)
        if not isinstance(image, nibabel.Nifti1Image):
            raise ValueError("it holds surfaces, not voxels")
        yield image
    except (*faults, OSError, EOFError, ValueError, OverflowError, zlib.error) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"{path} cannot be read as a NIfTI file: {reason}") from None
