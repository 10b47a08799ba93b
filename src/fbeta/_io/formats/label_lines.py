"""The `label:score` lines of extreme classifiers and fastText, and truth as lines of labels."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from fbeta._core.types import Ints
from fbeta._io import size_limits
from fbeta._io.column_names import USUAL, bare
from fbeta._io.feedback import shorten
from fbeta._io.formats.source import Probe, lines_of
from fbeta._io.formats.table import (
    LOSES_DIGITS,
    ArrayTable,
    FrameTable,
    are_rounded,
    parse_numbers,
    split_lists,
)
from fbeta._io.label_names import encode_labels, name_columns

_SAMPLED_LENGTH = 2000
_TOKEN = r"[^\s,]+"
_PAIR = re.compile(r"[^\s,;\"|]+:[-+]?\.?\d[\d.eE+-]*%?")
_FASTTEXT_PAIR = re.compile(r"(__label__\S+) (?=\d)")
_FASTTEXT_LABEL = r"__label__\S+"
_SIZES = re.compile(r"\s*([0-9]{1,18})\s+([0-9]{1,18})\s*")


def are_scored_lines(probe: Probe) -> bool:
    """Return whether most words of the first lines are `label:score`.

    Times of day look the same, but a table of those has names above them, or another cell in every
    row.
    """
    if any(len(_FASTTEXT_PAIR.findall(line)) > 1 for line in probe.lines):
        return probe.first is None
    lines = _filled_lines(probe.lines)
    are_pairs = list(map(_which_words_are_pairs, lines))
    is_table = all("," in line for line in lines) and not any(map(all, are_pairs))
    if probe.dialect.separator == ":" or is_table or not any(are_pairs[0]):
        return False
    pairs = sum(map(sum, are_pairs))
    words = sum(map(len, are_pairs))
    return pairs > words / 2


def read_scored_lines(probe: Probe) -> ArrayTable:
    """Read one row a line, a blank one too, perhaps below the numbers of rows and of labels."""
    lines = [_FASTTEXT_PAIR.sub(r"\1:", line) for line in lines_of(probe.text.blocks())]
    entries = _split(probe, lines, _SIZES.fullmatch(lines[0]))
    names = entries.words.str.extract(r"^(.+):")
    texts = entries.words.str.extract(r":([^:]*)$")
    scores = parse_numbers(texts, ".")
    is_valid = names.is_not_null() & scores.is_finite().fill_null(False)
    entries.refuse_first(~is_valid, "is not label:score")
    entries.refuse_first(are_rounded(texts, scores), LOSES_DIGITS)
    return entries.as_table(names, scores)


def are_label_lines(probe: Probe) -> bool:
    """Accept any text without a header beside a sparse matrix, and elsewhere ragged numbers."""
    if probe.first is None:
        return False
    first_cells = re.split("[,;\t]", probe.lines[0])
    if _height_of_sparse_first(probe) and USUAL.isdisjoint(map(bare, first_cells)):
        return True
    # Lists such as `3,17` are of unequal length, and led by no id.
    rows = [line.strip().split(",") for line in _filled_lines(probe.lines)]
    are_ragged = len(set(map(len, rows))) > 1
    may_have_ids = len({row[0] for row in rows}) == len(rows)
    are_numbers = all(cell.isdecimal() for row in rows for cell in row)
    return are_ragged and are_numbers and not may_have_ids


def read_label_lines(probe: Probe) -> ArrayTable:
    lines = list(lines_of(probe.text.blocks()))
    sizes = _SIZES.fullmatch(lines[0])
    rows = _height_of_sparse_first(probe)
    if sizes and rows and (int(sizes[1]) != rows or len(lines) <= rows):
        sizes = None  # Those two numbers are labels.
    entries = _split(probe, lines, sizes)
    ones = pl.repeat(1.0, len(entries.words), eager=True)
    return entries.as_table(entries.words, ones)


def is_fasttext_input(probe: Probe) -> bool:
    """Return whether this is truth in which each line has labels and then their text."""
    are_labelled = all(re.match(_FASTTEXT_LABEL, line) for line in probe.lines if line.strip())
    has_text = any(re.sub(_FASTTEXT_LABEL, "", line).strip() for line in probe.lines)
    return probe.first is not None and are_labelled and has_text


def read_fasttext_labels(probe: Probe) -> FrameTable:
    """Read the labels, which by fastText's specification are the words with its prefix."""
    text = "".join(probe.text.blocks()).rstrip()
    labels = pl.Series("labels", text.split("\n")).str.extract_all(_FASTTEXT_LABEL)
    if (labels.list.len() == 1).all():
        labels = labels.list.first().alias("label")
    return FrameTable(probe.source.name, labels.to_frame(), probe.dialect)


class _Entries(NamedTuple):
    """The words of a file, and the row of each. Its first line may declare a `width`."""

    name: str
    words: pl.Series
    rows: Ints
    height: int
    width: int | None

    @property
    def first_line(self) -> int:
        return 1 if self.width is None else 2

    def refuse_first(self, bad: pl.Series, fault: str) -> None:
        if bad.any():
            at = bad.arg_true()[0]
            line = self.rows[at] + self.first_line
            raise ValueError(f"{self.name}, line {line}: {shorten(self.words[at])!r} {fault}")

    def as_table(self, names: pl.Series, values: pl.Series) -> ArrayTable:
        from scipy import sparse

        labels: Sequence[str]
        if self.width is None:
            labels, columns = encode_labels(names)
        else:
            labels = name_columns(self.name, self.width)
            columns = self._numbered_columns(names, last=self.width - 1)
        cells = pl.Series(self.rows * len(labels) + columns)
        self.refuse_first(~cells.is_first_distinct(), "repeats a label of its line")
        shape = (self.height, len(labels))
        matrix = sparse.csr_array((values.to_numpy(), (self.rows, columns)), shape=shape)
        return ArrayTable(self.name, matrix, labels, self.first_line)

    def _numbered_columns(self, names: pl.Series, last: int) -> Ints:
        """Take each label's number for its column, which spares a table of millions of names."""
        numbers = names.cast(pl.Int64, strict=False)
        is_known = (numbers.cast(pl.String) == names) & numbers.is_between(0, last)
        fault = f"has a label outside 0 to {last}, which line 1 declares"
        self.refuse_first(~is_known.fill_null(False), fault)
        return np.array(numbers)


def _split(probe: Probe, lines: list[str], sizes: re.Match[str] | None) -> _Entries:
    """Split lines into words. Blank lines are rows too, up to the declared or expected height."""
    name = probe.source.name
    height = _height_of_sparse_first(probe)
    width = None
    if sizes:
        height, width = map(int, sizes.groups())
        size_limits.check_sparse_length(name, probe.source.size, width, "labels")
        lines = lines[1:]
    if height is not None and not any(line.strip() for line in lines[height:]):
        lines = lines[:height]
    if sizes and len(lines) != height:
        raise ValueError(f"{name} declares {height:,} rows on line 1, but has {len(lines):,}")
    rows, words = split_lists(pl.Series(lines, dtype=pl.String).str.extract_all(_TOKEN))
    return _Entries(name, words, rows, len(lines), width)


def _which_words_are_pairs(line: str) -> list[bool]:
    words = re.findall(_TOKEN, line[:_SAMPLED_LENGTH])
    return [bool(_PAIR.fullmatch(word)) for word in words]


def _filled_lines(lines: list[str]) -> list[str]:
    below_sizes = lines[1:] if _SIZES.fullmatch(lines[0]) else lines
    return [line for line in below_sizes if re.search(_TOKEN, line)]


def _height_of_sparse_first(probe: Probe) -> int | None:
    first = probe.first
    return first.height if isinstance(first, ArrayTable) and first.is_sparse else None
