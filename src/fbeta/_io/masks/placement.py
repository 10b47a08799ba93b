"""The flips and swaps of axes that lay a mask's voxels on its case's."""

from typing import NamedTuple

import numpy as np

from fbeta._core.types import Array
from fbeta._io.masks.axes import CaseAxes
from fbeta._io.masks.file import CaseFile, Shape, squeezed
from fbeta._io.masks.nifti import SPATIAL_AXES, UNMOVED, Move, Moves, NiftiFile


class Turn(NamedTuple):
    """A transposition, and then flips, of an array that has no axis of length 1."""

    axes: tuple[int, ...]
    flipped: tuple[int, ...] = ()

    @classmethod
    def identity(cls, shape: Shape) -> "Turn":
        return cls(tuple(range(len(squeezed(shape)))))

    def apply(self, values: Array) -> Array:
        """A view of the values, turned."""
        return np.flip(values.transpose(self.axes), self.flipped)

    def inverse(self) -> "Turn":
        """The turn that undoes this one."""
        axes = tuple(np.argsort(self.axes).tolist())
        flipped = sorted(self.axes[axis] for axis in self.flipped)
        return Turn(axes, tuple(flipped))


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
        turned = self.turn.apply(values.squeeze())
        return np.ascontiguousarray(turned).reshape(self.shape)

    def onto_file(self, mask: Array) -> Array:
        """The case's labels, as the file has them."""
        turned = self.turn.inverse().apply(mask.squeeze())
        return turned.reshape(self.file_shape)


def place(
    file: CaseFile,
    case: CaseFile,
    axes: CaseAxes,
    order: str,
    *,
    grid: CaseFile | None = None,
    as_template: bool = False,
) -> Placement:
    """Where two affines do not say how the files lie on each other, the `order` does.

    `grid` is the NIfTI file whose voxels the case holds in that order, if that is not `file`.
    """
    shape = axes.mask_shape(case.shape)
    channels = axes.channels(case.shape)
    if not isinstance(file, NiftiFile):
        turn = Turn.identity(shape)
        if isinstance(case, NiftiFile):
            channels_first = file.shape[:1] == (channels,)
            turn = _turn(_moves(case, order), shape, channels_first=channels_first).inverse()
        return Placement(file, file.shape, turn, shape)

    file_shape = file.shape
    if as_template and channels > 1 and not axes.exclusive:
        file_shape = (*file.volume_shape, channels)
    elif as_template:
        file_shape = file.shape[:SPATIAL_AXES]
    if isinstance(case, NiftiFile):
        moves = file.moves_onto(case) or _moves(file, order)
        channels_first = False
    else:
        moves = _moves_by_way_of(grid, file, order)
        channels_first = axes.channel_axis is None or axes.channel_axis >= 0
    turn = _turn(moves, file_shape, channels_first=channels_first)
    return Placement(file, file_shape, turn, shape)


def _moves(nifti: NiftiFile, order: str) -> Moves:
    """The moves from a file's voxels to an array that holds them in this order."""
    moves = nifti.anatomical_moves() if order in ("ras", "sar") else UNMOVED
    return moves[::-1] if order in ("zyx", "sar") else moves


def _moves_by_way_of(grid: CaseFile | None, nifti: NiftiFile, order: str) -> Moves:
    """The moves onto the grid, if the file lies on one, and from there onto the grid's array."""
    if not isinstance(grid, NiftiFile) or not (onto_grid := nifti.moves_onto(grid)):
        return _moves(nifti, order)
    moves = []
    for second in _moves(grid, order):
        first = onto_grid[second.axis]
        moves.append(Move(first.axis, first.is_flipped != second.is_flipped))
    return moves


def _turn(spatial: Moves, shape: Shape, *, channels_first: bool) -> Turn:
    """The turn of a whole NIfTI file of this shape, once its axes of length 1 are gone."""
    channels = [Move(axis) for axis in range(SPATIAL_AXES, len(shape))]
    moves = channels + spatial if channels_first else spatial + channels
    long_axes = [axis for axis, length in enumerate(shape) if length > 1]
    moves = [move for move in moves if move.axis in long_axes]
    return Turn(
        axes=tuple(long_axes.index(move.axis) for move in moves),
        flipped=tuple(at for at, move in enumerate(moves) if move.is_flipped),
    )
