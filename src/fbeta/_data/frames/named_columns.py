"""Finding the columns that a call names, and reading those of an eager frame."""

from collections import Counter
from collections.abc import Sequence
from numbers import Integral

import narwhals as nw
import numpy as np

from fbeta._core.messages import listing
from fbeta._core.types import Data
from fbeta._data.arguments import Arguments
from fbeta._data.conversion import as_array, dimensions

# The keywords that have a value for each row, or a tuple of several such.
_BY_ROW = ("by", "sample_weight", "groups", "at_most_one")


def is_in_engine(data: Data) -> bool:
    """Tell whether ``data`` is a lazy frame, and not an eager one. Anything else is refused."""
    frame = nw.from_native(data, pass_through=True)
    if not isinstance(frame, nw.DataFrame | nw.LazyFrame):
        raise TypeError(
            "data must be a data frame, as of pandas, Polars, DuckDB or Spark, not "
            + type(data).__name__
        )
    return isinstance(frame, nw.LazyFrame)


def is_name(given: object) -> bool:
    """Tell whether this could name one column. pandas numbers those that have no other name."""
    return isinstance(given, str | Integral)


def find_columns(columns: Sequence[str], given: Data, name: str) -> list[int]:
    """Return the position of the column, or of each column, that the argument `name` names."""
    names = list(given) if dimensions(given) == 1 else [given]
    if not (names and all(map(is_name, names))):
        raise TypeError(
            f"with data, {name} must be a column's name or a list of them, not "
            + type(given).__name__
        )
    positions = {column: position for position, column in enumerate(columns)}
    if absent := [each for each in names if each not in positions]:
        raise ValueError(
            f"{name} names {listing(absent)}, but data has the columns {listing(columns, 20)}"
        )
    counts = Counter(columns)
    if repeated := [each for each in names if counts[each] > 1]:
        raise ValueError(
            f"{name} names {listing(repeated)}, but data has several such columns; rename or drop "
            "the others"
        )
    return [positions[each] for each in names]


def find_values(columns: Sequence[str], given: Data, name: str) -> list[int]:
    """Do the same for scores or predictions, whose columns give the labels their names."""
    positions = find_columns(columns, given, name)
    if len(set(positions)) < len(positions):
        raise ValueError(f"{name} names a column twice: {listing(given, 20)}")
    return positions


def read_columns(
    data: Data, y_true: Data, values: Data, name: str, arguments: Arguments
) -> tuple[Data, Data, Arguments]:
    """Put an eager frame's columns in the place of their names. The values are called `name`."""
    frame = nw.from_native(data, eager_only=True)
    columns = frame.columns

    def read(given: Data, keyword: str) -> Data:
        if isinstance(given, tuple) and all(map(is_name, given)):
            return tuple(read(each, keyword) for each in given)
        if not is_name(given):
            return given
        (position,) = find_columns(columns, given, keyword)
        return frame[:, position].to_native()

    truth = [frame[:, at].to_native() for at in find_columns(columns, y_true, "y_true")]
    positions = find_values(columns, values, name)
    # The truth loses its names, so that its columns pair with the values' by position.
    return (
        truth[0] if is_name(y_true) else np.column_stack([as_array(y, "y_true") for y in truth]),
        frame[:, positions[0] if is_name(values) else positions].to_native(),
        arguments._replace(**{key: read(getattr(arguments, key), key) for key in _BY_ROW}),
    )
