"""The scale of a case's scores: what stands for a probability of 1."""

from typing import NamedTuple

import numpy as np

from fbeta._core.types import Array
from fbeta._data.checks import are_probabilities, check_probabilities
from fbeta._io.masks.file import CaseFile, Files
from fbeta._io.options import ReadOptions

# Integers that end below this are labels, and those that end at one of these are on its scale.
_LEAST_PEAK = 10
_OTHER_FULL_SCALES = (100, 1000, 1023, 4095, 10_000)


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
        low = float(values.min())
        high = float(values.max())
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
        peak = max(peak, int(values.max()))
        if peak > np.iinfo(values.dtype).max / 2:  # No later file can change the answer.
            break
    # Bytes that were saved in a wider type leave its highest byte empty.
    least = max(_LEAST_PEAK, 256 ** (values.itemsize - 1))
    divides = peak >= least and peak not in _OTHER_FULL_SCALES
    return Scale(options.probabilities, divides)
