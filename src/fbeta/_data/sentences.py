"""Sentences, as ragged lists or padded arrays, laid end to end without the tokens to skip.

A *token* is any entry of the user's sentences. A *word* is a token that has a tag, which padding
and the later pieces of a word do not. A flat input is one sentence, with a row for each token.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count, filterfalse, islice, pairwise
from typing import NamedTuple

import numpy as np

from fbeta._core.messages import argument, plain
from fbeta._core.sets import parse_axes
from fbeta._core.types import Array, Bools, Data, Ints
from fbeta._data.backends import open_array
from fbeta._data.backends.backend import Backend
from fbeta._data.classes import parse_class_axis
from fbeta._data.conversion import (
    Names,
    as_array,
    as_numbers,
    column_names,
    describe_entry,
    dimensions,
    factorize,
    has_method,
    is_lazy,
    match_columns,
    numeric_vector,
)

_GLANCE = 8  # So many of the first entries show what kind of data they are.


@dataclass(frozen=True)
class Sentences:
    """How a user's tokens are laid out."""

    sizes: Ints
    shape: tuple[int, ...] | None  # A list of sentences has none.

    @classmethod
    def of_shape(cls, shape: tuple[int, ...], name: str) -> "Sentences":
        if len(shape) > 2:
            raise ValueError(
                f"{name} must be sentences of tokens, but these have the shape {shape}"
            )
        return cls(np.full(shape[:-1] or 1, shape[-1]), shape)

    @property
    def is_flat(self) -> bool:
        return self.shape is not None and len(self.shape) == 1

    @property
    def row_count(self) -> int:
        return int(self.sizes[0]) if self.is_flat else len(self.sizes)

    @cached_property
    def of_each_token(self) -> Ints:
        return np.arange(len(self.sizes)).repeat(self.sizes)

    def place(self, token: int) -> tuple[int, ...]:
        """Return the user's index of a token."""
        sentence = int(self.of_each_token[token])
        return (token,) if self.is_flat else (sentence, token - int(self.sizes[:sentence].sum()))

    def check_matches(self, other: "Sentences", name: str, other_name: str) -> None:
        if len(self.sizes) != len(other.sizes):
            counts = f"{len(self.sizes)} and {len(other.sizes)}"
            raise ValueError(
                f"{name} and {other_name} differ in their number of sentences: {counts}"
            )
        for at in np.flatnonzero(self.sizes != other.sizes)[:1]:
            index = "" if self.is_flat else f"[{at}]"
            raise ValueError(
                f"{name}{index} has {self.sizes[at]} tokens, but {other_name}{index} has "
                f"{other.sizes[at]}"
            )


@dataclass(frozen=True)
class Words:
    """The tokens of some sentences that are words."""

    sentences: Sentences
    is_word: Bools

    @property
    def rows(self) -> Ints:
        """The row of each word."""
        if self.sentences.is_flat:
            return np.flatnonzero(self.is_word)
        return self.sentences.of_each_token[self.is_word]

    @cached_property
    def is_first(self) -> Bools:
        """Which words open a sentence."""
        return np.asarray(np.diff(self.sentences.of_each_token[self.is_word], prepend=-1) > 0)

    @property
    def are_in_pieces(self) -> bool:
        """Whether any tokens are skipped between the words of a sentence."""
        follows_a_gap = np.diff(np.flatnonzero(self.is_word), prepend=-1) > 1
        return bool(np.any(follows_a_gap & ~self.is_first))

    def restore(self, of_words: Array, background: Array) -> Data:
        """Lay out the words' values as the user's tokens were, with the `background` between."""
        of_tokens = np.empty((len(self.is_word), *of_words.shape[1:]), of_words.dtype)
        of_tokens[:] = background
        of_tokens[self.is_word] = of_words
        if self.sentences.shape is not None:
            return of_tokens.reshape(self.sentences.shape + of_words.shape[1:])
        # seqeval takes only lists of tags.
        listed = of_tokens.tolist() if of_tokens.ndim == 1 else of_tokens
        edges = [0, *self.sentences.sizes.cumsum().tolist()]
        return [listed[start:stop] for start, stop in pairwise(edges)]


class TokenLabels(NamedTuple):
    """The label of each token, as its position among the `distinct` ones."""

    name: str
    sentences: Sentences
    distinct: list[Hashable]
    codes: Ints

    def are_among(self, labels: Iterable[Hashable]) -> Bools:
        wanted = set(labels)
        marks = np.array([label in wanted for label in self.distinct], bool)
        return marks[self.codes] if marks.any() else np.zeros(len(self.codes), bool)

    def describe(self, token: int) -> str:
        label = self.distinct[self.codes[token]]
        return describe_entry(self.name, self.sentences.place(token), label)


def join_labels(data: Data, name: str) -> TokenLabels:
    """Lay the labels of sentences end to end."""
    rows = _listed_sentences(data, item_axes=0)
    if rows is None:
        array = as_array(data, name)
        distinct, codes = factorize(array, name)
        sentences = Sentences.of_shape(array.shape, name)
        return TokenLabels(name, sentences, distinct.tolist(), codes.ravel())

    if not set(map(type, rows)) <= {list, tuple}:
        rows = [as_array(row, f"{name}[{at}]").tolist() for at, row in enumerate(rows)]
    sizes = np.fromiter(map(len, rows), np.intp, len(rows))
    # No line of Python runs for a token, and no array of text is made.
    numbers: dict[Hashable, int] = defaultdict(count().__next__)
    numbered = map(numbers.__getitem__, chain.from_iterable(rows))
    try:
        codes = np.fromiter(numbered, np.intp, sizes.sum())
    except TypeError:
        raise TypeError(
            f"{name} must have one tag for each token, and not a list; "
            "take the argmax of scores, or the labels of a Decision"
        ) from None
    return TokenLabels(name, Sentences(sizes, None), list(map(plain, numbers)), codes)


def join_scores(data: Data, name: str, class_axis: object) -> tuple[Sentences, Backend, int]:
    """Lay the scores of sentences end to end, with a row a token and a column a tag.

    Also return the tags' axis as counted from the end, which suits one sentence as well as many.
    """
    rows = _listed_sentences(data, item_axes=1)
    if rows is None:
        scores = open_array(data, name)
        axis = parse_class_axis(scores, class_axis)
        by_token = np.moveaxis(scores.dense(), axis.position, -1)
        sentences = Sentences.of_shape(by_token.shape[:-1], name)
        from_the_end = _tags_axis(class_axis, by_token.ndim)
        joined = open_array(by_token.reshape(-1, axis.size), name)
        return sentences, joined.named(scores.columns if from_the_end == -1 else None), from_the_end

    from_the_end = _tags_axis(class_axis, 3)
    columns = column_names(rows[0]) if from_the_end == -1 else None
    arrays = [_sentence_scores(row, f"{name}[{at}]", columns) for at, row in enumerate(rows)]
    width = next(array.shape[from_the_end] for array in arrays if array.ndim > 1)
    for at, array in enumerate(arrays):
        if array.size and (array.ndim != 2 or array.shape[from_the_end] != width):
            raise ValueError(
                f"{name}[{at}] needs {width} scores for each token, but has the shape {array.shape}"
            )
    parts = [(array if from_the_end == -1 else array.T).reshape(-1, width) for array in arrays]
    sentences = Sentences(np.array([len(part) for part in parts]), None)
    return sentences, open_array(np.concatenate(parts), name).named(columns), from_the_end


def _sentence_scores(data: Data, name: str, columns: Names | None) -> Array:
    """Convert one sentence's scores. Those of a frame are put in the order of the `columns`."""
    if _is_series(data):  # pandas reads a list of lists from Parquet as a vector of vectors.
        data = list(data)
    array = as_numbers(data, name)
    return array if columns is None else match_columns(array, column_names(data), columns, name)


def words_where(sentences: Sentences, where: Data, name: str) -> Words:
    """Return the words that a user's ``where`` marks. Without it, every token is a word."""
    if where is None:
        return Words(sentences, np.ones(sentences.sizes.sum(), bool))
    marks = join_labels(where, "where")
    marks.sentences.check_matches(sentences, "where", name)
    for token in np.flatnonzero(~marks.are_among([False, True]))[:1]:
        raise ValueError(f"where must be True or False for each token, but {marks.describe(token)}")
    return Words(sentences, marks.are_among([True]))


def scores_of_words(scores: Backend, words: Words) -> Backend:
    """Keep the words' scores, which must be finite. Those of other tokens may be anything."""
    by_token = scores.dense()
    for token in np.flatnonzero(words.is_word & ~np.isfinite(by_token).all(axis=1))[:1]:
        fault = describe_entry(scores.name, words.sentences.place(token), by_token[token].tolist())
        raise ValueError(f"{scores.name} must be finite, but {fault}")
    # The name tells that the place of any later fault counts only words.
    return open_array(by_token[words.is_word], f"the words' {scores.name}")


def distinct_texts(data: Data) -> set[Hashable]:
    """Return the labels of sentences if they are text. Any other data cost only a glance."""
    if not _begins_with_text(data):
        return set()
    rows = _listed_sentences(data, item_axes=0)
    if rows is None:
        return set(data if isinstance(data, list) else as_array(data, "y_true").ravel().tolist())
    with suppress(TypeError):  # Whoever reads them says what is wrong.
        return set(chain.from_iterable(rows))
    return set()


def _begins_with_text(data: Data) -> bool:
    if isinstance(data, str | bytes):
        return True
    if isinstance(data, int | float) or numeric_vector(data) is not None:
        return False
    if isinstance(data, np.ndarray):
        return data.dtype.kind in "OSUT" and any(map(_begins_with_text, data.flat[:_GLANCE]))
    return any(map(_begins_with_text, _first_entries(data)))


def _first_entries(data: Data) -> list[Data]:
    """Return the first entries of a list or of a table's column, apart from empty sentences."""
    if has_method(data, "to_pylist"):
        data = data[:_GLANCE].to_pylist()
    elif isinstance(data, str | bytes) or not (isinstance(data, Sequence) or _is_series(data)):
        return []
    return list(islice(filterfalse(_is_empty_sentence, data), _GLANCE))


def _is_empty_sentence(entry: Data) -> bool:
    return (
        isinstance(entry, list | tuple | np.ndarray) and dimensions(entry) == 1 and not len(entry)
    )


def _is_series(data: Data) -> bool:
    """Tell whether this is a column of pandas or Polars, or a vector of Python's objects."""
    if isinstance(data, np.ndarray):
        return data.dtype == object and data.ndim == 1
    return has_method(data, "to_list") and not is_lazy(data)


def _listed_sentences(data: Data, item_axes: int) -> Sequence[Data] | None:
    """Return the sentences of a list or a column; or None for an array, or for one sentence.

    What each token has spans so many `item_axes`.
    """
    entries = _first_entries(data)
    if not any(dimensions(each) > item_axes or _holds_rows(each, item_axes) for each in entries):
        return None
    for method in ("to_pylist", "to_list"):
        if has_method(data, method):
            return list(getattr(data, method)())
    return list(data)


def _holds_rows(entry: Data, item_axes: int) -> bool:
    """Tell whether a column's cell is a list of lists, whose shape shows only the outer one."""
    return item_axes == 1 and any(map(dimensions, _first_entries(entry)))


def _tags_axis(class_axis: object, ndim: int) -> int:
    (position,) = parse_axes(class_axis, ndim, "class_axis")
    if position < ndim - 2:
        raise ValueError(f"{argument('class_axis')} cannot be 0, which is the axis of sentences")
    return position - ndim
