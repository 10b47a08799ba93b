"""How a mask's voxels lie on its case's, where affines, shapes or a flag leave only one way."""

from typing import NamedTuple

import numpy as np

from fbeta._base.scalars import check_choice
from fbeta._base.types import Array
from fbeta._files.cases.arrays import ArrayFile
from fbeta._files.cases.file import CaseFile, Files, Shape, squeezed
from fbeta._files.cases.nifti import SPATIAL_AXES, UNMOVED, Moves, NiftiFile
from fbeta._files.cases.scores import CaseAxes, Scale
from fbeta._files.feedback import note, question
from fbeta._input.checks import are_probabilities

# The ways in which an array may hold a NIfTI file's voxels: as the file does, or turned to face
# right, anterior and superior; and each of those backwards.
ORDERS = {
    "xyz": "as nibabel reads the file",
    "zyx": "as SimpleITK and nnU-Net read it",
    "ras": "after as_closest_canonical, or MONAI's Orientation to RAS",
    "sar": "as nnU-Net's NibabelIOWithReorient reads it",
}
_MOST_CASES_READ = 20
# A segmentation was made from its scores, so the right order makes next to no errors. One that
# makes this many times the errors of the best is wrong.
_CLEARLY_WORSE = 10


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


# The placements of each side's masks, and the order of the arrays if only one is possible.
Aligned = tuple[list[list[Placement]], str | None]


class Aligner(NamedTuple):
    """The files of the cases, and what is known of how masks lie on them."""

    cases: Files
    axes: CaseAxes
    given: str | None  # The order, from a flag or a saved rule.
    beside: Files = ()  # The segmentations that were saved with the scores.
    scale: Scale = Scale()

    def align(self, *sides: Files, as_templates: bool = False) -> Aligned:
        """Put the masks of each side, such as the truth, on the cases."""
        orders = [] if self.given is None else [check_choice(self.given, "array_order", ORDERS)]
        unlike = [side for side in sides if has_affines(side) != has_affines(self.cases)]
        if unlike:
            orders = self._possible_orders(self.beside if has_affines(self.beside) else unlike[0])
        order = orders[0] if orders else "xyz"
        grids = next(filter(has_affines, (self.cases, self.beside, *sides)), self.cases)
        placed = []
        for side in sides:
            placements = []
            for mask, case, grid in zip(side, self.cases, grids, strict=True):
                _check_grid(mask, grid, self.given, None if grid is case else order)
                placement = place(mask, case, self.axes, order, grid=grid, as_template=as_templates)
                _check_shape(placement, case, self.axes)
                placements.append(placement)
            placed.append(placements)
        return placed, (order if len(orders) == 1 and not has_affines(self.cases) else None)

    def _possible_orders(self, masks: Files) -> list[str]:
        """The orders that are left, all of which put the masks on the cases in the same way."""
        # A volume has one value a voxel, even beside channels that may overlap.
        axes = self.axes._replace(exclusive=True) if has_affines(masks) else self.axes
        pairs = list(zip(masks, self.cases, strict=True))
        placed = {o: [place(*pair, axes, o, as_template=True) for pair in pairs] for o in ORDERS}
        fitting = {order: sum(each.fits for each in placed[order]) for order in ORDERS}
        orders = [order for order in ORDERS if fitting[order] == len(pairs)]
        if not orders:  # The nearest order leads to an error that names a case of the wrong shape.
            return [self.given or max(fitting, key=fitting.__getitem__)]
        if masks is self.beside:
            orders = self._reproducing({order: placed[order] for order in orders})

        files = f"{self.cases[0].path} and {masks[0].path}"
        answers = [f"--array-order {order} ({ORDERS[order]})" for order in orders]
        if self.given is not None:
            if self.given not in orders:
                raise question(f"files such as {files} are not in the order {self.given}", *answers)
            orders = [self.given]
        if any(placed[order] != placed[orders[0]] for order in orders):
            raise question(f"nothing shows how the axes of {files} lie on each other", *answers)
        note(f"{masks[0].path.parent}: arrays hold the volumes' voxels in the order {orders[0]}")
        return orders

    def _reproducing(self, placed: dict[str, list[Placement]]) -> list[str]:
        """The orders under which the scores give the segmentations that were saved with them."""
        errors = dict.fromkeys(placed, 0)
        for at, case in enumerate(self.cases[:_MOST_CASES_READ]):
            first, *rivals = (placed[order] for order in errors)
            if all(rival == first for rival in rivals) or squeezed(self.beside[at].shape[3:]):
                break
            likeliest = self._likeliest(self.scale.read(case))
            labels = self.beside[at].read()
            for order in errors:
                errors[order] += _count_errors(likeliest, placed[order][at].onto_case(labels))
            limit = _CLEARLY_WORSE * min(errors.values())
            errors = {order: count for order, count in errors.items() if count <= limit}
        return list(errors)

    def _likeliest(self, scores: Array) -> Array:
        """A number for each voxel's likeliest class, or for the last channel that is likely."""
        axis = self.axes.channel_axis
        if self.axes.exclusive:
            return np.asarray(scores.argmax(axis=axis))
        is_likely = scores > (0.5 if are_probabilities(scores.min(), scores.max()) else 0)
        if axis is None:
            return is_likely
        numbers = np.arange(1, scores.shape[axis] + 1, dtype=np.uint16)
        return np.asarray((np.moveaxis(is_likely, axis, -1) * numbers).max(axis=-1))


def _count_errors(likeliest: Array, labels: Array) -> int:
    """The voxels that lack the commonest label of their class, whatever the classes are called."""
    by_class = (labels[likeliest == number] for number in np.unique(likeliest))
    commonest = (np.unique(each, return_counts=True)[1].max() for each in by_class)
    return int(labels.size - sum(commonest))


def has_affines(files: Files) -> bool:
    return any(isinstance(file, NiftiFile) for file in files)


def _check_grid(mask: CaseFile, grid: CaseFile, given: str | None, of_arrays: str | None) -> None:
    """Where no array needs it, a `given` order is the user's word that the affines are wrong."""
    if not (isinstance(mask, NiftiFile) and isinstance(grid, NiftiFile)) or mask.moves_onto(grid):
        return
    fault = f"by their affines, {grid.path} and {mask.path} differ by more than flips and swaps"
    are_placed = mask.has_geometry and grid.has_geometry
    if given and not (of_arrays and are_placed):
        return
    if are_placed:
        raise ValueError(f"{fault} of axes; resample one onto the grid of the other")
    answers = [f"--array-order {of_arrays or 'xyz'} (both hold their voxels alike)"]
    if of_arrays is None and mask.shape[:3] == grid.shape[:3][::-1]:
        backwards = "--array-order zyx (their axes are in reverse order)"
        answers = [*answers, backwards] if mask.shape[:3] == grid.shape[:3] else [backwards]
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
