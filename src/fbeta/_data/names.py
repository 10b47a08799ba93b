"""The names of a frame's columns and rows, by which arrays are matched."""

from collections.abc import Hashable
from typing import TypeAlias

import numpy as np

from fbeta._core.messages import listing, plain
from fbeta._core.types import Array, Data, Ints
from fbeta._data.conversion import dimensions, has_method, is_pandas
from fbeta._data.dask_order import check_same_order

Names: TypeAlias = tuple[Hashable, ...]


def column_names(data: Data) -> Names | None:
    """A data frame's column names; None for anything else."""
    if dimensions(data) != 2:
        return None
    # An Arrow table's `columns` are its data.
    columns = (
        data.column_names if has_method(data, "column_names") else getattr(data, "columns", None)
    )
    if columns is None:
        return None
    names = tuple(name if type(name) is int else str(name) for name in map(plain, columns))
    if len(set(names)) < len(names):
        repeated = dict.fromkeys(name for name in names if names.count(name) > 1)
        raise ValueError(f"column names must differ, but {listing(repeated)} is repeated")
    return names


def are_unnamed(names: Names | None) -> bool:
    """Whether there are no names, or only pandas' default 0, 1, 2..."""
    return names is None or names == tuple(range(len(names)))


def match_columns(array: Array, have: Names | None, want: Names | None, name: str) -> Array:
    """The columns named `have`, in the order `want`; unchanged unless both are known."""
    if have is None or want is None or have == want:
        return array
    position = {column: index for index, column in enumerate(have)}
    absent, extra = [column for column in want if column not in position], set(have) - set(want)
    if absent or extra:
        if are_unnamed(have) or are_unnamed(want):
            return array
        faults = [f"lacks {listing(absent)}"] if absent else []
        faults += [f"also has {listing(c for c in have if c in extra)}"] if extra else []
        raise ValueError(
            f"columns are matched by name, but {name} {' and '.join(faults)}; "
            "rename or select its columns, or pass an array to match by position"
        )
    return array[:, [position[column] for column in want]]


def known_columns(shape: tuple[int, ...], have: Names | None, known: Names | None) -> Ints:
    """For each column of new scores, its position among those that something was fitted to."""
    positions = np.arange(shape[-1])[None]
    return np.argsort(match_columns(positions, have, known, "scores")[0])


def check_same_index(**arguments: Data) -> None:
    """Refuse pandas or Dask objects whose rows position would mispair."""
    indexes = [(name, data.index) for name, data in arguments.items() if is_pandas(data)]
    for name, index in indexes[1:]:
        first, reference = indexes[0]
        if len(index) == len(reference) and not index.equals(reference):
            raise ValueError(
                f"{first} and {name} have different pandas indexes; align them with "
                f"{name}.loc[{first}.index], or pass {name}.to_numpy() to pair rows by position"
            )
    check_same_order(arguments)
