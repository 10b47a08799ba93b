"""The `label:score` lines of extreme classifiers and fastText, and truth as lines of labels."""

import re

import numpy as np
import polars as pl

from fbeta._files import limits
from fbeta._files.feedback import shorten
from fbeta._files.formats.cells import LOSES_DIGITS, are_rounded, parse_numbers
from fbeta._files.formats.source import Probe, lines_of
from fbeta._files.formats.table import ArrayTable, FrameTable
from fbeta._files.label_names import name_columns
from fbeta._files.matrices import compress, positions, split_lists, vocabulary
from fbeta._files.names import USUAL, bare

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
    words = (re.findall(_TOKEN, line[:_SAMPLED_LENGTH]) for line in lines)
    pairs = [[bool(_PAIR.fullmatch(word)) for word in each] for each in words]
    is_table = all("," in line for line in lines) and not any(map(all, pairs))
    if probe.dialect.separator == ":" or is_table or not any(pairs[0]):
        return False
    return 2 * sum(map(sum, pairs)) > sum(map(len, pairs))


def is_fasttext_input(probe: Probe) -> bool:
    """Whether it is truth in which each line has labels and then the text that they are for."""
    are_labelled = all(re.match(_FASTTEXT_LABEL, line) for line in probe.lines if line.strip())
    has_text = any(re.sub(_FASTTEXT_LABEL, "", line).strip() for line in probe.lines)
    return probe.first is not None and are_labelled and has_text


def read_fasttext_labels(probe: Probe) -> FrameTable:
    """By fastText's specification, only the words with its prefix are labels."""
    lines = pl.Series("".join(probe.text.blocks()).rstrip().split("\n"))
    lists = lines.str.extract_all(_FASTTEXT_LABEL)
    column = lists.list.first().alias("label") if (lists.list.len() == 1).all() else lists
    return FrameTable(probe.source.name, column.to_frame(column.name or "labels"), probe.dialect)


def are_label_lines(probe: Probe) -> bool:
    """Beside a sparse matrix, any text without a header is. Elsewhere, it must fit nothing else."""
    if _sparse_rows(probe) and not {bare(c) for c in re.split("[,;\t]", probe.lines[0])} & USUAL:
        return True
    # Lists such as `3,17` are of unequal length, and led by no id.
    rows = [line.strip().split(",") for line in _filled(probe.lines)]
    are_ragged = len(set(map(len, rows))) > 1 and len({row[0] for row in rows}) < len(rows)
    return bool(probe.first) and are_ragged and all(c.isdecimal() for row in rows for c in row)


def _filled(lines: list[str]) -> list[str]:
    below_sizes = lines[1:] if _SIZES.fullmatch(lines[0]) else lines
    return [line for line in below_sizes if re.search(_TOKEN, line)]


def _sparse_rows(probe: Probe) -> int | None:
    first = probe.first
    return first.height if isinstance(first, ArrayTable) and first.open_labels else None


def read_lines(probe: Probe, *, scored: bool) -> ArrayTable:
    """One row a line, a blank one too, perhaps below the numbers of rows and of labels."""
    name = probe.source.name
    rows = _sparse_rows(probe)
    lines = [_FASTTEXT_PAIR.sub(r"\1:", t) if scored else t for t in lines_of(probe.text.blocks())]
    sizes = _SIZES.fullmatch(lines[0])
    if sizes and rows and not scored and not int(sizes[1]) == rows < len(lines):
        sizes = None  # Those two numbers are labels.
    if sizes:
        limits.check_sparse_length(name, probe.source.size, int(sizes[2]), "labels")
        rows, lines = int(sizes[1]), lines[1:]
    if rows is not None and not any(line.strip() for line in lines[rows:]):
        lines = lines[:rows]
    if sizes and len(lines) != rows:
        raise ValueError(f"{name} declares {rows:,} rows on line 1, but has {len(lines):,}")
    first = 2 if sizes else 1
    owners, words = split_lists(pl.Series(lines, dtype=pl.String).str.extract_all(_TOKEN))

    def refuse(bad: pl.Series, fault: str) -> None:
        for at in bad.arg_true()[:1]:
            raise ValueError(f"{name}, line {owners[at] + first}: {shorten(words[at])!r} {fault}")

    names, values = words, pl.repeat(1.0, len(words), eager=True)
    if scored:
        names = words.str.extract(r"^(.+):")
        texts = words.str.extract(r":([^:]*)$")
        values = parse_numbers(texts, ".")
        refuse(names.is_null() | ~values.is_finite().fill_null(False), "is not label:score")
        refuse(are_rounded(texts, values), LOSES_DIGITS)
    labels = name_columns(name, int(sizes[2])) if sizes else vocabulary(names)
    if sizes:  # A label's number is its column, which spares a table of millions of them.
        numbers = names.cast(pl.Int64, strict=False)
        is_known = (numbers.cast(pl.String) == names) & numbers.is_between(0, len(labels) - 1)
        fault = f"has a label outside 0 to {len(labels) - 1}, which line 1 declares"
        refuse(~is_known.fill_null(False), fault)
    columns = np.array(numbers) if sizes else positions(names, labels)
    cells = pl.Series(owners * len(labels) + columns)
    refuse(~cells.is_first_distinct(), "repeats a label of its line")
    matrix = compress(values.to_numpy(), owners, columns, (len(lines), len(labels)))
    return ArrayTable(name, matrix, labels, first)
