"""The `label:score` lines of extreme classifiers and fastText, and truth as lines of labels."""

import re
from decimal import Decimal
from functools import partial
from itertools import islice

import numpy as np
import polars as pl

from fbeta._base.types import Ints
from fbeta._files import limits
from fbeta._files.formats.cells import parse_numbers
from fbeta._files.formats.format import Format, Probe
from fbeta._files.formats.table import ArrayTable, shorten
from fbeta._files.label_names import name_columns
from fbeta._files.matrices import compress, positions, split_lists, vocabulary
from fbeta._files.names import USUAL, bare

_SAMPLED_WORDS = 100
_LONGEST_WORD = 1000
_TOKEN = r"[^\s,]+"
_PAIR = re.compile(r"[^\s,;\"|]+:[-+]?\.?\d[\d.eE+-]*%?")
_FASTTEXT_PAIR = re.compile(r"(__label__\S+) (?=\d)")
_SIZES = re.compile(r"\s*([0-9]{1,18})\s+([0-9]{1,18})\s*")


def _are_scored_lines(probe: Probe) -> bool:
    """Whether most words of these first lines are `label:score`.

    So are times of day. A table of those has names above them, or another cell in every row.
    """
    if probe.dialect.separator == ":":
        return False
    if any(len(_FASTTEXT_PAIR.findall(line)) > 1 for line in probe.lines):
        return probe.first is None
    filled = [line for line in _below_sizes(probe.lines) if re.search(_TOKEN, line)]
    pairs = list(map(_which_are_pairs, filled))
    if not pairs or not any(pairs[0]):
        return False
    if all("," in line for line in filled) and not any(map(all, pairs)):
        return False
    return 2 * sum(map(sum, pairs)) > sum(map(len, pairs))


def _which_are_pairs(line: str) -> list[bool]:
    words = islice(re.finditer(_TOKEN, line), _SAMPLED_WORDS)
    return [bool(_PAIR.fullmatch(word[0][:_LONGEST_WORD])) for word in words]


def _below_sizes(lines: list[str]) -> list[str]:
    return lines[1:] if _SIZES.fullmatch(lines[0]) else lines


def _are_label_lines(probe: Probe) -> bool:
    """Beside a sparse matrix, any text without a header is. Elsewhere, it must fit nothing else."""
    names = {bare(cell) for cell in re.split(r"[,;\t]", probe.lines[0])}
    if _sparse_rows(probe) and not names & USUAL:
        return True
    return probe.first is not None and _are_ragged_lists(probe.lines)


def _sparse_rows(probe: Probe) -> int | None:
    first = probe.first
    return first.height if isinstance(first, ArrayTable) and first.open_labels else None


def _are_ragged_lists(lines: list[str]) -> bool:
    """Whether these first lines are lists such as `3,17`: of unequal length, and led by no id."""
    rows = [line.strip().split(",") for line in _below_sizes(lines) if line.strip()]
    return (
        all(cell.isdecimal() for row in rows for cell in row)
        and len(set(map(len, rows))) > 1
        and len({row[0] for row in rows}) < len(rows)
    )


def _read_lines(probe: Probe, *, scored: bool) -> ArrayTable:
    """One row a line, a blank one too."""
    source = probe.source
    rows = _sparse_rows(probe)
    lines = [_FASTTEXT_PAIR.sub(r"\1:", line) if scored else line for line in probe.text.lines()]
    sizes = _SIZES.fullmatch(lines[0])
    if sizes and rows and not scored and not int(sizes[1]) == rows < len(lines):
        sizes = None  # Those two numbers are labels.
    first = 2 if sizes else 1
    if sizes:
        limits.check_sparse_length(source.name, source.size, int(sizes[2]), "labels")
        lines = _declared_rows(source.name, lines[1:], int(sizes[1]))
    elif rows and not any(line.strip() for line in lines[rows:]):
        lines = lines[:rows]
    owners, words = split_lists(pl.Series(lines, dtype=pl.String).str.extract_all(_TOKEN))

    def refuse(bad: pl.Series, fault: str) -> None:
        for at in bad.arg_true()[:1]:
            word = shorten(words[at])
            raise ValueError(f"{source.name}, line {owners[at] + first}: {word!r} {fault}")

    if scored:
        names = words.str.extract(r"^(.+):")
        texts = words.str.extract(r":([^:]*)$")
        values = parse_numbers(texts, ".")
        refuse(names.is_null() | ~values.is_finite().fill_null(False), "is not label:score")
        refuse(_are_rounded(texts, values), "has more digits than float64 keeps")
    else:
        names = words
        values = pl.repeat(1.0, len(words), eager=True)
    if sizes:
        labels = name_columns(source.name, int(sizes[2]))
        columns = _numbered_positions(names, len(labels))
    else:
        labels = vocabulary(names)
        columns = positions(names, labels)
    refuse(
        pl.Series(columns < 0), f"has a label outside 0 to {len(labels) - 1}, which line 1 declares"
    )
    cells = pl.Series(owners * len(labels) + columns)
    refuse(~cells.is_first_distinct(), "repeats a label of its line")
    matrix = compress(values.to_numpy(), owners, columns, (len(lines), len(labels)))
    return ArrayTable(source.name, matrix, labels, open_labels=True, unit="line", first=first)


def _numbered_positions(names: pl.Series, count: int) -> Ints:
    """As `positions` among "0", "1"..., without a table of what may be millions of labels."""
    numbers = names.cast(pl.Int64, strict=False)
    known = (numbers.cast(pl.String) == names) & numbers.is_between(0, count - 1)
    return np.where(known.fill_null(False), numbers.fill_null(-1), -1)


def _are_rounded(texts: pl.Series, values: pl.Series) -> pl.Series:
    """Which of these are whole numbers that became another as a float."""
    rounded = np.zeros(len(texts), bool)
    for at in (values.abs() >= 2**53).arg_true():
        rounded[at] = texts[at].lstrip("+-").isdecimal() and Decimal(texts[at]) != values[at]
    return pl.Series(rounded)


def _declared_rows(name: str, lines: list[str], count: int) -> list[str]:
    if len(lines) < count or any(line.strip() for line in lines[count:]):
        raise ValueError(f"{name} declares {count:,} rows on line 1, but has {len(lines):,}")
    return lines[:count]


SCORED_LINES = Format(_are_scored_lines, partial(_read_lines, scored=True))
LABEL_LINES = Format(_are_label_lines, partial(_read_lines, scored=False))
