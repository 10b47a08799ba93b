"""The labels of a matrix's columns, and finding some among others, however each is written.

Operations on matrices. Those that take any storage (dense, sparse or Dask) ask which here.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from os.path import commonprefix
from typing import Any

import numpy as np
import polars as pl

from fbeta._core.types import Array, Data, Ints
from fbeta._data.conversion import is_lazy, is_sparse
from fbeta._io import size_limits as limits
from fbeta._io.column_names import as_value, meaning, normalise

_WORD_OR_NUMBER = re.compile(r"(?<![^\W_])-\d+|\d+|[^\W\d_]+")


class Numerals(Sequence[str]):
    """The labels "0", "1", "2"... A few bytes can declare millions, so none is stored."""

    def __init__(self, count: int) -> None:
        self._numbers = range(count)

    def __len__(self) -> int:
        return len(self._numbers)

    def __iter__(self) -> Iterator[str]:
        return map(str, self._numbers)

    def __getitem__(self, index: Any) -> Any:
        return str(self._numbers[index])

    def __contains__(self, label: Any) -> bool:
        number = as_value(label)
        return isinstance(number, int) and number in self._numbers


def name_columns(name: str, count: int, classes: Sequence[str] = ()) -> Sequence[str]:
    """The user's names for so many columns of a file, or else their numbers."""
    limits.check_limit(name, count, limits.LABELS, "labels")
    if classes and not len(set(classes)) == len(classes) == count:
        raise ValueError(f"{name} has {count} scores a row, so --classes needs {count} names")
    return list(classes) or Numerals(count)


def as_label_set(labels: Sequence[str]) -> Numerals | set[str]:
    """The labels, for asking whether a normalised one is among them."""
    return labels if isinstance(labels, Numerals) else set(map(normalise, labels))


def find_labels(wanted: Sequence[str], among: Sequence[str], *, exact: bool = False) -> Ints:
    """The index of each label, or -1: by its name, or else by the only one written alike."""
    if isinstance(wanted, Numerals) or isinstance(among, Numerals):
        return _find_numerals(wanted, among, exact)
    found = _find_names(wanted, among, exact)
    if exact or (found >= 0).any():
        return found
    # "class_0" and "class_1" are the labels 0 and 1, provided that this explains every label.
    for pair in ((wanted, distinctive(among)), (distinctive(wanted), among)):
        by_parts = _find_names(*pair, exact)
        if (by_parts >= 0).all():
            return by_parts
    return found


def find_positive(labels: Sequence[str], pos_label: str | None) -> int | None:
    """The index of the positive of two classes, of which the second may be absent; or None."""
    wanted: bool | None = True
    if pos_label is not None:
        (at,) = find_labels([pos_label], labels)
        if at >= 0:
            return int(at)
        wanted = meaning(pos_label)
    meanings = [meaning(_loosely(label)) for label in distinctive(labels)]
    if wanted is None or None in meanings or len(set(meanings)) < len(labels):
        return None
    return meanings.index(wanted) if wanted in meanings else 1


def find_twins(some: Sequence[str], labels: Sequence[str]) -> list[str]:
    """Labels that differ from one of `some` only in case, spacing or a final full stop."""
    stems = [_loosely(label).rstrip(".") for label in some if not label.isdecimal()]
    spellings: dict[str, list[str]] = {stem: [] for stem in stems if stem}
    if not spellings:
        return []  # This spares a pass over what may be millions of numerals.
    for label in labels:
        stem = _loosely(label).rstrip(".")
        if stem in spellings:
            spellings[stem].append(label)
    return next((twins for twins in spellings.values() if len(twins) > 1), [])


def never_found(found: Ints, count: int) -> Ints:
    """Those of so many indices that `found` lacks."""
    times_found = np.bincount(found[found >= 0], minlength=count)
    return np.flatnonzero(times_found[:count] == 0)


def _find_numerals(wanted: Sequence[str], among: Sequence[str], exact: bool) -> Ints:
    """Of millions of numerals, only those that the other side could mean are spelled out."""
    if not isinstance(wanted, Numerals):
        meant = _meant(wanted, among)
        numbers = np.array([*map(int, meant), -1])  # The last is for those that are not found.
        return numbers[_find_names(wanted, meant, exact)]
    found = np.full(len(wanted), -1)
    if isinstance(among, Numerals):
        shared = min(len(wanted), len(among))
        found[:shared] = np.arange(shared)
    else:
        meant = _meant(among, wanted)
        found[list(map(int, meant))] = _find_names(meant, among, exact)
    return found


def _meant(labels: Sequence[str], numerals: Sequence[str]) -> list[str]:
    return [text for text in set(map(_loosely, labels)) if text in numerals]


def _find_names(wanted: Sequence[str], among: Sequence[str], exact: bool) -> Ints:
    found = positions(pl.Series(wanted, dtype=pl.String), among)
    if exact or (found >= 0).all():
        return found
    alike: dict[str, int] = {}
    for at, label in enumerate(map(_loosely, among)):
        alike[label] = -1 if label in alike else at
    for at in np.flatnonzero(found < 0).tolist():
        found[at] = alike.get(_loosely(wanted[at]), -1)
    return found


def _loosely(label: str) -> str:
    """A label without what Transformers ("LABEL_2") and fastText ("__label__cat") put before it."""
    name = re.sub(r"^(__label__|label[\s_-](?=\d+$))", "", normalise(label))
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", " ", name)


def distinctive(labels: Sequence[str]) -> Sequence[str]:
    """The labels without the words at either end that all of them share."""
    words = [_WORD_OR_NUMBER.findall(label) for label in labels]
    start = len(commonprefix(words))  # noqa: RUF071
    end = len(commonprefix([each[::-1] for each in words]))  # noqa: RUF071
    parts = [" ".join(each[start : len(each) - end]) for each in words]
    are_distinct = len(set(parts)) == len(parts)
    return parts if are_distinct and all(parts) else labels


def split_lists(lists: pl.Series) -> tuple[Ints, pl.Series]:
    """The members of all lists, and the row that each came from."""
    lengths = lists.list.len().fill_null(0)
    members = lists.filter(lengths > 0).explode()
    rows = np.repeat(np.arange(len(lists)), lengths.to_numpy().astype(np.intp))
    return rows, members


def vocabulary(labels: pl.Series) -> list[str]:
    """The distinct labels, sorted so that 9 comes before 10."""

    def numbers_first(label: str) -> tuple[float, str]:
        digits = len(label) if label.isdecimal() else np.inf
        return digits, label

    return sorted(labels.unique().to_list(), key=numbers_first)


def positions(values: pl.Series, among: pl.Series | Sequence[str]) -> Ints:
    """The index of each text among distinct ones, or -1."""
    distinct = pl.Series(among, dtype=pl.String).to_frame("text").with_row_index()
    found = values.to_frame("text").join(distinct, on="text", how="left", maintain_order="left")
    # SciPy sets flags on its indices, which fails while Polars owns their memory, writable or not.
    return found["index"].cast(pl.Int64).fill_null(-1).to_numpy().copy()


def factorize(texts: pl.Series) -> tuple[pl.Series, Ints]:
    """The distinct texts in the order of their appearance, and the index of each among those."""
    distinct = texts.unique(maintain_order=True)
    return distinct, positions(texts, distinct)


def stored_entries(matrix: Data) -> Data:
    """True wherever a sparse matrix has an entry, even a zero."""
    stored = matrix.astype(bool)
    stored.data[:] = True
    return stored


def compress(values: Array, rows: Ints, columns: Ints, shape: tuple[int, int]) -> Data:
    """A CSR matrix that stores exactly these entries, zeros too."""
    from scipy import sparse

    return sparse.csr_array((values, (rows, columns)), shape=shape)


def grown(matrix: Data, shape: tuple[int, int]) -> Data:
    """A matrix with empty rows and columns added."""
    if matrix.shape == shape:
        return matrix
    if not is_sparse(matrix):
        more_rows, more_columns = np.subtract(shape, matrix.shape)
        return np.pad(matrix, [(0, more_rows), (0, more_columns)])
    matrix = matrix.copy()
    matrix.resize(shape)
    return matrix


def as_dense(matrix: Data) -> Array:
    return np.asarray(matrix.toarray() if is_sparse(matrix) else matrix)


def move_columns(matrix: Data, columns: Ints, width: int) -> Data:
    """A sparse matrix with each column moved to where `columns` says, or left out for -1."""
    cells = matrix.tocoo()
    moved = columns[cells.col]
    kept = moved >= 0
    shape = (matrix.shape[0], width)
    return compress(cells.data[kept], cells.row[kept], moved[kept], shape)


def map_rows(function: Callable[[Data], Data], values: Data) -> Data:
    """The result of a function that treats each row by itself. Lazy values give a lazy one."""
    if not is_lazy(values):
        return function(values)
    # Dask has to be told the type and the axes of the result, which one made-up row shows.
    row = np.full((1, *values.shape[1:]), 0.5, values.dtype)
    result = function(row)
    lost_axes = range(result.ndim, values.ndim)
    return values.map_blocks(function, meta=result[:0], drop_axis=lost_axes)
