"""Which of a case's axes holds its classes or channels, and which span its sets.

Flags and the library count axes as if the cases were stacked. Here they are those of one case.
"""

from collections.abc import Iterable
from typing import NamedTuple, NoReturn

import numpy as np

from fbeta._core.sets import parse_axes
from fbeta._io.feedback import counted, question
from fbeta._io.masks.case_files import (
    SPATIAL_AXES,
    CaseFile,
    CaseFiles,
    NiftiFile,
    ScoreScale,
    Shape,
    squeezed,
)
from fbeta._io.options import ReadOptions

_SUM_TOLERANCE = 0.02  # Probabilities are often stored in half precision.


class CaseAxes(NamedTuple):
    """The axis of a case's channels, if it has one, and whether those are exclusive classes."""

    channel_axis: int | None = None
    exclusive: bool = False

    @property
    def class_axis(self) -> int | None:
        """The library's ``class_axis``."""
        if not self.exclusive or self.channel_axis is None:
            return None
        return self.channel_axis + 1 if self.channel_axis >= 0 else self.channel_axis

    def set_axes(self, ndim: int, flagged: tuple[int, ...]) -> tuple[int, ...]:
        """Return the library's ``axis``. By default, a set is one channel or class of one case."""
        within = _within_a_case(flagged, ndim, "axis") if flagged else self.pixel_axes(ndim)
        return tuple(axis - ndim for axis in within)

    def pixel_axes(self, ndim: int) -> list[int]:
        if self.channel_axis is None:
            return list(range(ndim))
        return [axis for axis in range(ndim) if axis != self.channel_axis % ndim]

    def mask_shape(self, shape: Shape) -> Shape:
        """Return the shape of the labels that go with scores of this shape."""
        if not self.exclusive:
            return shape
        return tuple(shape[axis] for axis in self.pixel_axes(len(shape)))

    def channels(self, shape: Shape) -> int:
        return 1 if self.channel_axis is None else shape[self.channel_axis]

    def describe(self, shape: Shape) -> str:
        if self.exclusive:
            return f"{self.channels(shape)} exclusive classes (--class-axis {self.class_axis})"
        if self.channel_axis is not None:
            return f"{counted(self.channels(shape), 'channel')} that may overlap"
        return f"one mask of {len(squeezed(shape))} dimensions"

    def check_alike(self, files: CaseFiles) -> None:
        """Refuse cases that differ in their number of axes, classes or channels."""
        first = files[0]
        for file in files:
            if len(file.shape) != len(first.shape):
                differing = "axes"
            elif self.channels(file.shape) != self.channels(first.shape):
                differing = "classes" if self.exclusive else "channels"
            else:
                continue
            raise ValueError(
                f"{file.path} has the shape {file.shape}, but {first.path} has {first.shape}: "
                f"all cases need the same number of {differing}"
            )


def score_axes(
    scores: CaseFile, scale: ScoreScale, mask: CaseFile | None, options: ReadOptions
) -> CaseAxes:
    """Find the classes or channels from the flags, or else from one case and any mask of it."""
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


def channel_axes(file: CaseFile, options: ReadOptions) -> CaseAxes:
    """Find the channels of a case without exclusive classes: it has some if it exceeds a volume."""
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


def one_hot_axes(sides: Iterable[CaseFiles], shape: Shape) -> CaseAxes | None:
    """Find the channels of masks of this shape that have exactly one class at each pixel.

    One such side is enough, since predictions may overlap or leave gaps.
    """
    for mask, *_ in sides:
        if mask.shape != shape:
            continue
        for axis in _channel_ends(mask):
            if (np.count_nonzero(mask.read(), axis=axis) == 1).all():
                return CaseAxes(axis)
    return None


def _channel_ends(file: CaseFile) -> list[int]:
    """Return the first and last axes that are longer than 1, the likelier for channels first."""
    long_axes = [axis for axis, length in enumerate(file.shape) if length > 1]
    if len(long_axes) <= 2:
        return []
    ends = [long_axes[0], long_axes[-1] - len(file.shape)]
    return ends[::-1] if isinstance(file, NiftiFile) else ends


def _sums_to_one(scores: CaseFile, scale: ScoreScale, axis: int) -> bool:
    sums = scale.read(scores).sum(axis=axis, dtype=np.float32)
    if scores.is_from_nnunet:  # Early versions left zeros outside their crop.
        sums = sums[sums != 0]
    tolerance = _SUM_TOLERANCE
    if scale.divides:  # Each class may have lost a step in being cut down to a byte.
        tolerance += min(scores.shape[axis] / 255, 0.25)
    return bool(sums.size and np.abs(sums - 1).max() <= tolerance)


def _class_ends_of_logits(
    scores: CaseFile, mask: CaseFile | None, options: ReadOptions
) -> list[int]:
    """Find the class axis from the mask's shape, since logits have no sum to go by."""
    ends = _channel_ends(scores)
    if mask is not None:
        ends = [axis for axis in ends if _leaves_shape_of(mask, scores, axis)]
    elif options.axis or (isinstance(scores, NiftiFile) and len(scores.shape) <= SPATIAL_AXES):
        return []
    if len(ends) > 1:
        _refuse_logits(scores)
    return ends


def _leaves_shape_of(mask: CaseFile, scores: CaseFile, axis: int) -> bool:
    rest = CaseAxes(axis, exclusive=True).mask_shape(scores.shape)
    return sorted(squeezed(rest)) == sorted(squeezed(mask.shape))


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


def _within_a_case(stacked: object, ndim: int, name: str) -> list[int]:
    """Convert the axes that a flag names to those of one case."""
    axes = parse_axes(stacked, ndim + 1, name)
    if 0 in axes:
        raise ValueError(
            f"--{name.replace('_', '-')} counts as if the cases were stacked, so 0 is the cases "
            "themselves, which are read one at a time; the first axis of a file is 1"
        )
    return [axis - 1 for axis in axes]


def _axis_flag(axes: Iterable[int]) -> str:
    """Return the flag that names these axes of one case."""
    return "--axis " + ",".join(str(axis + 1) for axis in axes)
