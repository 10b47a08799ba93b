"""How files spell labels and numbers, and how to find a label under another spelling."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from os.path import commonprefix
from typing import Any

import numpy as np
import polars as pl

from fbeta._core.types import Ints
from fbeta._io import size_limits

_WORD_OR_NUMBER = re.compile(r"(?<![^\W_])-\d+|\d+|[^\W\d_]+")
NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*%?")
_SCIENTIFIC = re.compile(r"[-+]?\d([.,]\d+)?e[-+]\d+")
_WHOLE_NUMBER = re.compile(r"\+?(-?\d+)(?:[.,]0+)?")


def words_of(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Other tools write these where a value is missing, and people write the rest for "no labels".
MISSING = words_of("na n/a #n/a <na> nan null \\n")
USUAL_VOID = words_of("-100 -1 255")
PLACEHOLDERS = MISSING | words_of("none (none) <none> nil empty - -- – — ? . [] {} () set()")
# Spreadsheets write TRUE and FALSE in their user's language. Transformers calls the classes of a
# model that has no other names LABEL_0 and LABEL_1.
_YES = words_of("1 255 true t yes y positive pos wahr vrai verdadero vero label_1")
_NO = words_of("0 -1 false f no n negative neg falsch faux falso label_0")


@lru_cache(maxsize=1 << 12)
def normalise(label: str | None) -> str:
    """Return a form in which a label's spellings agree: in case, spaces, and 1 against 1.0."""
    text = unicodedata.normalize("NFKC", str(label)).strip().casefold().replace("−", "-")
    if _SCIENTIFIC.fullmatch(text):  # As numpy.savetxt writes whole numbers too.
        text = repr(float(text.replace(",", ".")))
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text


@lru_cache(maxsize=1 << 12)
def meaning(label: str | None) -> bool | None:
    """Return True for 1, yes and the like, False for their opposites, and otherwise None."""
    word = normalise(label)
    if word in _YES:
        return True
    return False if word in _NO else None


def identity(label: str | None) -> str | bool:
    """Return what all spellings of a label share, counting "yes" as a spelling of 1."""
    truth = meaning(label)
    return normalise(label) if truth is None else truth


def as_value(label: str | None) -> Any:
    """Return a label as an integer if it is written as one, and otherwise unchanged."""
    return int(label) if label and re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) else label


def as_number(cell: str) -> float:
    value = float(cell.rstrip("%").replace(",", ".").replace("−", "-"))
    return value / 100 if cell.endswith("%") else value


@lru_cache(maxsize=1 << 12)
def is_fraction(cell: str) -> bool:
    """Return whether a cell is a number but not a whole one, and so is no label or id."""
    return bool(NUMBER.fullmatch(cell)) and not normalise(cell).lstrip("-").isdecimal()


class Numerals(Sequence[str]):
    """The labels "0", "1", "2" and so on. A few bytes can declare millions, so none is stored."""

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
    """Return the labels of a file's `count` columns: the user's `classes`, or else numerals."""
    size_limits.check_limit(name, count, size_limits.LABELS, "labels")
    if classes and not len(set(classes)) == len(classes) == count:
        raise ValueError(f"{name} has {count} scores a row, so --classes needs {count} names")
    return list(classes) or Numerals(count)


def as_label_set(labels: Sequence[str]) -> Numerals | set[str]:
    """Return a container in which normalised labels can be looked up."""
    return labels if isinstance(labels, Numerals) else set(map(normalise, labels))


def find_labels(wanted: Sequence[str], among: Sequence[str], *, exact: bool = False) -> Ints:
    """Return the index of each label, or -1. Unless `exact`, a unique loose match will do."""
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


def _find_names(wanted: Sequence[str], among: Sequence[str], exact: bool) -> Ints:
    found = find_texts(pl.Series(wanted, dtype=pl.String), among)
    if exact or (found >= 0).all():
        return found
    alike: dict[str, int] = {}
    for at, label in enumerate(map(_loose_form, among)):
        alike[label] = -1 if label in alike else at
    for at in np.flatnonzero(found < 0).tolist():
        found[at] = alike.get(_loose_form(wanted[at]), -1)
    return found


def _find_numerals(wanted: Sequence[str], among: Sequence[str], exact: bool) -> Ints:
    """Match with numerals, spelling out only those that the other side could mean."""
    if not isinstance(wanted, Numerals):
        meant = _numerals_among(wanted, among)
        numbers = np.array([*map(int, meant), -1])  # The last is for those that are not found.
        return numbers[_find_names(wanted, meant, exact)]
    found = np.full(len(wanted), -1)
    if isinstance(among, Numerals):
        shared = min(len(wanted), len(among))
        found[:shared] = np.arange(shared)
    else:
        meant = _numerals_among(among, wanted)
        found[list(map(int, meant))] = _find_names(meant, among, exact)
    return found


def _numerals_among(labels: Sequence[str], numerals: Sequence[str]) -> list[str]:
    return [text for text in set(map(_loose_form, labels)) if text in numerals]


def _loose_form(label: str) -> str:
    """Drop the prefixes of Transformers ("LABEL_2") and fastText, and unify word separators."""
    name = re.sub(r"^(__label__|label[\s_-](?=\d+$))", "", normalise(label))
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", " ", name)


def distinctive(labels: Sequence[str]) -> Sequence[str]:
    """Strip the words that all labels share at either end, if that leaves them distinct."""
    words = [_WORD_OR_NUMBER.findall(label) for label in labels]
    start = len(commonprefix(words))  # noqa: RUF071
    end = len(commonprefix([each[::-1] for each in words]))  # noqa: RUF071
    parts = [" ".join(each[start : len(each) - end]) for each in words]
    are_distinct = len(set(parts)) == len(parts)
    return parts if are_distinct and all(parts) else labels


def find_positive(labels: Sequence[str], pos_label: str | None) -> int | None:
    """Return the index of the positive of two classes, or None if that is unclear.

    If `labels` has only the negative class, the result is 1.
    """
    wanted: bool | None = True
    if pos_label is not None:
        (at,) = find_labels([pos_label], labels)
        if at >= 0:
            return int(at)
        wanted = meaning(pos_label)
    meanings = [meaning(_loose_form(label)) for label in distinctive(labels)]
    if wanted is None or None in meanings or len(set(meanings)) < len(labels):
        return None
    return meanings.index(wanted) if wanted in meanings else 1


def find_twins(some: Sequence[str], labels: Sequence[str]) -> list[str]:
    """Return labels that differ from one of `some` only in case, spacing or a final full stop."""
    stems = [_loose_form(label).rstrip(".") for label in some if not label.isdecimal()]
    spellings: dict[str, list[str]] = {stem: [] for stem in stems if stem}
    if not spellings:
        return []  # This spares a pass over what may be millions of numerals.
    for label in labels:
        stem = _loose_form(label).rstrip(".")
        if stem in spellings:
            spellings[stem].append(label)
    return next((twins for twins in spellings.values() if len(twins) > 1), [])


def missing_indices(found: Ints, count: int) -> Ints:
    times_found = np.bincount(found[found >= 0], minlength=count)
    return np.flatnonzero(times_found[:count] == 0)


def encode_labels(texts: pl.Series) -> tuple[list[str], Ints]:
    """Return the distinct texts, sorted so that 9 comes before 10, and each text's index."""

    def numbers_first(label: str) -> tuple[float, str]:
        digits = len(label) if label.isdecimal() else np.inf
        return digits, label

    labels = sorted(texts.unique().to_list(), key=numbers_first)
    return labels, find_texts(texts, labels)


def factorize_texts(texts: pl.Series) -> tuple[pl.Series, Ints]:
    """Return the distinct texts in order of appearance, and each text's index."""
    distinct = texts.unique(maintain_order=True)
    return distinct, find_texts(texts, distinct)


def find_texts(values: pl.Series, among: pl.Series | Sequence[str]) -> Ints:
    """Return the index of each text among distinct ones, or -1."""
    distinct = pl.Series(among, dtype=pl.String).to_frame("text").with_row_index()
    found = values.to_frame("text").join(distinct, on="text", how="left", maintain_order="left")
    # SciPy sets flags on its indices, which fails while Polars owns their memory, writable or not.
    return found["index"].cast(pl.Int64).fill_null(-1).to_numpy().copy()
