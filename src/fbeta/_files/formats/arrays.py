"""Named arrays of any shape: what a file holds, if it is not a table."""

from collections.abc import Collection, Sequence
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
        _check_named(self.name, self.arrays, key, flag)
        return self.arrays[key]

    def without(self, key: str | None) -> "Arrays":
        """The arrays other than one that has a part already."""
        return Arrays(self.name, {name: self.arrays[name] for name in self.arrays if name != key})

    def find(self, role: Role, given: Sequence[str], *, alone: bool = True) -> Array:
        """The array that plays a part. With `alone`, a file's only array does."""
        key = array_key(self.name, self.arrays, role, given, alone=alone)
        if not given and not (alone and len(self.arrays) == 1):
            note(f"{self.name}: {role.noun}s from the array {key!r}")
        return self.arrays[key]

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


def array_key(
    name: str, keys: Collection[str], role: Role, given: Sequence[str], *, alone: bool
) -> str:
    """The one of a file's arrays that a flag names, or else that has a usual name for the part."""
    if len(given) > 1:
        raise ValueError(f"{role.flag} names one array of {name}, not {listing(given)}")
    if given:
        _check_named(name, keys, given[0], role.flag)
        return given[0]
    if alone and len(keys) == 1:
        return next(iter(keys))
    usual = [key for key in keys if bare(key) in {*role.names, *_MORE_NAMES[role.noun]}]
    if len(usual) != 1:
        truth = ", or give --truth FILE" if role is LABEL and not alone else ""
        raise ValueError(
            f"{name} has {listing(keys)}: name the {role.noun}s with {role.flag}{truth}"
        )
    return usual[0]


def _check_named(name: str, keys: Collection[str], key: str, flag: str) -> None:
    if key not in keys:
        raise ValueError(f"{flag} is {key!r}, but {name} has {listing(keys)}")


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
