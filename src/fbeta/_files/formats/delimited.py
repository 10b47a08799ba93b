"""CSV and its kin, in blocks, so that memory does not grow with the file.

Polars parses the blocks. From the first that it rejects, the `csv` module takes over: it accepts
stray quotes, and can say on which line a fault lies.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import numpy as np
import polars as pl

from fbeta._base.types import Bools
from fbeta._files import limits
from fbeta._files.feedback import counted, note
from fbeta._files.formats import header
from fbeta._files.formats.source import Probe, lines_of
from fbeta._files.formats.table import HEAD_ROWS, Rows, Table, all_cells, is_blank
from fbeta._files.names import NUMBER, USUAL, bare, is_fraction

_SLOW_BATCH_CELLS = 1 << 20
_SEPARATORS = "\t;|,"  # In a tie, the one that is least likely to be inside a cell.
_DECLARED_SEPARATOR = re.compile(r'"?sep=(.)"?\W*', re.IGNORECASE)  # Excel's convention.
# A cell that opens a quote, and does not end by closing it. The hole is for the separator.
_OPEN_QUOTE = r'(?m)(^|{0})"([^"\n{0}]|"")*($|{0}|" *[^" \r\n{0}])'

_Types = Mapping[str, pl.DataType]


class DelimitedTable(Table):
    """Text with one row a line. Every cell is read as text, unless a number is asked for."""

    def __init__(self, probe: Probe) -> None:
        csv.field_size_limit(limits.LINE_BYTES)
        self.text = probe.text
        name = self.text.name
        # Whether a whole pass has seen one full row on each line, and no quotes.
        self.is_plain = False
        lines = probe.lines
        if lines[0].startswith("```"):
            raise ValueError(f"{name} is within a Markdown fence; delete its first and last lines")
        self.separator = _find_separator(lines, probe.dialect.separator)
        if declared := _DECLARED_SEPARATOR.fullmatch(lines[0]):
            self.separator = declared[1]
            lines = ["\n", *lines[1:]]  # As a blank line, it still counts in line numbers.
        if not self.separator.isascii() or self.separator in '"\r\n':
            raise ValueError(f"{name}: {self.separator!r} cannot separate columns")
        self._has_quoting = not self._are_quotes_text(lines)
        if not self._has_quoting:
            note(f"{name}: each line is a whole row, so its quotation marks are text")
        reader = _reader(lines, self.separator, quoting=self._has_quoting)
        rows, ends = zip(*((row, reader.line_num) for row in reader), strict=True)
        limits.check_limit(name, max(map(len, rows)), limits.COLUMNS, "columns")
        # An extra comma may be a decimal one.
        if self.separator != "," and header.has_row_names(rows):
            rows[0].insert(0, "")
        names, start, self.doubts_header = header.find_header(name, rows, probe)
        self.header_row = start if any(names) else 0
        self._lines_above = [0, *ends][start]
        self._characters_above = sum(map(len, probe.lines[: self._lines_above]))
        self._keeps_empty_rows = header.is_one_value_a_row(names)
        self._has_only_scores = header.has_only_scores(rows[start:])
        super().__init__(name, names, probe.dialect)

    def batches(self, columns: Sequence[str] = ()) -> Iterator[pl.DataFrame]:
        """The rows. Empty ones are skipped, unless they are the missing values of one column."""
        return map(Rows, self._filled({}))

    def place(self, row: int) -> str:
        """The line on which the row begins, counting empty lines and those within quotes."""
        line = self._lines_above + 1
        for batch in self._records({}):
            breaks = all_cells(batch).str.count_matches("\n", literal=True).fill_null(0).to_numpy()
            spans = breaks.reshape(batch.width, batch.height).sum(axis=0) + 1
            filled = (~is_blank(batch) | self._keeps_empty_rows).arg_true()
            if row < len(filled):
                line += int(spans[: filled[row]].sum())
                break
            row -= len(filled)
            line += int(spans.sum())
        return f"{self.name}, line {line}"

    def lines_with(self, selected: Bools) -> Iterator[bytearray]:
        """The lines of a table that `is_plain`, each with one more cell: `selected`, as 0 or 1."""
        done = 0
        for block in self._blocks():
            lines = bytearray(block.encode().replace(b"\n", f"{self.separator}0\n".encode()))
            characters = np.frombuffer(lines, np.uint8)
            ends = np.flatnonzero(characters == ord("\n"))
            characters[ends[selected[done : done + len(ends)]] - 1] = ord("1")
            done += len(ends)
            yield lines

    def _are_quotes_text(self, first_lines: list[str]) -> bool:
        """Whether some cells leave a quote open, though each line with a quote is a whole row.

        TSV has no quoting, and many programs write a token such as `"` as it is. Taken as quoting,
        it would make one cell of all the lines up to the next.
        """
        if not any(b'"' in chunk for chunk in self.text.source.chunks()):
            return False
        widths = Counter(len(row) for row in _reader(first_lines, self.separator) if row)
        width = max(widths, key=widths.__getitem__, default=0)
        pattern = _OPEN_QUOTE.format(rf"\x{ord(self.separator):02x}")
        if not any(pl.Series([block]).str.contains(pattern).item() for block in self.text.blocks()):
            return False
        quoted = (line for line in lines_of(self.text.blocks()) if '"' in line)
        return all(len(row) == width for row in _reader(quoted, self.separator, quoting=False))

    def _read(self, columns: list[str], numbers: list[str]) -> pl.DataFrame:
        """Try the quick way first, in which numbers and 0/1 labels are never kept as text."""
        types = dict.fromkeys(() if self.dialect.decimal == "," else numbers, pl.Float64())
        texts = [name for name in columns if name not in types]
        binary = [name for name in texts if set(self.head[name].to_list()) <= {"0", "1"}]
        # A column may only begin with 0 and 1, as the row numbers of a very wide table do.
        for bits in (binary, []) if binary else ([],):
            with suppress(pl.exceptions.PolarsError):
                return pl.concat(_with_bits(batch[columns], bits) for batch in self._filled(types))
        return super()._read(columns, numbers)

    def _filled(self, types: _Types) -> Iterator[pl.DataFrame]:
        skipped = 0
        for batch in self._records(types):
            if not (self._keeps_empty_rows or _has_no_blanks(batch)):
                blank = is_blank(batch)
                skipped += int(blank.sum())
                batch = batch.filter(~blank)
            yield batch
        if skipped:
            note(f"{self.name}: skipped {counted(skipped, 'empty row')}")
        if not (skipped and self._has_only_scores):
            return
        # A line of bare separators is how missing scores are written, unlike a blank line.
        empty_line = None
        for number, line in enumerate(lines_of(self._blocks()), self._lines_above + 1):
            is_filled = bool(line.strip(self.separator + ' "\r\n'))
            if is_filled and empty_line:
                raise ValueError(f"{self.name}, line {empty_line}: every score is an empty cell")
            if not is_filled and self.separator in line.strip(" "):
                empty_line = empty_line or number

    def _records(self, types: _Types) -> Iterator[pl.DataFrame]:
        """All records, empty ones too."""
        schema = {str(at): types.get(name, pl.String()) for at, name in enumerate(self.columns)}
        is_plain = True
        rows = 0
        breaks = 0  # Of lines, within quoted cells.
        blocks = self._blocks()
        for block in blocks:
            has_quotes = '"' in block
            try:
                batch = self._parse(block, schema, quoting=has_quotes and self._has_quoting)
            except pl.exceptions.PolarsError:
                if types:
                    raise
                yield from self._parse_slowly(chain([block], blocks), rows + breaks)
                return
            rows += batch.height
            breaks += block.count("\n") - batch.height if has_quotes else 0
            is_full = not batch[:, -1].null_count() and _has_no_blanks(batch)
            is_plain = is_plain and is_full and not has_quotes and "\r" not in block
            batch.columns = self.columns
            yield batch
        self.is_plain = is_plain
        self._note_breaks(breaks)

    def _note_breaks(self, count: int) -> None:
        if count > 0:
            note(f"{self.name}: quoted cells hold {counted(count, 'line break')}")

    def _blocks(self) -> Iterator[str]:
        """The text below the header, without the blank lines at its end."""
        above = self._characters_above
        blank = ""
        for whole in self.text.blocks():
            block = whole[above:]
            above = max(0, above - len(whole))
            self._check_span(block)
            if not block or block.isspace():
                blank += block
                continue
            end = block.index("\n", len(block.rstrip())) + 1 if block[-2].isspace() else len(block)
            yield blank + block[:end]
            blank = block[end:]

    def _check_span(self, block: str) -> None:
        """Short lines are padded to the header's width, at a cost that the file does not show."""
        width = len(self.columns)
        limit = max(limits.SPANNED_CELLS, limits.SPANNED_PER_BYTE * len(block))
        if width > limits.SPANNED_PER_BYTE and width * block.count("\n") > limit:
            rows = sum(unquoted.count("\n") for unquoted in block.split('"')[::2])
            what = "cells for its size: its lines are far shorter than its header"
            limits.check_limit(self.name, width * rows, limit, what)

    def _parse(self, block: str, schema: _Types, *, quoting: bool) -> pl.DataFrame:
        if quoting and f'{self.separator} "' in block:
            raise pl.exceptions.ComputeError("Polars would keep a quote that follows a space")
        text = f"{self.separator.join(schema)}\n{block}".encode()  # Its first line may be short.
        quote = '"' if quoting else None
        return pl.read_csv(text, schema=schema, separator=self.separator, quote_char=quote)

    def _parse_slowly(self, blocks: Iterable[str], lines_before: int) -> Iterator[pl.DataFrame]:
        schema = dict.fromkeys(self.columns, pl.String)
        rows = self._checked_rows(lines_of(blocks), self._lines_above + lines_before)
        while batch := list(islice(rows, max(HEAD_ROWS, _SLOW_BATCH_CELLS // len(schema)))):
            yield pl.DataFrame(batch, schema=schema, orient="row")

    def _checked_rows(self, lines: Iterator[str], above: int) -> Iterator[list[str | None]]:
        reader = _reader(lines, self.separator, quoting=self._has_quoting, strict=True)
        width = len(self.columns)
        line = above + 1
        count = 0
        try:
            for row in reader:
                if any(cell.strip() for cell in row[width:]):
                    raise ValueError(
                        f"{self.name}, line {line}: {len(row)} cells, but the table has "
                        f"{counted(width, 'column')}; a cell that holds {self.separator!r} needs "
                        "quotes (--separator and --header-row override how the file is read)"
                    )
                yield [cell or None for cell in row[:width]] + [None] * (width - len(row))
                line = above + reader.line_num + 1
                count += 1
        except csv.Error as error:
            raise ValueError(f"{self.name}, line {line}: a quote is misplaced ({error})") from None
        self._note_breaks(reader.line_num - count)


def _reader(lines: Iterable[str], separator: str, *, quoting: bool = True, **options: Any) -> Any:
    quote = '"' if quoting else None
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, quotechar=quote, **options)


def _with_bits(batch: pl.DataFrame, binary: list[str]) -> pl.DataFrame:
    """These columns as integers. Polars' parser would accept "01", which as a key is not "1"."""
    if not binary:
        return batch
    cells = all_cells(batch[binary])
    ones = cells == "1"
    if not (ones | (cells == "0")).all(ignore_nulls=False):
        raise pl.exceptions.ComputeError("a cell is neither 0 nor 1")
    bits, height = ones.cast(pl.Int8), batch.height
    columns = {name: bits.slice(at * height, height) for at, name in enumerate(binary)}
    return pl.DataFrame(batch.to_dict() | columns)


def _has_no_blanks(batch: pl.DataFrame) -> bool:
    """A quick test, which spares most batches the search for empty rows: one column is full."""
    types = batch.dtypes
    numbers_first = sorted(range(batch.width), key=lambda at: isinstance(types[at], pl.String))
    full = (column for column in map(batch.to_series, numbers_first) if not column.null_count())
    return any(column.dtype != pl.String or str(column.min()) >= "!" for column in full)


def _find_separator(lines: list[str], given: str | None) -> str:
    """The character that splits the most lines into the same number of cells."""
    filled = [line for line in lines if line.strip()] or [""]
    if given and any(given in line for line in filled):
        return given

    def agreement(separator: str, *, quoting: bool = True) -> float:
        widths = list(map(len, _reader(filled, separator, quoting=quoting)))
        return max(Counter(w for w in widths if w > 1).values(), default=0) / len(widths)

    if "," not in filled[0] and all(NUMBER.fullmatch(line.strip()) for line in filled[1:]):
        return ";" if any("," in line for line in filled) else ","  # One column of numbers.
    best = max(_SEPARATORS, key=agreement)
    # Spaces are within many cells, so they separate only if every line agrees.
    is_regular = 1 in (agreement(" "), agreement(" ", quoting=False))
    is_from_r = header.has_row_names(list(_reader(filled, " ")))
    if agreement(best) > 1 / 2 or not (is_regular or is_from_r):
        return best if agreement(best) else ","
    has_names = len({bare(word) for word in filled[0].split()} & USUAL) > 1 and len(filled) > 1
    words = filled[-1].split()
    return " " if has_names or NUMBER.fullmatch(words[-1]) or any(map(is_fraction, words)) else ","
