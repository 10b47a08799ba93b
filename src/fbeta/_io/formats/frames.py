"""Polars frames whose columns may have any name, any mixture of values, and be very many."""

import json
import re
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

_TYPES = {str: pl.String, bool: pl.Boolean, int: pl.Int64, float: pl.Float64, datetime: pl.Datetime}
_PATTERN = re.compile(r"\*|\^.*\$", re.DOTALL)

EXACT_FLOATS = 2**53  # Every whole number below this is a float64.


class Rows(pl.DataFrame):
    """Some rows of a table. Polars looks a series up by its name, even if that is a pattern."""

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return self.by_name[key]
        return super().__getitem__(key)

    @cached_property
    def by_name(self) -> dict[str, pl.Series]:
        columns = self.to_dict()
        for name in filter(_PATTERN.fullmatch, self.columns):
            columns[name] = columns[name].alias("")
        return columns


def as_series(values: list[Any]) -> pl.Series:
    """Python's values in the type that all of them have, or else as text and JSON."""
    kind = _common_type(values)
    if kind in _TYPES:
        return pl.Series(values, dtype=_TYPES[kind])
    texts = [None if value is None else as_cell(value) for value in values]
    return pl.Series(texts, dtype=pl.String)


def _common_type(values: list[Any]) -> type:
    """The type that holds every value exactly, which may be no narrower than `object`."""
    types = set(map(type, values)) - {type(None)}
    if int in types:
        largest = max(abs(value) for value in values if isinstance(value, int))
        if types == {int, float} and largest < EXACT_FLOATS:
            return float
        if largest >= 2**63:
            return object
    return types.pop() if len(types) == 1 else object


def as_cell(value: object) -> str:
    if isinstance(value, list | dict | bool):
        return json.dumps(value, ensure_ascii=False)
    return str(value)


def all_cells(frame: pl.DataFrame) -> pl.Series:
    """The columns end to end. Polars plans a query for each column, which is slow in wide ones."""
    texts = (column if column.dtype == pl.String else column.cast(pl.String) for column in frame)
    return pl.concat(texts, rechunk=True).alias("")


def is_blank(frame: pl.DataFrame) -> pl.Series:
    """Which rows have nothing but spaces in any cell."""
    is_empty = all_cells(frame).str.strip_chars().fill_null("") == ""
    by_column = is_empty.to_numpy().reshape(frame.width, frame.height)
    return pl.Series(np.all(by_column, axis=0))


def has_a_full_column(frame: pl.DataFrame) -> bool:
    """A quick test, which spares most frames the search for blank rows."""
    types = frame.dtypes
    numbers_first = sorted(range(frame.width), key=lambda at: isinstance(types[at], pl.String))
    for column in map(frame.to_series, numbers_first):
        if column.null_count():
            continue
        # White space sorts before "!", the first visible character.
        if column.dtype != pl.String or str(column.min()) >= "!":
            return True
    return False
