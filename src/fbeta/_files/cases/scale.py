"""The scale of a folder's scores: as they are stored, or as shares of their type's maximum."""

from typing import NamedTuple

import numpy as np

from fbeta._base.types import Array
from fbeta._files.cases.file import CaseFile, Files
from fbeta._files.feedback import note
from fbeta._files.options import ReadOptions
from fbeta._input.checks import are_probabilities, check_probabilities

# Integers that nowhere reach this share of their type's maximum are on some other scale,
# such as labels, or bytes in a wider type. So are those that end at exactly 100.
_LEAST_PEAK = 1 / 8
_PER_CENT = 100


class Scale(NamedTuple):
    """Whether the scores must be `probabilities`, and whether it `divides` those in integers."""

    probabilities: bool = False
    divides: bool = False

    def read(self, file: CaseFile) -> Array:
        """The file's scores, which must be finite."""
        if file.palette is not None:
            raise ValueError(f"{file.path} has a palette, so it is a mask; fbeta score takes masks")
        values = file.read()
        if self.divides and values.dtype.kind in "iu":
            values = np.divide(values, np.iinfo(values.dtype).max, dtype=np.float32)
        low, high = float(values.min()), float(values.max())
        if are_probabilities(low, high):
            return values
        if self.probabilities and low >= 0 and high < np.inf:
            raise ValueError(
                f"{file.path} holds {values.dtype} from {low:g} to {high:g}, but probabilities "
                "are floats from 0 to 1, or integers from 0 to their type's maximum; rescale "
                "them, or if these are masks, use fbeta score"
            )
        check_probabilities(values, str(file.path), logits=not self.probabilities)
        return values


def find_scale(files: Files, options: ReadOptions) -> Scale:
    """Integers are divided if they span their type, as the first case usually shows."""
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
    divides = peak >= _LEAST_PEAK * most and peak != _PER_CENT
    if divides:
        note(f"{options.file}: integers were divided by their type's maximum, {most:,}")
    return Scale(options.probabilities, divides)
