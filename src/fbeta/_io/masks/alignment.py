"""How a mask's voxels lie on its case's, where affines, shapes or a flag leave only one way."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fbeta._core.scalars import check_choice
from fbeta._core.types import Array
from fbeta._data.checks import are_probabilities
from fbeta._io.feedback import note, question
from fbeta._io.masks.arrays import ArrayFile
from fbeta._io.masks.axes import CaseAxes
from fbeta._io.masks.file import CaseFile, Files, squeezed
from fbeta._io.masks.nifti import SPATIAL_AXES, NiftiFile
from fbeta._io.masks.placement import Placement, place
from fbeta._io.masks.scale import Scale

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
        orders = self._orders(sides)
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
        is_order_of_arrays = len(orders) == 1 and not has_affines(self.cases)
        return placed, order if is_order_of_arrays else None

    def _orders(self, sides: Sequence[Files]) -> list[str]:
        """An order has to be found only where arrays meet NIfTI files."""
        if self.given is not None:
            check_choice(self.given, "array_order", ORDERS)
        for side in sides:
            if has_affines(side) != has_affines(self.cases):
                return self._possible_orders(self.beside if has_affines(self.beside) else side)
        return [self.given] if self.given else []

    def _possible_orders(self, masks: Files) -> list[str]:
        """The orders that are left, all of which put the masks on the cases in the same way."""
        placed = {order: self._try_order(order, masks) for order in ORDERS}
        misfits = {order: sum(not each.fits for each in placed[order]) for order in ORDERS}
        orders = [order for order in ORDERS if not misfits[order]]
        if not orders:  # The nearest order leads to an error that names a case of the wrong shape.
            return [self.given or min(misfits, key=misfits.__getitem__)]
        if masks is self.beside:
            orders = self._reproducing(orders, placed)

        files = f"{self.cases[0].path} and {masks[0].path}"
        answers = [f"--array-order {order} ({ORDERS[order]})" for order in orders]
        if self.given in orders:
            orders = [self.given]
        elif self.given:
            raise question(f"files such as {files} are not in the order {self.given}", *answers)
        if not _agree(orders, placed):
            raise question(f"nothing shows how the axes of {files} lie on each other", *answers)
        note(f"{masks[0].path.parent}: arrays hold the volumes' voxels in the order {orders[0]}")
        return orders

    def _try_order(self, order: str, masks: Files) -> list[Placement]:
        axes = self.axes
        if has_affines(masks):  # A volume has one value a voxel, even beside overlapping channels.
            axes = axes._replace(exclusive=True)
        pairs = zip(masks, self.cases, strict=True)
        return [place(mask, case, axes, order, as_template=True) for mask, case in pairs]

    def _reproducing(self, orders: list[str], placed: dict[str, list[Placement]]) -> list[str]:
        """The orders under which the scores give the segmentations that were saved with them."""
        errors = dict.fromkeys(orders, 0)
        for at, case in enumerate(self.cases[:_MOST_CASES_READ]):
            segmentation = self.beside[at]
            has_channels = bool(squeezed(segmentation.shape[SPATIAL_AXES:]))
            if has_channels or _agree(orders, placed):
                break
            likeliest = _likeliest(self.scale.read(case), self.axes)
            labels = segmentation.read()
            for order in orders:
                errors[order] += _count_errors(likeliest, placed[order][at].onto_case(labels))
            fewest = min(errors[order] for order in orders)
            orders = [order for order in orders if errors[order] <= _CLEARLY_WORSE * fewest]
        return orders


def _agree(orders: list[str], placed: dict[str, list[Placement]]) -> bool:
    """Whether these orders all put the masks on the cases in the same way."""
    first, *rivals = orders
    return all(placed[rival] == placed[first] for rival in rivals)


def _likeliest(scores: Array, axes: CaseAxes) -> Array:
    """A number for each voxel's likeliest class, or for the last channel that is likely."""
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
    """The voxels that lack the commonest label of their class, whatever the classes are called."""
    errors = 0
    for number in np.unique(likeliest):
        _, counts = np.unique(labels[likeliest == number], return_counts=True)
        errors += int(counts.sum() - counts.max())
    return errors


def has_affines(files: Files) -> bool:
    return any(isinstance(file, NiftiFile) for file in files)


def _check_grid(mask: CaseFile, grid: CaseFile, given: str | None, of_arrays: str | None) -> None:
    """Refuse two NIfTI files whose voxels do not lie on each other.

    `of_arrays` is the order in which the case holds the grid's voxels, if the case is an array.
    Where no array needs it, a `given` order is the user's word that the affines are wrong.
    """
    if not (isinstance(mask, NiftiFile) and isinstance(grid, NiftiFile)) or mask.moves_onto(grid):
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
