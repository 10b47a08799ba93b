"""How the voxels of a mask's file lie on those of its case."""

from typing import NamedTuple

import numpy as np

from fbeta._base.types import Array
from fbeta._files.cases.axes import CaseAxes
from fbeta._files.cases.file import CaseFile, Shape, squeezed
from fbeta._files.cases.nifti import SPATIAL_AXES, UNMOVED, Moves, NiftiFile

# The ways in which an array may hold a NIfTI file's voxels: as the file does, or turned to face
# right, anterior and superior; and each of those backwards.
ORDERS = {
    "xyz": "as nibabel reads the file",
    "zyx": "as SimpleITK and nnU-Net read it",
    "ras": "after as_closest_canonical, or MONAI's Orientation to RAS",
    "sar": "as nnU-Net's NibabelIOWithReorient reads it",
}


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
    file: CaseFile,
    case: CaseFile,
    axes: CaseAxes,
    order: str = "xyz",
    *,
    grid: CaseFile | None = None,
    as_template: bool = False,
) -> Placement:
    """Where two affines do not say how the files lie on each other, the `order` does.

    `grid` is the NIfTI file whose voxels the case holds in that order, if that is not `file`.
    """
    shape = axes.mask_shape(case.shape)
    file_shape = file.shape
    if as_template and isinstance(file, NiftiFile):
        file_shape = file.shape[:SPATIAL_AXES]
        if not axes.exclusive and axes.channels(case.shape) > 1:
            volume = (*file_shape, 1, 1)[:SPATIAL_AXES]
            file_shape = (*volume, axes.channels(case.shape))

    turn = Turn(tuple(range(len(squeezed(shape)))))
    if isinstance(file, NiftiFile) and isinstance(case, NiftiFile):
        moves = file.moves_onto(case) or _moves(file, order)
        turn = _turn(moves, file_shape, channels_first=False)
    elif isinstance(file, NiftiFile):
        moves = _moves(file, order)
        if isinstance(grid, NiftiFile) and (onto := file.moves_onto(grid)):
            moves = [(onto[a][0], onto[a][1] != flipped) for a, flipped in _moves(grid, order)]
        turn = _turn(moves, file_shape, channels_first=(axes.channel_axis or 0) >= 0)
    elif isinstance(case, NiftiFile):
        channels_first = file.shape[:1] == (axes.channels(case.shape),)
        turn = _turn(_moves(case, order), shape, channels_first=channels_first).inverse()
    return Placement(file, file_shape, turn, shape)


def _moves(nifti: NiftiFile, order: str) -> Moves:
    moves = nifti.anatomical_moves() if order in ("ras", "sar") else UNMOVED
    return moves[::-1] if order in ("zyx", "sar") else moves


def _turn(spatial: Moves, shape: Shape, *, channels_first: bool) -> Turn:
    channels = [(axis, False) for axis in range(SPATIAL_AXES, len(shape))]
    moves = channels + spatial if channels_first else spatial + channels

    long_axes = [axis for axis, length in enumerate(shape) if length > 1]
    moves = [(axis, is_flipped) for axis, is_flipped in moves if axis in long_axes]
    return Turn(
        axes=tuple(long_axes.index(axis) for axis, _ in moves),
        flipped=tuple(at for at, (_, is_flipped) in enumerate(moves) if is_flipped),
    )
