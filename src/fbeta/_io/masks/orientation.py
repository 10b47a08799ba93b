"""The flips and swaps of axes that lay a mask's voxels on those of its case.

Two NIfTI files are aligned by their affines. An array has no affine, so beside a NIfTI file it
must hold the voxels in one of four usual orders. The shapes, a saved segmentation or a flag must
leave only one of them: the order is never guessed.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fbeta._core.messages import check_choice, require
from fbeta._core.types import Array, Floats
from fbeta._data.checks import are_probabilities
from fbeta._io.feedback import note, question
from fbeta._io.masks.case_files import (
    SPATIAL_AXES,
    ArrayFile,
    CaseFile,
    CaseFiles,
    NiftiFile,
    ScoreScale,
    Shape,
    squeezed,
)
from fbeta._io.masks.channels import CaseAxes

# An array may hold the voxels as the file does, or turned to face right, anterior and superior;
# and it may have the axes of either in reverse.
_ORDERS = {
    "xyz": "as nibabel reads the file",
    "zyx": "as SimpleITK and nnU-Net read it",
    "ras": "after as_closest_canonical, or MONAI's Orientation to RAS",
    "sar": "as nnU-Net's NibabelIOWithReorient reads it",
}
_GRID_TOLERANCE = 0.1  # In voxels, at the corners of the volume. Headers hold single precision.
_MOST_CASES_READ = 20
# A segmentation was made from its scores, so the right order makes next to no errors. One that
# makes this many times the errors of the best is wrong.
_CLEARLY_WORSE = 10


class _AxisSource(NamedTuple):
    """The old axis that becomes an axis of a reoriented volume."""

    axis: int
    is_flipped: bool = False


# A transposition with flips, given as the source of each new axis.
_Orientation = list[_AxisSource]
_UNCHANGED = [_AxisSource(axis) for axis in range(SPATIAL_AXES)]


class Placement(NamedTuple):
    """A mask's file, with the orientation that gives it the `shape` of the case's labels."""

    file: CaseFile
    file_shape: Shape  # A template's own shape may lack the case's channels, or have others.
    orientation: _Orientation  # It leaves out the axes of length 1.
    shape: Shape

    @classmethod
    def unturned(cls, file: CaseFile, file_shape: Shape, shape: Shape) -> "Placement":
        unchanged = [_AxisSource(axis) for axis in range(len(squeezed(shape)))]
        return cls(file, file_shape, unchanged, shape)

    @property
    def fits(self) -> bool:
        lengths = squeezed(self.file_shape)
        if len(lengths) != len(self.orientation):
            return False
        return tuple(lengths[source.axis] for source in self.orientation) == squeezed(self.shape)

    def onto_case(self, values: Array) -> Array:
        return np.ascontiguousarray(_reoriented(values, self.orientation)).reshape(self.shape)

    def onto_file(self, mask: Array) -> Array:
        return _reoriented(mask, _inverse(self.orientation)).reshape(self.file_shape)


_PlacementsByOrder = dict[str, list[Placement]]


class Aligner(NamedTuple):
    """The files of the cases, with all that is known of how masks lie on them."""

    cases: CaseFiles
    axes: CaseAxes
    given_order: str | None  # That of the arrays, from a flag or a saved rule.
    segmentations: CaseFiles = ()  # Those that were saved beside the scores, if any.
    scale: ScoreScale = ScoreScale()

    def align(
        self, *sides: CaseFiles, as_templates: bool = False
    ) -> tuple[list[list[Placement]], str | None]:
        """Place the masks of each side, such as the truth, on the cases.

        Also return the order of the cases, if they are arrays and only one order is possible.
        """
        orders = self._orders(sides)
        order = orders[0] if orders else "xyz"
        grids = next(filter(has_affines, (self.cases, self.segmentations, *sides)), self.cases)
        placed = []
        for side in sides:
            placements = []
            for mask, case, grid in zip(side, self.cases, grids, strict=True):
                _check_grid(mask, grid, self.given_order, None if grid is case else order)
                placement = _place(mask, case, self.axes, order, grid, as_template=as_templates)
                _check_shape(placement, case, self.axes)
                placements.append(placement)
            placed.append(placements)
        is_order_of_arrays = len(orders) == 1 and not has_affines(self.cases)
        return placed, order if is_order_of_arrays else None

    def _orders(self, sides: Sequence[CaseFiles]) -> list[str]:
        """Search for the order where arrays meet NIfTI files, and otherwise take the given one."""
        if self.given_order is not None:
            check_choice(self.given_order, "array_order", _ORDERS)
        for side in sides:
            if has_affines(side) != has_affines(self.cases):
                masks = self.segmentations if has_affines(self.segmentations) else side
                return self._possible_orders(masks)
        return [self.given_order] if self.given_order else []

    def _possible_orders(self, masks: CaseFiles) -> list[str]:
        """Return the orders that fit, and refuse unless they all place the masks alike."""
        placed = {order: self._try_order(order, masks) for order in _ORDERS}
        misfits = {order: sum(not each.fits for each in placed[order]) for order in _ORDERS}
        orders = [order for order in _ORDERS if not misfits[order]]
        if not orders:  # The nearest order leads to an error that names a case of the wrong shape.
            return [self.given_order or min(misfits, key=misfits.__getitem__)]
        if masks is self.segmentations:
            orders = self._reproducing(orders, placed)

        files = f"{self.cases[0].path} and {masks[0].path}"
        answers = [f"--array-order {order} ({_ORDERS[order]})" for order in orders]
        if self.given_order in orders:
            orders = [self.given_order]
        elif self.given_order:
            doubt = f"files such as {files} are not in the order {self.given_order}"
            raise question(doubt, *answers)
        if not _place_alike(orders, placed):
            raise question(f"nothing shows how the axes of {files} lie on each other", *answers)
        note(f"{masks[0].path.parent}: arrays hold the volumes' voxels in the order {orders[0]}")
        return orders

    def _try_order(self, order: str, masks: CaseFiles) -> list[Placement]:
        axes = self.axes
        if has_affines(masks):  # A volume has one value a voxel, even beside overlapping channels.
            axes = axes._replace(exclusive=True)
        pairs = zip(masks, self.cases, strict=True)
        return [_place(mask, case, axes, order, as_template=True) for mask, case in pairs]

    def _reproducing(self, orders: list[str], placed: _PlacementsByOrder) -> list[str]:
        """Keep the orders under which the scores give the segmentations saved beside them."""
        errors = dict.fromkeys(orders, 0)
        for at, case in enumerate(self.cases[:_MOST_CASES_READ]):
            segmentation = self.segmentations[at]
            has_channels = bool(squeezed(segmentation.shape[SPATIAL_AXES:]))
            if has_channels or _place_alike(orders, placed):
                break
            likeliest = _likeliest(self.scale.read(case), self.axes)
            labels = segmentation.read()
            for order in orders:
                errors[order] += _count_errors(likeliest, placed[order][at].onto_case(labels))
            fewest = min(errors[order] for order in orders)
            orders = [order for order in orders if errors[order] <= _CLEARLY_WORSE * fewest]
        return orders


def has_affines(files: CaseFiles) -> bool:
    return any(isinstance(file, NiftiFile) for file in files)


def _place_alike(orders: list[str], placed: _PlacementsByOrder) -> bool:
    first, *rivals = orders
    return all(placed[rival] == placed[first] for rival in rivals)


def _likeliest(scores: Array, axes: CaseAxes) -> Array:
    """Number each voxel by its likeliest class, or by the last of its channels that is likely."""
    axis = axes.channel_axis
    if axes.exclusive:
        return np.asarray(scores.argmax(axis=axis))
    even_odds = 0.5 if are_probabilities(scores.min(), scores.max()) else 0
    is_likely = scores > even_odds
    if axis is None:
        return is_likely
    numbers = np.arange(1, scores.shape[axis] + 1, dtype=np.uint16)
    numbered = np.moveaxis(is_likely, axis, -1) * numbers
    return np.asarray(numbered.max(axis=-1))


def _count_errors(likeliest: Array, labels: Array) -> int:
    """Count the voxels that lack the commonest label of their class, whatever it is called."""
    errors = 0
    for number in np.unique(likeliest):
        _, counts = np.unique(labels[likeliest == number], return_counts=True)
        errors += int(counts.sum() - counts.max())
    return errors


def _place(
    mask: CaseFile,
    case: CaseFile,
    axes: CaseAxes,
    order: str,
    grid: CaseFile | None = None,
    *,
    as_template: bool,
) -> Placement:
    """Place one mask on its case: by their affines if both have one, or else by the `order`.

    `grid` is the NIfTI file whose voxels the case holds in that order, if that is not the mask.
    """
    shape = axes.mask_shape(case.shape)
    channels = axes.channels(case.shape)
    if not isinstance(mask, NiftiFile):
        if not isinstance(case, NiftiFile):
            return Placement.unturned(mask, mask.shape, shape)
        channels_first = mask.shape[:1] == (channels,)
        of_case = _with_channels(_as_array(case, order), shape, channels_first=channels_first)
        return Placement(mask, mask.shape, _inverse(of_case), shape)

    file_shape = mask.shape
    if as_template and channels > 1 and not axes.exclusive:
        file_shape = (*mask.volume_shape, channels)
    elif as_template:
        file_shape = mask.shape[:SPATIAL_AXES]
    if isinstance(case, NiftiFile):
        spatial = _onto(mask, case) or _as_array(mask, order)
        channels_first = False
    else:
        spatial = _as_array_of_grid(mask, grid, order)
        channels_first = axes.channel_axis is None or axes.channel_axis >= 0
    orientation = _with_channels(spatial, file_shape, channels_first=channels_first)
    return Placement(mask, file_shape, orientation, shape)


def _with_channels(spatial: _Orientation, shape: Shape, *, channels_first: bool) -> _Orientation:
    """Extend an orientation to a whole NIfTI file of this shape, less its axes of length 1."""
    channels = [_AxisSource(axis) for axis in range(SPATIAL_AXES, len(shape))]
    sources = channels + spatial if channels_first else spatial + channels
    long_axes = [axis for axis, length in enumerate(shape) if length > 1]
    return [
        _AxisSource(long_axes.index(axis), is_flipped)
        for axis, is_flipped in sources
        if axis in long_axes
    ]


def _reoriented(values: Array, orientation: _Orientation) -> Array:
    axes = [source.axis for source in orientation]
    flipped = tuple(at for at, source in enumerate(orientation) if source.is_flipped)
    return np.flip(values.squeeze().transpose(axes), flipped)


def _inverse(orientation: _Orientation) -> _Orientation:
    new_axes = np.argsort([source.axis for source in orientation]).tolist()
    return [_AxisSource(axis, orientation[axis].is_flipped) for axis in new_axes]


def _as_array(volume: NiftiFile, order: str) -> _Orientation:
    """Return the orientation of an array that holds a volume's voxels in this order."""
    orientation = _UNCHANGED
    if order in ("ras", "sar"):
        orientation = _nearest_orientation(volume.affine) or _UNCHANGED
    return orientation[::-1] if order in ("zyx", "sar") else orientation


def _as_array_of_grid(volume: NiftiFile, grid: CaseFile | None, order: str) -> _Orientation:
    """Orient a volume first onto the grid, if it lies on one, and then like the grid's array."""
    if not isinstance(grid, NiftiFile) or not (onto_grid := _onto(volume, grid)):
        return _as_array(volume, order)
    composed = []
    for second in _as_array(grid, order):
        first = onto_grid[second.axis]
        composed.append(_AxisSource(first.axis, first.is_flipped != second.is_flipped))
    return composed


def _onto(volume: NiftiFile, other: NiftiFile) -> _Orientation | None:
    """Return the orientation that puts each voxel on the other's at the same place, if any does."""
    if np.allclose(volume.affine, other.affine, rtol=0, equal_nan=True):
        return _UNCHANGED
    if _nearest_orientation(other.affine) is None:
        return None
    to_other = np.linalg.solve(other.affine, volume.affine)
    nearest = _nearest_orientation(to_other)
    if nearest is None or _error_at_corners(volume, nearest, to_other) > _GRID_TOLERANCE:
        return None
    return nearest


def _nearest_orientation(affine: Floats) -> _Orientation | None:
    """Return the swaps and flips that come nearest to an affine, or None if it is singular."""
    if not np.isfinite(affine).all():
        return None
    directions, signs = require("nibabel", "images").io_orientation(affine).T
    if np.isnan(directions).any():
        return None
    return [_AxisSource(axis, bool(signs[axis] < 0)) for axis in directions.argsort().tolist()]


def _error_at_corners(volume: NiftiFile, orientation: _Orientation, affine: Floats) -> float:
    """Measure how far the orientation leaves any corner from where the affine takes it."""
    last = np.array(volume.volume_shape) - 1
    corners = last * list(itertools.product((0, 1), repeat=SPATIAL_AXES))
    axes, are_flipped = map(list, zip(*orientation, strict=True))
    swapped = corners[:, axes]
    moved = np.where(are_flipped, last[axes] - swapped, swapped)
    exact = require("nibabel.affines", "images").apply_affine(affine, corners)
    return float(np.abs(exact - moved).max())


def _check_grid(mask: CaseFile, grid: CaseFile, given: str | None, of_arrays: str | None) -> None:
    """Refuse two NIfTI files whose voxels do not lie on each other.

    `of_arrays` is the order in which the case holds the grid's voxels, if the case is an array.
    Where no array needs it, a `given` order is the user's word that the affines are wrong.
    """
    if not (isinstance(mask, NiftiFile) and isinstance(grid, NiftiFile)) or _onto(mask, grid):
        return
    are_placed = mask.has_geometry and grid.has_geometry
    if given and not (of_arrays and are_placed):
        return
    fault = f"by their affines, {grid.path} and {mask.path} differ by more than flips and swaps"
    if are_placed:
        raise ValueError(f"{fault} of axes; resample one onto the grid of the other")
    mask_shape = mask.shape[:SPATIAL_AXES]
    grid_shape = grid.shape[:SPATIAL_AXES]
    may_be_reversed = of_arrays is None and mask_shape == grid_shape[::-1]
    answers = []
    if mask_shape == grid_shape or not may_be_reversed:
        answers.append(f"--array-order {of_arrays or 'xyz'} (both hold their voxels alike)")
    if may_be_reversed:
        answers.append("--array-order zyx (their axes are in reverse order)")
    raise question(f"{fault}, but one was saved with no geometry", *answers)


def _check_shape(placement: Placement, case: CaseFile, axes: CaseAxes) -> None:
    if placement.fits:
        return
    mask = placement.file
    hint = ""
    if isinstance(case, ArrayFile) and case.is_from_nnunet and case.key == "softmax":
        hint = (
            "; version 1 of nnU-Net crops its probabilities, and keeps the box in a pickle, which "
            "fbeta never loads: pad them to the size of the image"
        )
    elif not axes.exclusive and len(squeezed(case.shape)) > len(squeezed(mask.shape)):
        hint = (
            "; for channels that may overlap, a mask needs a channel for each, and for scores of "
            "exclusive classes that do not sum to 1, pass --logits or --class-axis"
        )
    elif axes.exclusive and squeezed(case.shape) == squeezed(mask.shape):
        hint = (
            "; the classes are exclusive, so a mask holds each pixel's class as a number; to take "
            "its channels one by one, pass the axes of one with --axis"
        )
    raise ValueError(
        f"{mask.path} has the shape {mask.shape}, which does not fit {case.path}, with "
        f"{case.shape}{hint}"
    )
