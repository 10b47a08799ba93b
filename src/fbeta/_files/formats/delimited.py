"""CSV and its kin, in blocks, so that memory does not grow with the file.

Polars parses the blocks. From the first that it rejects, the `csv` module takes over: it accepts
stray quotes, and can say on which line a fault lies.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice, takewhile
from typing import BinaryIO

import numpy as np
import polars as pl

from fbeta._base.types import Bools
from fbeta._files import limits
from fbeta._files.feedback import counted, note, step
from fbeta._files.formats.encoding import first_lines, has_bom
from fbeta._files.formats.format import Format, Probe
from fbeta._files.formats.header import (
    NUMBER,
    find_header,
    has_only_scores,
    has_row_names,
    is_one_value_a_row,
)
from fbeta._files.formats.source import Source
from fbeta._files.formats.table import HEAD_ROWS, Rows, Table, as_one_column, is_blank
from fbeta._files.options import Dialect

BLOCK_BYTES = 1 << 23
_FIRST_BLOCK_BYTES = 1 << 16
_SAMPLED_LINES = 100
_SLOW_BATCH_CELLS = 1 << 20
_SEPARATORS = "\t;|,"  # In a tie, the one that is least likely to be inside a cell.
_DECLARED_SEPARATOR = re.compile(r'"?sep=(.)"?\W*', re.IGNORECASE)  # Excel's convention.
_TAIL_BYTES = 1 << 20

_Types = Mapping[str, pl.DataType]


class DelimitedTable(Table):
    """Text with one row a line. Every cell is read as text, unless a number is asked for."""

    def __init__(self, source: Source, dialect: Dialect, *, bom: bool = False) -> None:
        csv.field_size_limit(limits.LINE_BYTES)
        self._source = source
        self.bom = bom  # Whether the user's file began with a byte-order mark.
        # Whether a whole pass has seen one full row on each line, and no quotes.
        self.is_plain = False
        lines = first_lines(source, _SAMPLED_LINES + (dialect.header_row or 0))
        if declared := _DECLARED_SEPARATOR.fullmatch(lines[0]):
            texts = ["\n", *lines[1:]]  # As a blank line, it still counts in line numbers.
            self.separator = declared[1]
        else:
            texts = lines
            self.separator = _find_separator(lines, dialect.separator)
        if not self.separator.isascii() or self.separator in '"\r\n':
            raise ValueError(f"{source.name}: {self.separator!r} cannot separate columns")
        rows, ends = _sample(texts, self.separator)
        limits.check_limit(source.name, max(map(len, rows)), limits.COLUMNS, "columns")
        if self.separator != "," and has_row_names(rows):  # An extra comma may be a decimal one.
            rows[0].insert(0, "")
        header, start = find_header(source.name, rows, dialect.header_row)
        self._lines_above = [0, *ends][start]
        self._start = len("".join(lines[: self._lines_above]).encode())
        self._end = _end_of_text(source)
        self._keeps_empty_rows = is_one_value_a_row(header)
        self._has_only_scores = has_only_scores(rows[start:])
        super().__init__(source.name, header, dialect)

    def batches(self, columns: Sequence[str] = ()) -> Iterator[pl.DataFrame]:
        """The rows. Empty ones are skipped, unless they are the missing values of one column."""
        return map(Rows, self._filled({}))

    def place(self, row: int) -> str:
        """The line on which the row begins, counting empty lines and those within quotes."""
        line = self._lines_above + 1
        for batch in self._records({}):
            cells = as_one_column(batch.get_columns())
            breaks = cells.str.count_matches("\n", literal=True).fill_null(0).to_numpy()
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
        for _, block in self._blocks():
            lines = bytearray(block if block.endswith(b"\n") else block + b"\n")
            lines = lines.replace(b"\n", f"{self.separator}0\n".encode())
            characters = np.frombuffer(lines, np.uint8)
            ends = np.flatnonzero(characters == ord("\n"))
            characters[ends[selected[done : done + len(ends)]] - 1] = ord("1")
            done += len(ends)
            yield lines

    def without_header(self) -> Table:
        """The same file, read from its first line."""
        note(f"{self.name}: no header, so columns go by number")
        return DelimitedTable(self._source, replace(self.dialect, header_row=0))

    def _read(self, columns: list[str], numbers: list[str]) -> pl.DataFrame:
        """Try the quick way first, in which numbers and 0/1 labels are never kept as text."""
        types: dict[str, pl.DataType] = {}
        if self.dialect.decimal != ",":
            types = dict.fromkeys(numbers, pl.Float64())
        texts = [name for name in columns if name not in types]
        binary = [name for name in texts if set(self.head[name].to_list()) <= {"0", "1"}]
        try:
            return pl.concat(
                _with_integers(batch[columns], binary) for batch in self._filled(types)
            )
        except pl.exceptions.PolarsError:
            return super()._read(columns, numbers)

    def _filled(self, types: _Types) -> Iterator[pl.DataFrame]:
        if self._keeps_empty_rows:
            yield from self._records(types)
            return
        skipped = 0
        within = 0  # Those of the skipped rows that have a filled one below them.
        for batch in self._records(types):
            if not _has_no_blanks(batch):
                blank = is_blank(batch)
                if (last := (~blank).arg_true().max()) is not None:
                    within = skipped + int(blank[: int(last)].sum())  # type: ignore[arg-type]
                skipped += int(blank.sum())
                batch = batch.filter(~blank)
            elif batch.height:
                within = skipped
            yield batch
        if within and self._has_only_scores:
            self._check_no_row_of_empty_cells()
        if within:
            note(f"{self.name}: skipped {counted(within, 'empty row')}")

    def _check_no_row_of_empty_cells(self) -> None:
        """A line of bare separators is how missing scores are written, unlike a blank line."""
        empty_line = None
        for number, line in enumerate(self._lines(self._start), self._lines_above + 1):
            is_filled = bool(line.strip(self.separator + ' "\r\n'))
            if is_filled and empty_line:
                raise ValueError(
                    f"{self.name}, line {empty_line}: every score is an empty cell; "
                    "fill in the row or remove it"
                )
            if not is_filled and self.separator in line.strip(" "):
                empty_line = empty_line or number

    def _records(self, types: _Types) -> Iterator[pl.DataFrame]:
        """All records, empty ones too."""
        schema = {str(at): types.get(name, pl.String()) for at, name in enumerate(self.columns)}
        plain = True
        for start, block in self._blocks():
            self._check_span(block)
            try:
                batch = self._parse(block, schema)
            except pl.exceptions.PolarsError:
                if types:
                    raise
                yield from self._parse_slowly(start)
                return
            full = not batch[:, -1].null_count() and _has_no_blanks(batch)
            plain = plain and full and b'"' not in block and b"\r" not in block
            batch.columns = self.columns
            yield batch
        self.is_plain = plain

    def _check_span(self, block: bytes) -> None:
        """Short lines are padded to the header's width, at a cost that the file does not show."""
        width = len(self.columns)
        limit = max(limits.SPANNED_CELLS, limits.SPANNED_PER_BYTE * len(block))
        if width > limits.SPANNED_PER_BYTE and width * block.count(b"\n") > limit:
            rows = sum(unquoted.count(b"\n") for unquoted in block.split(b'"')[::2])
            what = "cells for its size: its lines are far shorter than its header"
            limits.check_limit(self.name, width * rows, limit, what)

    def _lines(self, start: int) -> Iterator[str]:
        """The lines from the block that begins at `start`."""
        for at, block in self._blocks():
            if at >= start:
                self._check_span(block)
                yield from io.StringIO(block.decode(), newline="")

    def _blocks(self) -> Iterator[tuple[int, bytes]]:
        """The text below the header, and where each block of it starts."""
        with (
            self._source.path.open("rb") as file,
            step(f"Reading {self.name}", self._source.size) as advance,
        ):
            size = _FIRST_BLOCK_BYTES
            start = file.seek(self._start)
            while start < self._end:
                block = _read_block(file, size)[: self._end - start]
                if not block:
                    raise ValueError(f"{self.name} was cut short while it was being read")
                yield start, block
                advance(len(block))
                size = BLOCK_BYTES
                start = file.tell()

    def _parse(self, block: bytes, schema: _Types) -> pl.DataFrame:
        quoted = b'"' in block
        if quoted and f'{self.separator} "'.encode() in block:
            raise pl.exceptions.ComputeError("Polars would keep a quote that follows a space")
        text = (self.separator.join(schema) + "\n").encode() + block  # Its first line may be short.
        quote = '"' if quoted else None
        return pl.read_csv(text, schema=schema, separator=self.separator, quote_char=quote)

    def _parse_slowly(self, start: int) -> Iterator[pl.DataFrame]:
        earlier = takewhile(lambda block: block[0] < start, self._blocks())
        above = self._lines_above + sum(block.count(b"\n") for _, block in earlier)
        schema = dict.fromkeys(self.columns, pl.String)
        rows = self._checked_rows(self._lines(start), above)
        while batch := list(islice(rows, max(HEAD_ROWS, _SLOW_BATCH_CELLS // len(schema)))):
            yield pl.DataFrame(batch, schema=schema, orient="row")

    def _checked_rows(self, text: Iterator[str], above: int) -> Iterator[list[str | None]]:
        reader = csv.reader(text, delimiter=self.separator, skipinitialspace=True, strict=True)
        width = len(self.columns)
        line = above + 1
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
        except csv.Error as error:
            raise ValueError(f"{self.name}, line {line}: a quote is misplaced ({error})") from None


def _end_of_text(source: Source) -> int:
    """The offset at which only blank lines remain."""
    with source.path.open("rb") as file:
        start = file.seek(max(0, source.size - _TAIL_BYTES))
        tail = file.read()
    line_end = tail.find(b"\n", len(tail.rstrip()))
    return source.size if line_end < 0 else start + line_end + 1


def _with_integers(batch: pl.DataFrame, binary: list[str]) -> pl.DataFrame:
    """The batch with its `binary` columns as integers.

    Polars' own integer parser would also accept "01" and "+1", which as keys are not "1".
    """
    if not binary:
        return batch
    columns = batch.to_dict()
    cells = as_one_column(columns[name] for name in binary)
    ones = cells == "1"
    if not (ones | (cells == "0")).all(ignore_nulls=False):
        raise pl.exceptions.ComputeError("a cell is neither 0 nor 1")
    integers = ones.cast(pl.Int8)
    for at, name in enumerate(binary):
        columns[name] = integers.slice(at * batch.height, batch.height)
    return pl.DataFrame(columns)


def _read_block(file: BinaryIO, size: int) -> bytes:
    """About `size` bytes, up to the end of a line that is not within quotes."""
    start = file.tell()
    file.seek(size, io.SEEK_CUR)
    length = size + len(file.readline())
    file.seek(start)
    parts = [file.read(length)]
    open_quote = b'"' in parts[0] and parts[0].count(b'"') % 2
    while open_quote and file.tell() < start + length + BLOCK_BYTES and (line := file.readline()):
        parts.append(line)
        open_quote ^= line.count(b'"') % 2
    return b"".join(parts)


def _has_no_blanks(batch: pl.DataFrame) -> bool:
    """A quick test, which spares most batches the search for empty rows: one column is full."""
    types = batch.dtypes
    numbers_first = sorted(range(batch.width), key=lambda at: isinstance(types[at], pl.String))
    for column in map(batch.to_series, numbers_first):
        if not column.null_count() and (column.dtype != pl.String or str(column.min()) >= "!"):
            return True
    return False


def _sample(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The rows in these lines, and the number of the line on which each ends."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, ends = zip(*((row, reader.line_num) for row in reader), strict=True)
    return list(rows), list(ends)


def _find_separator(lines: list[str], given: str | None) -> str:
    """The character that splits the most lines into the same number of cells."""
    filled = [line for line in lines if line.strip()] or [""]
    if given and any(given in line for line in filled):
        return given

    def agreement(separator: str) -> float:
        rows = _sample(filled, separator)[0]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return max(widths.values(), default=0) / len(rows)

    if "," not in filled[0] and all(NUMBER.fullmatch(line.strip()) for line in filled[1:]):
        return ";" if any("," in line for line in filled) else ","  # One column of numbers.
    best = max(_SEPARATORS, key=agreement)
    if agreement(best):
        return best
    spaced_numbers = NUMBER.fullmatch(filled[-1].strip().rpartition(" ")[2])
    regular = agreement(" ") == 1 or has_row_names(_sample(filled, " ")[0])
    return " " if regular and spaced_numbers else ","


def _read_delimited(probe: Probe) -> DelimitedTable:
    return DelimitedTable(probe.text, probe.dialect, bom=has_bom(probe.source))


# Any text is a table, if only of one column.
DELIMITED = Format(lambda _: True, _read_delimited)
