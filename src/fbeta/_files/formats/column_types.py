"""The types of Parquet columns that Polars cannot read, or reads as something else."""

import polars as pl

_DECIMAL_DIGITS = 38


def is_readable(dtype: pl.DataType) -> bool:
    """Whether Polars can hold values of this type."""
    return not any(
        isinstance(part, pl.Decimal) and part.precision > _DECIMAL_DIGITS for part in _parts(dtype)
    )


def check_readable(file: str, column: str, dtype: pl.DataType) -> None:
    """Refuse a column that can be neither used nor copied."""
    if not is_readable(dtype):
        raise ValueError(
            f"{file}, column {column!r}: decimals of more than {_DECIMAL_DIGITS} digits cannot "
            "be read or copied; store the column as text, or leave it out"
        )


def unwrapped(cells: pl.Series, file: str = "the input") -> pl.Series:
    """A column without its extension type: a tensor as an array, and JSON as text.

    It is refused if its stored values stand for others, as a period's number does.
    """
    if coded := _coded_types(cells.dtype):
        column = f"column {cells.name!r}" if cells.name else "a column"
        raise ValueError(
            f"{file}, {column}: a {coded[0]} can only be copied to .parquet; "
            "for anything else, store the column as text"
        )
    if not isinstance(cells.dtype, pl.BaseExtension):
        return cells
    return cells.alias("").ext.storage().alias(cells.name)


def stand_in(height: int) -> pl.Series:
    """Cells that no rule takes for scores, labels or ids."""
    return pl.repeat("(not read)", height, eager=True)


def sample_column(cells: pl.Series) -> pl.Series:
    """A column's first cells, in a form that always has Python values."""
    if _coded_types(cells.dtype):
        return stand_in(len(cells))
    if isinstance(cells.dtype, pl.Datetime):
        return cells.to_physical().cast(pl.Datetime(cells.dtype.time_unit)).cast(pl.String)
    if cells.dtype == pl.Date:
        return cells.cast(pl.String)
    return unwrapped(cells)


def widened(file: str, cells: pl.Series, dtype: pl.DataType) -> pl.Series:
    """One file's column in the type of all the files, unless that would change its values."""
    if cells.dtype == dtype:
        return cells
    cast = cells.cast(dtype)
    if cells.dtype.is_integer() and dtype.is_float():
        restored = cast.cast(cells.dtype, strict=False)
        if not restored.equals(cells):
            raise ValueError(
                f"{file}, column {cells.name!r}: some files have floats, and others whole numbers "
                "with more digits than floats keep; store the column in one type"
            )
    return cast


def _coded_types(dtype: pl.DataType) -> list[str]:
    """Arrow's own extensions store their values as they are. Those of pandas do not."""
    names = (part.ext_name() for part in _parts(dtype) if isinstance(part, pl.BaseExtension))
    return [name for name in names if not name.startswith("arrow.")]


def _parts(dtype: object) -> list[object]:
    """A type, and all those within it."""
    inner: list[object] = []
    if isinstance(dtype, pl.List | pl.Array):
        inner = [dtype.inner]
    elif isinstance(dtype, pl.Struct):
        inner = [field.dtype for field in dtype.fields]
    return [dtype, *(part for each in inner for part in _parts(each))]
