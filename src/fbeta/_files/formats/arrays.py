"""Named arrays of any shape: what a file holds, if it is not a table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fbeta._base.messages import listing
from fbeta._base.types import Array
from fbeta._files.feedback import note
from fbeta._files.formats.table import FrameTable, MatrixTable, Table
from fbeta._files.names import LABEL, Role, bare
from fbeta._files.numerals import name_columns
from fbeta._files.options import Dialect

_MORE_NAMES = {"score": ("pred", "preds"), "label": ("mask", "masks"), "prediction": ()}


@dataclass(frozen=True)
class Arrays:
    """The arrays of one file, by name."""

    name: str
    arrays: dict[str, Array]

    def named(self, key: str, flag: str) -> Array:
        """The array that a flag names."""
        if key not in self.arrays:
            raise ValueError(f"{flag} is {key!r}, but {self.name} has {listing(self.arrays)}")
        return self.arrays[key]

    def find(self, role: Role, given: Sequence[str], *, alone: bool = True) -> Array:
        """The array that plays a part. With `alone`, a file's only array does."""
        if len(given) > 1:
            raise ValueError(f"{role.flag} names one array of {self.name}, not {listing(given)}")
        if given:
            return self.named(given[0], role.flag)
        if alone and len(self.arrays) == 1:
            return next(iter(self.arrays.values()))
        usual = [key for key in self.arrays if bare(key) in {*role.names, *_MORE_NAMES[role.noun]}]
        if len(usual) != 1:
            truth = ", or give --truth FILE" if role is LABEL and not alone else ""
            raise ValueError(
                f"{self.name} has {listing(self.arrays)}: "
                f"name the {role.noun}s with {role.flag}{truth}"
            )
        note(f"{self.name}: {role.noun}s from the array {usual[0]!r}")
        return self.arrays[usual[0]]

    def as_table(self, role: Role, given: Sequence[str], labels: Sequence[str] = ()) -> Table:
        """A vector or matrix as a table, to be matched with one by position."""
        array = self.find(role, given)
        if array.ndim == 1:
            frame = pl.DataFrame({role.noun: for_polars(self.name, array)})
            return FrameTable(self.name, frame, Dialect())
        if array.ndim > 2 or array.dtype.kind not in "biuf":
            raise ValueError(
                f"{self.name} is a {array.dtype} array of shape {array.shape}, "
                "which only another array can match"
            )
        return MatrixTable(self.name, array, name_columns(self.name, array.shape[1], labels))


def for_polars(name: str, vector: Array) -> Array:
    """A vector from the file `name`, in a type that Polars takes."""
    if vector.dtype.kind == "S":
        try:
            return np.char.decode(vector, "utf-8")
        except UnicodeError:
            raise ValueError(f"{name} holds bytes that are not UTF-8 text") from None
    if vector.dtype.kind == "U":
        return vector.astype(str)
    if vector.dtype.char == "e":
        return vector.astype(np.float32)
    return vector.astype(vector.dtype.newbyteorder("="))
