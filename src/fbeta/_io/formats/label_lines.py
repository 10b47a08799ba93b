"""The `label:score` lines of extreme classifiers and fastText, and truth as lines of labels."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from fbeta._core.types import Ints
from fbeta._io import size_limits as limits
from fbeta._io.column_names import USUAL, bare
from fbeta._io.feedback import shorten
from fbeta._io.formats.source import Probe, lines_of
from fbeta._io.formats.table import LOSES_DIGITS, ArrayTable, FrameTable, are_rounded, parse_numbers
from fbeta._io.label_names import compress, name_columns, positions, split_lists, vocabulary

_SAMPLED_LENGTH = 2000
_TOKEN = r"[^\s,]+"
_PAIR = re.compile(r"[^\s,;\"|]+:[-+]?\.?\d[\d.eE+-]*%?")
_FASTTEXT_PAIR = re.compile(r"(__label__\S+) (?=\d)")
_FASTTEXT_LABEL = r"__label__\S+"
_SIZES = re.compile(r"\s*([0-9]{1,18})\s+([0-9]{1,18})\s*")


def are_scored_lines(probe: Probe) -> bool:
    """Whether most words of the first lines are `label:score`.

    So are times of day. A table of those has names above them, or another cell in every row.
    """
    if any(len(_FASTTEXT_PAIR.findall(line)) > 1 for line in probe.lines):
        return probe.first is None
    lines = _filled(probe.lines)
    are_pairs = list(map(_which_words_are_pairs, lines))
    is_table = all("," in line for line in lines) and not any(map(all, are_pairs))
    if probe.dialect.separator == ":" or is_table or not any(are_pairs[0]):
        return False
    pairs = sum(map(sum, are_pairs))
    words = sum(map(len, are_pairs))
    return pairs > words / 2


def _which_words_are_pairs(line: str) -> list[bool]:
    words = re.findall(_TOKEN, line[:_SAMPLED_LENGTH])
    return [bool(_PAIR.fullmatch(word)) for word in words]


def is_fasttext_input(probe: Probe) -> bool:
    """Whether it is truth in which each line has labels and then the text that they are for."""
    are_labelled = all(re.match(_FASTTEXT_LABEL, line) for line in probe.lines if line.strip())
    has_text = any(re.sub(_FASTTEXT_LABEL, "", line).strip() for line in probe.lines)
    return probe.first is not None and are_labelled and has_text


def read_fasttext_labels(probe: Probe) -> FrameTable:
    """By fastText's specification, only the words with its prefix are labels."""
    text = "".join(probe.text.blocks()).rstrip()
    labels = pl.Series("labels", text.split("\n")).str.extract_all(_FASTTEXT_LABEL)
    if (labels.list.len() == 1).all():
        labels = labels.list.first().alias("label")
    return FrameTable(probe.source.name, labels.to_frame(), probe.dialect)


def are_label_lines(probe: Probe) -> bool:
    """Beside a sparse matrix, any text without a header is. Elsewhere, it must fit nothing else."""
    if probe.first is None:
        return False
    first_cells = re.split("[,;\t]", probe.lines[0])
    if _sparse_rows(probe) and USUAL.isdisjoint(map(bare, first_cells)):
        return True
    # Lists such as `3,17` are of unequal length, and led by no id.
    rows = [line.strip().split(",") for line in _filled(probe.lines)]
    are_ragged = len(set(map(len, rows))) > 1
    may_have_ids = len({row[0] for row in rows}) == len(rows)
    are_numbers = all(cell.isdecimal() for row in rows for cell in row)
    return are_ragged and are_numbers and not may_have_ids


def _filled(lines: list[str]) -> list[str]:
    below_sizes = lines[1:] if _SIZES.fullmatch(lines[0]) else lines
    return [line for line in below_sizes if re.search(_TOKEN, line)]


def _sparse_rows(probe: Probe) -> int | None:
    """The height of the first file, if that is a sparse matrix."""
    first = probe.first
    return first.height if isinstance(first, ArrayTable) and first.open_labels else None


def read_scored_lines(probe: Probe) -> ArrayTable:
    """One row a line, a blank one too, perhaps below the numbers of rows and of labels."""
    lines = [_FASTTEXT_PAIR.sub(r"\1:", line) for line in lines_of(probe.text.blocks())]
    entries = _split(probe, lines, _SIZES.fullmatch(lines[0]))
    names = entries.words.str.extract(r"^(.+):")
    texts = entries.words.str.extract(r":([^:]*)$")
    scores = parse_numbers(texts, ".")
    is_valid = names.is_not_null() & scores.is_finite().fill_null(False)
    entries.refuse_first(~is_valid, "is not label:score")
    entries.refuse_first(are_rounded(texts, scores), LOSES_DIGITS)
    return entries.as_table(names, scores)


def read_label_lines(probe: Probe) -> ArrayTable:
    """As `read_scored_lines`, with 1 for each label that a line lists."""
    lines = list(lines_of(probe.text.blocks()))
    sizes = _SIZES.fullmatch(lines[0])
    rows = _sparse_rows(probe)
    if sizes and rows and (int(sizes[1]) != rows or len(lines) <= rows):
        sizes = None  # Those two numbers are labels.
    entries = _split(probe, lines, sizes)
    ones = pl.repeat(1.0, len(entries.words), eager=True)
    return entries.as_table(entries.words, ones)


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
        """A sparse matrix, from each word's label and value."""
        if self.width is None:
            labels: Sequence[str] = vocabulary(names)
            columns = positions(names, labels)
        else:
            labels = name_columns(self.name, self.width)
            columns = self._numbered_columns(names, last=self.width - 1)
        cells = pl.Series(self.rows * len(labels) + columns)
        self.refuse_first(~cells.is_first_distinct(), "repeats a label of its line")
        matrix = compress(values.to_numpy(), self.rows, columns, (self.height, len(labels)))
        return ArrayTable(self.name, matrix, labels, self.first_line)

    def _numbered_columns(self, names: pl.Series, last: int) -> Ints:
        """A label's number is its column, which spares a table of millions of them."""
        numbers = names.cast(pl.Int64, strict=False)
        is_known = (numbers.cast(pl.String) == names) & numbers.is_between(0, last)
        fault = f"has a label outside 0 to {last}, which line 1 declares"
        self.refuse_first(~is_known.fill_null(False), fault)
        return np.array(numbers)


def _split(probe: Probe, lines: list[str], sizes: re.Match[str] | None) -> _Entries:
    """Blank lines are rows too, but only up to the height that is declared or expected."""
    name = probe.source.name
    height = _sparse_rows(probe)
    width = None
    if sizes:
        height, width = map(int, sizes.groups())
        limits.check_sparse_length(name, probe.source.size, width, "labels")
        lines = lines[1:]
    if height is not None and not any(line.strip() for line in lines[height:]):
        lines = lines[:height]
    if sizes and len(lines) != height:
        raise ValueError(f"{name} declares {height:,} rows on line 1, but has {len(lines):,}")
    rows, words = split_lists(pl.Series(lines, dtype=pl.String).str.extract_all(_TOKEN))
    return _Entries(name, words, rows, len(lines), width)
