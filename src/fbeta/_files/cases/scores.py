"""What a case's scores are: their scale, and which of their axes hold classes or channels."""

from typing import NamedTuple, NoReturn

import numpy as np

from fbeta._base.types import Array
from fbeta._files.cases.file import CaseFile, Files, Shape, squeezed
from fbeta._files.cases.nifti import SPATIAL_AXES, NiftiFile
from fbeta._files.feedback import counted, question
from fbeta._files.options import ReadOptions
from fbeta._input.checks import are_probabilities, check_probabilities
from fbeta._input.grouping import parse_axes

# Integers that end below this are labels, and those that end at one of these are on its scale.
_LEAST_PEAK = 10
_OTHER_FULL_SCALES = (100, 1000, 1023, 4095, 10_000)
_SUM_TOLERANCE = 0.02  # Probabilities are often stored in half precision.


class Scale(NamedTuple):
    """Whether the scores must be `probabilities`, and whether it `divides` those in integers."""

    probabilities: bool = False
    divides: bool = False

    def read(self, file: CaseFile) -> Array:
        """The file's scores, which must be finite."""
        if file.palette:
            raise ValueError(f"{file.path} has a palette, so it is a mask; fbeta score takes masks")
        values = file.read()
        if self.divides and values.dtype.kind in "iu":
            values = np.divide(values, np.iinfo(values.dtype).max, dtype=np.float32)
        low, high = float(values.min()), float(values.max())
        if are_probabilities(low, high):
            return values
        if self.probabilities and low >= 0 and high < np.inf:
            raise ValueError(
                f"{file.path} holds {values.dtype} from {low:g} to {high:g}, which does not show "
                "what stands for a probability of 1; divide by that, and save the result as floats "
                "in .npy or TIFF; or if these are masks, use fbeta score"
            )
        check_probabilities(values, str(file.path), logits=not self.probabilities)
        return values


def find_scale(files: Files, options: ReadOptions) -> Scale:
    """Integers are divided by their type's maximum, unless they are plainly on another scale."""
    peak = 0
    for file in files:
        values = file.read()
        if values.dtype.kind not in "iu" or values.min() < 0:
            return Scale(options.probabilities)
        if options.logits:
            raise ValueError(f"{file.path} holds integers from 0 up, so leave out --logits")
        most = np.iinfo(values.dtype).max
        peak = max(peak, int(values.max()))
        if peak > most / 2:
            break
    # Bytes that were saved in a wider type leave its highest byte empty.
    least = max(_LEAST_PEAK, 256 ** (values.itemsize - 1))
    return Scale(options.probabilities, divides=peak >= least and peak not in _OTHER_FULL_SCALES)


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
        return self.channel_axis + (self.channel_axis >= 0)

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
    ndim = len(scores.shape)
    if options.class_axis is not None:
        (axis,) = _within_a_case(options.class_axis, ndim, "class_axis")
        return CaseAxes(axis if options.class_axis > 0 else axis - ndim, exclusive=True)
    is_like_mask = mask is not None and len(squeezed(scores.shape)) <= len(squeezed(mask.shape))
    if is_like_mask and (options.axis or options.logits):
        return channel_axes(scores, options)

    ends = _channel_ends(scores)
    if not options.logits:
        ends = [axis for axis in ends if _sums_to_one(scores, scale, axis)]
    elif mask is not None:
        ends = [axis for axis in ends if _leaves_shape_of(mask, scores, axis)]
        if len(ends) > 1:
            _refuse_logits(scores)
    elif options.axis or not ends or (isinstance(scores, NiftiFile) and ndim <= SPATIAL_AXES):
        ends = []
    else:
        _refuse_logits(scores)
    return CaseAxes(ends[0], exclusive=True) if ends else channel_axes(scores, options)


def channel_axes(file: CaseFile, options: ReadOptions) -> CaseAxes:
    """For a case without an axis of classes. More than a volume has channels."""
    ndim = len(file.shape)
    ends = _channel_ends(file)
    if file.is_from_nnunet:
        return CaseAxes(0)
    if isinstance(file, NiftiFile):
        return CaseAxes(ends[0] if ends and squeezed(file.shape[SPATIAL_AXES:]) else None)
    if len(squeezed(file.shape)) <= SPATIAL_AXES:
        return CaseAxes()
    if options.axis:
        within_sets = _within_a_case(options.axis, ndim, "axis")
        return CaseAxes(next((end for end in ends if end % ndim not in within_sets), ends[0]))
    if file.shape[ends[0]] > file.shape[ends[1]]:
        first, last = (",".join(str(a + 1) for a in CaseAxes(e).pixel_axes(ndim)) for e in ends)
        raise question(
            f"{file.path} has the shape {file.shape}, which does not show where its channels are",
            f"--axis {last} (they come last)",
            f"--axis {first} (they come first)",
        )
    return CaseAxes(ends[0])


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
        has_axes = len(file.shape) == len(first.shape)
        if not has_axes or axes.channels(file.shape) != axes.channels(first.shape):
            channels = "classes" if axes.exclusive else "channels"
            raise ValueError(
                f"{file.path} has the shape {file.shape}, but {first.path} has {first.shape}: "
                f"all cases need the same number of {channels if has_axes else 'axes'}"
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
    # Each class may have lost a step in being cut down to a byte.
    tolerance = _SUM_TOLERANCE + scale.divides * min(scores.shape[axis] / 255, 0.25)
    return bool(sums.size and np.abs(sums - 1).max() <= tolerance)


def _refuse_logits(scores: CaseFile) -> NoReturn:
    first, last = sorted(axis % len(scores.shape) + 1 for axis in _channel_ends(scores))
    whole = ",".join(map(str, range(first, last + 1)))
    raise question(
        f"{scores.path} has the shape {scores.shape}, and logits do not show what its axes are",
        f"--class-axis {first} (exclusive classes come first)",
        f"--class-axis {last} (they come last)",
        f"--axis {whole.partition(',')[2]} (channels that may overlap come first)",
        f"--axis {whole} (it is one mask)",
    )


def _leaves_shape_of(mask: CaseFile, scores: CaseFile, axis: int) -> bool:
    rest = CaseAxes(axis, exclusive=True).mask_shape(scores.shape)
    return sorted(squeezed(rest)) == sorted(squeezed(mask.shape))
