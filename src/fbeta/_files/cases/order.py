"""The order in which arrays hold the voxels of NIfTI files.

Shapes often settle it, but not those of cubes, and never a flip. Then the values do.
"""

from collections.abc import Sequence

import numpy as np

from fbeta._base.messages import warn
from fbeta._base.scalars import check_choice
from fbeta._base.types import Array
from fbeta._files.cases.arrays import ArrayFile
from fbeta._files.cases.axes import CaseAxes
from fbeta._files.cases.file import CaseFile
from fbeta._files.cases.nifti import NiftiFile
from fbeta._files.cases.placement import ORDERS, REVERSED_ORDERS, Placement, place
from fbeta._files.feedback import note

_MOST_CASES_READ = 8
# An order is ruled out if it makes this many times the errors of the best.
_CLEARLY_WORSE = 1.1
_MOST_LABELS = 200  # A file with more values than this is a scan.


def find_order(
    cases: Sequence[CaseFile], masks: Sequence[CaseFile], axes: CaseAxes, given: str | None
) -> str:
    """The order that puts the masks on their cases. If none does, the one that comes nearest."""
    if given is not None:
        return check_choice(given, "array_order", ORDERS)
    pairs = list(zip(cases, masks, strict=True))
    if all(isinstance(case, NiftiFile) == isinstance(mask, NiftiFile) for case, mask in pairs):
        return ORDERS[0]

    orders = list(ORDERS)
    if isinstance(cases[0], ArrayFile) and cases[0].is_from_nnunet:
        orders.sort(key=lambda order: order not in REVERSED_ORDERS)
    placed = {
        order: [place(mask, case, axes, order, as_template=True) for case, mask in pairs]
        for order in orders
    }
    fitting = {order: sum(each.fits for each in placed[order]) for order in orders}
    if max(fitting.values()) < len(pairs):
        return max(orders, key=fitting.__getitem__)

    possible = {order: placed[order] for order in orders if fitting[order] == len(pairs)}
    chosen, *rivals = _not_ruled_out(cases, possible, axes)
    folder = masks[0].path.parent
    is_reversed = chosen in REVERSED_ORDERS
    doubts = [
        rival
        for rival in rivals
        if (rival in REVERSED_ORDERS) != is_reversed and placed[rival] != placed[chosen]
    ]
    if doubts:
        warn(
            f"neither shapes nor values show whether the arrays hold the voxels of {folder} in "
            f"the order {chosen} or {doubts[0]}; {chosen} is taken, and --array-order settles it"
        )
    note(f"{folder}: the arrays hold its voxels in the order {chosen} (--array-order overrides)")
    return chosen


def _not_ruled_out(
    cases: Sequence[CaseFile], placed: dict[str, list[Placement]], axes: CaseAxes
) -> list[str]:
    """The orders under which the masks are about as near to the cases' own labels as they get."""
    errors = dict.fromkeys(placed, 0)
    read = 0
    for at, case in enumerate(cases):
        placements = {order: placed[order][at] for order in errors}
        if len({each.turn for each in placements.values()}) == 1:
            continue
        for order, count in _count_errors(case, placements, axes).items():
            errors[order] += count
        limit = _CLEARLY_WORSE * min(errors.values())
        errors = {order: count for order, count in errors.items() if count <= limit}
        read += 1
        if read == _MOST_CASES_READ:
            break
    return list(errors)


def _count_errors(
    case: CaseFile, placements: dict[str, Placement], axes: CaseAxes
) -> dict[str, int]:
    """Under each order; nothing if the file is no mask of the case's own shape."""
    first = next(iter(placements.values()))
    mask = first.file.read()
    if mask.size != np.prod(first.shape) or len(np.unique(mask)) > _MOST_LABELS:
        return {}
    likeliest = _likeliest(case.read(), axes)
    errors = {}
    for order, placement in placements.items():
        labels = placement.onto_case(mask)
        if axes.exclusive:  # Labels past the last class are void.
            wrong = (likeliest != labels) & (labels < axes.channels(case.shape))
        else:
            wrong = likeliest != (labels > 0)
        errors[order] = int(np.count_nonzero(wrong))
    return errors


def _likeliest(scores: Array, axes: CaseAxes) -> Array:
    if axes.exclusive:
        return np.asarray(scores.argmax(axis=axes.channel_axis))
    are_logits = scores.min() < -0.5
    return scores > (0 if are_logits else 0.5)
