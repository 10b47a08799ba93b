"""How the voxels of a mask's file lie on those of its case."""

from typing import NamedTuple

import numpy as np

from fbeta._base.types import Array
from fbeta._files.cases.axes import CaseAxes
from fbeta._files.cases.file import CaseFile, Shape, squeezed
from fbeta._files.cases.nifti import SPATIAL_AXES, NiftiFile

# The ways in which an array may hold a NIfTI file's voxels: as nibabel reads them, or turned to
# face right, anterior and superior; and each backwards, as SimpleITK and nnU-Net have them.
ORDERS = ("xyz", "ras", "zyx", "sar")
REVERSED_ORDERS = ("zyx", "sar")
_ANATOMICAL_ORDERS = ("ras", "sar")


class Turn(NamedTuple):
    """A transposition, and then flips, of an array that has no axis of length 1."""

    axes: tuple[int, ...]
    flipped: tuple[int, ...] = ()

    def apply(self, values: Array) -> Array:
        """A view of the values, turned."""
        return np.flip(values.transpose(self.axes), self.flipped)

    def inverse(self) -> "Turn":
        """The turn that undoes this one."""
        axes = tuple(np.argsort(self.axes).tolist())
        return Turn(axes, tuple(sorted(self.axes[axis] for axis in self.flipped)))


class Placement(NamedTuple):
    """A `turn` takes values in the shape of the `file` to the `shape` of the case's labels."""

    file: CaseFile
    file_shape: Shape  # That of a template may lack the case's channels, or have others.
    turn: Turn
    shape: Shape

    @property
    def fits(self) -> bool:
        """Whether the shapes agree."""
        lengths = squeezed(self.file_shape)
        if len(lengths) != len(self.turn.axes):
            return False
        return tuple(lengths[axis] for axis in self.turn.axes) == squeezed(self.shape)

    def onto_case(self, values: Array) -> Array:
        """The file's values, as the case has them."""
        return np.ascontiguousarray(self.turn.apply(values.squeeze())).reshape(self.shape)

    def onto_file(self, mask: Array) -> Array:
        """The case's labels, as the file has them."""
        return self.turn.inverse().apply(mask.squeeze()).reshape(self.file_shape)


def place(
    file: CaseFile, case: CaseFile, axes: CaseAxes, order: str, *, as_template: bool = False
) -> Placement:
    """The `order` matters only if one of the two files is NIfTI, and the other is not."""
    shape = axes.mask_shape(case.shape)
    file_shape = file.shape
    if as_template and isinstance(file, NiftiFile):
        file_shape = file.shape[:SPATIAL_AXES]
        if not axes.exclusive and axes.channels(case.shape) > 1:
            volume = (*file_shape, 1, 1)[:SPATIAL_AXES]
            file_shape = (*volume, axes.channels(case.shape))

    turn = Turn(tuple(range(len(squeezed(shape)))))
    if isinstance(file, NiftiFile) and not isinstance(case, NiftiFile):
        channels_first = axes.channel_axis is None or axes.channel_axis >= 0
        turn = _to_array(file, file_shape, order, channels_first=channels_first)
    elif isinstance(case, NiftiFile) and not isinstance(file, NiftiFile):
        channels_first = file.shape[0] == axes.channels(case.shape)
        turn = _to_array(case, shape, order, channels_first=channels_first).inverse()
    return Placement(file, file_shape, turn, shape)


def _to_array(nifti: NiftiFile, shape: Shape, order: str, *, channels_first: bool) -> Turn:
    spatial = [(axis, False) for axis in range(SPATIAL_AXES)]
    if order in _ANATOMICAL_ORDERS:
        spatial = nifti.anatomical_axes()
    if order in REVERSED_ORDERS:
        spatial.reverse()
    channels = [(axis, False) for axis in range(SPATIAL_AXES, len(shape))]
    moves = channels + spatial if channels_first else spatial + channels

    long_axes = [axis for axis, length in enumerate(shape) if length > 1]
    moves = [(axis, is_flipped) for axis, is_flipped in moves if axis in long_axes]
    return Turn(
        axes=tuple(long_axes.index(axis) for axis, _ in moves),
        flipped=tuple(at for at, (_, is_flipped) in enumerate(moves) if is_flipped),
    )
