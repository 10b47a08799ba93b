"""Which of a case's axes hold classes or channels."""

from collections.abc import Iterable
from typing import NamedTuple, NoReturn

import numpy as np

from fbeta._data.grouping import parse_axes
from fbeta._io.feedback import counted, question
from fbeta._io.masks.file import CaseFile, Files, Shape, squeezed
from fbeta._io.masks.nifti import SPATIAL_AXES, NiftiFile
from fbeta._io.masks.scale import Scale
from fbeta._io.options import ReadOptions

_SUM_TOLERANCE = 0.02  # Probabilities are often stored in half precision.


class CaseAxes(NamedTuple):
    """`channel_axis` counts the axes of one case, and holds the classes if they are `exclusive`."""

    channel_axis: int | None = None
    exclusive: bool = False

    def mask_shape(self, shape: Shape) -> Shape:
        """The shape of the labels, beside scores of this one."""
        if not self.exclusive:
            return shape
        return tuple(shape[axis] for axis in self.pixel_axes(len(shape)))

    def pixel_axes(self, ndim: int) -> list[int]:
        """The axes of one case that hold neither classes nor channels."""
        if self.channel_axis is None:
            return list(range(ndim))
        return [axis for axis in range(ndim) if axis != self.channel_axis % ndim]

    def channels(self, shape: Shape) -> int:
        """The number of classes or channels."""
        return 1 if self.channel_axis is None else shape[self.channel_axis]

    @property
    def class_axis(self) -> int | None:
        """For the library, which sees the cases stacked."""
        if not self.exclusive or self.channel_axis is None:
            return None
        return self.channel_axis + 1 if self.channel_axis >= 0 else self.channel_axis

    def describe(self, shape: Shape) -> str:
        """In words, for a case of this shape."""
        if self.exclusive:
            return f"{self.channels(shape)} exclusive classes (--class-axis {self.class_axis})"
        if self.channel_axis is not None:
            return f"{counted(self.channels(shape), 'channel')} that may overlap"
        return f"one mask of {len(squeezed(shape))} dimensions"


def score_axes(
    scores: CaseFile, scale: Scale, mask: CaseFile | None, options: ReadOptions
) -> CaseAxes:
    """Going by the flags, or else by the first case and by a mask of it, if there is one."""
    if options.class_axis is not None:
        ndim = len(scores.shape)
        (axis,) = _within_a_case(options.class_axis, ndim, "class_axis")
        return CaseAxes(axis if options.class_axis > 0 else axis - ndim, exclusive=True)
    is_like_mask = mask is not None and len(squeezed(scores.shape)) <= len(squeezed(mask.shape))
    if is_like_mask and (options.axis or options.logits):
        return channel_axes(scores, options)
    if options.logits:
        ends = _class_ends_of_logits(scores, mask, options)
    else:
        ends = [axis for axis in _channel_ends(scores) if _sums_to_one(scores, scale, axis)]
    return CaseAxes(ends[0], exclusive=True) if ends else channel_axes(scores, options)


def _class_ends_of_logits(
    scores: CaseFile, mask: CaseFile | None, options: ReadOptions
) -> list[int]:
    """Logits have no sum to go by, so only a mask's shape can show an axis of classes."""
    ends = _channel_ends(scores)
    if mask is not None:
        ends = [axis for axis in ends if _leaves_shape_of(mask, scores, axis)]
    elif options.axis or (isinstance(scores, NiftiFile) and len(scores.shape) <= SPATIAL_AXES):
        return []
    if len(ends) > 1:
        _refuse_logits(scores)
    return ends


def channel_axes(file: CaseFile, options: ReadOptions) -> CaseAxes:
    """For a case without an axis of classes. More than a volume has channels."""
    if file.is_from_nnunet:
        return CaseAxes(0)
    ends = _channel_ends(file)
    if isinstance(file, NiftiFile):
        has_channels = ends and squeezed(file.shape[SPATIAL_AXES:])
        return CaseAxes(ends[0]) if has_channels else CaseAxes()
    if len(squeezed(file.shape)) <= SPATIAL_AXES:
        return CaseAxes()
    first, last = ends
    ndim = len(file.shape)
    if options.axis:
        within_sets = _within_a_case(options.axis, ndim, "axis")
        is_last = first in within_sets and last % ndim not in within_sets
        return CaseAxes(last if is_last else first)
    if file.shape[first] > file.shape[last]:
        raise question(
            f"{file.path} has the shape {file.shape}, which does not show where its channels are",
            f"{_axis_flag(CaseAxes(last).pixel_axes(ndim))} (they come last)",
            f"{_axis_flag(CaseAxes(first).pixel_axes(ndim))} (they come first)",
        )
    return CaseAxes(first)


def _axis_flag(axes: Iterable[int]) -> str:
    """The flag that names these axes of one case. It counts as if the cases were stacked."""
    return "--axis " + ",".join(str(axis + 1) for axis in axes)


def one_hot_axes(mask: CaseFile) -> CaseAxes | None:
    """The axes of a mask that has a channel for each class, and just one class at each pixel."""
    for axis in _channel_ends(mask):
        if (np.count_nonzero(mask.read(), axis=axis) == 1).all():
            return CaseAxes(axis)
    return None


def set_axes(axes: CaseAxes, ndim: int, options: ReadOptions) -> tuple[int, ...]:
    """The library's ``axis``. By default, a set is one channel or class of one case."""
    within = axes.pixel_axes(ndim)
    if options.axis:
        within = _within_a_case(options.axis, ndim, "axis")
    return tuple(axis - ndim for axis in within)


def check_alike(files: Files, axes: CaseAxes) -> None:
    """Cases may differ in size, but not in their number of axes, classes or channels."""
    first = files[0]
    for file in files:
        if len(file.shape) != len(first.shape):
            differing = "axes"
        elif axes.channels(file.shape) != axes.channels(first.shape):
            differing = "classes" if axes.exclusive else "channels"
        else:
            continue
        raise ValueError(
            f"{file.path} has the shape {file.shape}, but {first.path} has {first.shape}: "
            f"all cases need the same number of {differing}"
        )


def _within_a_case(stacked: object, ndim: int, name: str) -> list[int]:
    axes = parse_axes(stacked, ndim + 1, name)
    if 0 in axes:
        raise ValueError(
            f"--{name.replace('_', '-')} counts as if the cases were stacked, so 0 is the cases "
            "themselves, which are read one at a time; the first axis of a file is 1"
        )
    return [axis - 1 for axis in axes]


def _channel_ends(file: CaseFile) -> list[int]:
    """Where channels may be, the likelier end first. An axis of 1, as of a batch, is no end."""
    long_axes = [axis for axis, length in enumerate(file.shape) if length > 1]
    if len(long_axes) <= 2:
        return []
    ends = [long_axes[0], long_axes[-1] - len(file.shape)]
    return ends[::-1] if isinstance(file, NiftiFile) else ends


def _sums_to_one(scores: CaseFile, scale: Scale, axis: int) -> bool:
    sums = scale.read(scores).sum(axis=axis, dtype=np.float32)
    if scores.is_from_nnunet:  # Early versions left zeros outside their crop.
        sums = sums[sums != 0]
    tolerance = _SUM_TOLERANCE
    if scale.divides:  # Each class may have lost a step in being cut down to a byte.
        tolerance += min(scores.shape[axis] / 255, 0.25)
    return bool(sums.size and np.abs(sums - 1).max() <= tolerance)


def _refuse_logits(scores: CaseFile) -> NoReturn:
    first, last = sorted(axis % len(scores.shape) for axis in _channel_ends(scores))
    whole = range(first, last + 1)
    raise question(
        f"{scores.path} has the shape {scores.shape}, and logits do not show what its axes are",
        f"--class-axis {first + 1} (exclusive classes come first)",
        f"--class-axis {last + 1} (they come last)",
        f"{_axis_flag(whole[1:])} (channels that may overlap come first)",
        f"{_axis_flag(whole)} (it is one mask)",
    )


def _leaves_shape_of(mask: CaseFile, scores: CaseFile, axis: int) -> bool:
    rest = CaseAxes(axis, exclusive=True).mask_shape(scores.shape)
    return sorted(squeezed(rest)) == sorted(squeezed(mask.shape))
