"""What separates the cells of delimited text, and whether its quotation marks are quoting."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import polars as pl

from fbeta._io.feedback import note
from fbeta._io.formats.header import has_row_names
from fbeta._io.formats.source import Probe, Text, lines_of
from fbeta._io.names import NUMBER, USUAL, bare, is_fraction

DECLARED_SEPARATOR = re.compile(r'"?sep=(.)"?\W*', re.IGNORECASE)  # Excel's convention.
_SEPARATORS = "\t;|,"  # In a tie, the one that is least likely to be inside a cell.
# A cell that opens a quote, and does not end by closing it. The hole is for the separator.
_OPEN_QUOTE = r'(?m)(^|{0})"([^"\n{0}]|"")*($|{0}|" *[^" \r\n{0}])'


class Syntax(NamedTuple):
    """How lines are split into cells. Without a `quote`, quotation marks are text."""

    separator: str
    quote: str | None = '"'

    def reader(self, lines: Iterable[str], *, strict: bool = False) -> Any:
        return csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote,
            skipinitialspace=True,
            strict=strict,
        )


def find_syntax(probe: Probe, lines: list[str]) -> Syntax:
    """`lines` are the file's first, without any that declares the separator."""
    name = probe.source.name
    if declared := DECLARED_SEPARATOR.fullmatch(probe.lines[0]):
        separator = declared[1]
    else:
        separator = _find_separator(lines, probe.dialect.separator)
    if not separator.isascii() or separator in '"\r\n':
        raise ValueError(f"{name}: {separator!r} cannot separate columns")
    if _are_quotes_text(probe.text, lines, separator):
        note(f"{name}: each line is a whole row, so its quotation marks are text")
        return Syntax(separator, quote=None)
    return Syntax(separator)


def _find_separator(lines: list[str], given: str | None) -> str:
    """The character that splits the most lines into the same number of cells."""
    lines = [line for line in lines if line.strip()] or [""]
    if given and any(given in line for line in lines):
        return given
    if _are_one_column_of_numbers(lines):
        has_decimal_commas = any("," in line for line in lines)
        return ";" if has_decimal_commas else ","
    agreement = {separator: _agreement(lines, Syntax(separator)) for separator in _SEPARATORS}
    best = max(agreement, key=agreement.__getitem__)
    if agreement[best] <= 1 / 2 and _do_spaces_align(lines):
        return " " if _are_words_cells(lines) else ","
    return best if agreement[best] else ","


def _are_one_column_of_numbers(lines: list[str]) -> bool:
    first, *rest = lines
    return "," not in first and all(NUMBER.fullmatch(line.strip()) for line in rest)


def _agreement(lines: list[str], syntax: Syntax) -> float:
    """The share of the rows that have the commonest number of cells, other than one."""
    widths = [len(row) for row in syntax.reader(lines)]
    counts = Counter(width for width in widths if width > 1)
    return max(counts.values(), default=0) / len(widths)


def _do_spaces_align(lines: list[str]) -> bool:
    """Spaces are within many cells, so they separate only if every line agrees."""
    spaced = Syntax(" ")
    if _agreement(lines, spaced) == 1 or _agreement(lines, Syntax(" ", quote=None)) == 1:
        return True
    return has_row_names(list(spaced.reader(lines)))


def _are_words_cells(lines: list[str]) -> bool:
    """Whether the lines have columns' names or scores, as a column of phrases would not."""
    usual_names = USUAL & {bare(word) for word in lines[0].split()}
    if len(usual_names) > 1 and len(lines) > 1:
        return True
    words = lines[-1].split()
    return bool(NUMBER.fullmatch(words[-1])) or any(map(is_fraction, words))


def _are_quotes_text(text: Text, first_lines: list[str], separator: str) -> bool:
    """Whether some cells leave a quote open, though each line with a quote is a whole row.

    TSV has no quoting, and many programs write a token such as `"` as it is. Taken as quoting,
    it would make one cell of all the lines up to the next.
    """
    if not any(b'"' in chunk for chunk in text.source.chunks()):
        return False
    open_quote = _OPEN_QUOTE.format(rf"\x{ord(separator):02x}")
    if not any(pl.Series([block]).str.contains(open_quote).item() for block in text.blocks()):
        return False
    widths = Counter(len(row) for row in Syntax(separator).reader(first_lines) if row)
    usual_width = max(widths, key=widths.__getitem__, default=0)
    quoted = (line for line in lines_of(text.blocks()) if '"' in line)
    rows = Syntax(separator, quote=None).reader(quoted)
    return all(len(row) == usual_width for row in rows)
