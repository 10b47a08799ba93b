"""CSV and its kin: finding the separator, and reading in blocks so that memory stays bounded.

Polars parses the blocks. From the first that it rejects, the `csv` module takes over: it accepts
stray quotes, and can say on which line a fault lies.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from fbeta._core.types import Array, Bools
from fbeta._io import size_limits
from fbeta._io.column_names import USUAL, bare
from fbeta._io.feedback import counted, note
from fbeta._io.formats.header import find_header, has_row_names
from fbeta._io.formats.source import Probe, Text, lines_of
from fbeta._io.formats.table import HEAD_ROWS, LiteralFrame, Table
from fbeta._io.label_names import NUMBER, is_fraction

_SLOW_BATCH_CELLS = 1 << 20
_DECLARED_SEPARATOR = re.compile(r'"?sep=(.)"?\W*', re.IGNORECASE)  # Excel's convention.
_SEPARATORS = "\t;|,"  # A tie goes to the first, which is least likely to be inside a cell.
# This matches a cell that opens a quote and does not end by closing it. {0} is the separator.
_OPEN_QUOTE = r'(?m)(^|{0})"([^"\n{0}]|"")*($|{0}|" *[^" \r\n{0}])'

_Types = Mapping[str, pl.DataType]


class _Syntax(NamedTuple):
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


class DelimitedTable(Table):
    """Text with one row a line. Every cell is read as text, unless a number is asked for."""

    separator: str
    is_plain = False  # Whether a whole pass has seen one full row on each line, and no quotes.

    def __init__(self, probe: Probe) -> None:
        csv.field_size_limit(size_limits.LINE_BYTES)
        name = probe.source.name
        lines = _first_lines(probe)
        self._text = probe.text
        self.has_bom = probe.text.has_bom
        self._syntax = _find_syntax(probe, lines)
        self.separator = self._syntax.separator

        rows = []
        lines_above = [0]  # One count for each row, since a quoted cell may span several lines.
        reader = self._syntax.reader(lines)
        for row in reader:
            size_limits.check_columns(name, len(row))
            rows.append(row)
            lines_above.append(reader.line_num)
        if self.separator != "," and has_row_names(rows):  # An extra comma may be a decimal one.
            rows[0].insert(0, "")

        self._header = find_header(name, rows, probe)
        self.header_row = self._header.row_number
        self.doubts_header = self._header.is_in_doubt
        self._lines_above = lines_above[self._header.rows_above_data]
        self._characters_above = sum(map(len, probe.lines[: self._lines_above]))
        super().__init__(name, self._header.names, probe.dialect)

    def batches(self, columns: Sequence[str] = ()) -> Iterator[pl.DataFrame]:
        """Yield the rows. Empty ones are skipped, unless they are a lone column's gaps."""
        return map(LiteralFrame, self._filled({}))

    def place(self, row: int) -> str:
        """Name the line on which the row begins, counting empty lines and those within quotes."""
        line = self._lines_above + 1
        for batch in self._records({}):
            spans = _lines_spanned(batch)
            is_kept = ~_is_blank(batch) | self._header.is_of_one_value
            kept = is_kept.arg_true()
            if row < len(kept):
                line += spans[: kept[row]].sum()
                break
            row -= len(kept)
            line += spans.sum()
        return f"{self.name}, line {line}"

    def lines_with(self, selected: Bools) -> Iterator[bytearray]:
        """Yield the lines of a table that `is_plain`, with `selected` appended as 0 or 1."""
        unselected_end = f"{self.separator}0\n".encode()
        for block in self._blocks():
            lines = bytearray(block.encode().replace(b"\n", unselected_end))
            characters = np.frombuffer(lines, np.uint8)
            new_cells = np.flatnonzero(characters == ord("\n")) - 1
            count = len(new_cells)
            characters[new_cells[selected[:count]]] = ord("1")
            selected = selected[count:]
            yield lines

    def _read(self, columns: list[str], numbers: list[str]) -> pl.DataFrame:
        """Try the quick ways first, in which numbers and 0/1 labels are never kept as text."""
        if self.dialect.decimal == ",":
            numbers = []
        types = dict.fromkeys(numbers, pl.Float64())
        binary = [name for name in columns if name not in types and _spell_bits(self.head[name])]
        if binary:
            # A column may only begin with 0 and 1, as the row numbers of a very wide table do.
            with suppress(pl.exceptions.PolarsError):
                batches = self._filled(types)
                return pl.concat(_with_bits(batch[columns], binary) for batch in batches)
        with suppress(pl.exceptions.PolarsError):
            return pl.concat(batch[columns] for batch in self._filled(types))
        return super()._read(columns, numbers)

    def _filled(self, types: _Types) -> Iterator[pl.DataFrame]:
        """Yield the records, without the empty ones that may be skipped."""
        skipped = 0
        for batch in self._records(types):
            if self._header.is_of_one_value or _has_a_full_column(batch):
                yield batch
                continue
            filled = batch.filter(~_is_blank(batch))
            skipped += batch.height - filled.height
            yield filled
        if skipped:
            note(f"{self.name}: skipped {counted(skipped, 'empty row')}")
            if self._header.is_above_only_scores:
                self._refuse_missing_scores()

    def _refuse_missing_scores(self) -> None:
        """Refuse a line of bare separators: unlike a blank line, it stands for missing scores."""
        padding = self.separator + ' "\r\n'
        missing = None
        for number, line in enumerate(lines_of(self._blocks()), self._lines_above + 1):
            if line.strip(padding):
                if missing:
                    raise ValueError(f"{self.name}, line {missing}: every score is an empty cell")
            elif not missing and self.separator in line.strip(" "):
                missing = number

    def _records(self, types: _Types) -> Iterator[pl.DataFrame]:
        """Yield all records in batches, the empty ones too."""
        # The columns go by number, since Polars takes some names for patterns.
        schema = {str(at): types.get(name, pl.String()) for at, name in enumerate(self.columns)}
        is_plain = True
        rows = 0
        quoted_breaks = 0
        blocks = self._blocks()
        for block in blocks:
            try:
                batch = self._parse(block, schema)
            except pl.exceptions.PolarsError:
                if types:
                    raise
                lines = lines_of(chain([block], blocks))
                yield from self._parse_slowly(lines, self._lines_above + rows + quoted_breaks)
                return
            rows += batch.height
            if '"' in block:
                quoted_breaks += block.count("\n") - batch.height
            is_plain = is_plain and _is_plain(block, batch)
            batch.columns = self.columns
            yield batch
        self.is_plain = is_plain
        self._note_breaks(quoted_breaks)

    def _note_breaks(self, count: int) -> None:
        if count > 0:
            note(f"{self.name}: quoted cells hold {counted(count, 'line break')}")

    def _blocks(self) -> Iterator[str]:
        """Yield the text below the header, without the blank lines at its end."""
        to_skip = self._characters_above
        held_blanks = ""
        for whole in self._text.blocks():
            block = whole[to_skip:]
            to_skip = max(0, to_skip - len(whole))
            self._check_span(block)
            end = _end_of_filled_lines(block)
            if end:
                yield held_blanks + block[:end]
                held_blanks = ""
            held_blanks += block[end:]

    def _check_span(self, block: str) -> None:
        """Refuse lines so short that padding them to the header's width would exhaust memory."""
        width = len(self.columns)
        limit = max(size_limits.SPANNED_CELLS, size_limits.SPANNED_PER_BYTE * len(block))
        if width > size_limits.SPANNED_PER_BYTE and width * block.count("\n") > limit:
            rows = sum(unquoted.count("\n") for unquoted in block.split('"')[::2])
            what = "cells for its size: its lines are far shorter than its header"
            size_limits.check_limit(self.name, width * rows, limit, what)

    def _parse(self, block: str, schema: _Types) -> pl.DataFrame:
        quote = self._syntax.quote if '"' in block else None
        if quote and f'{self.separator} "' in block:
            raise pl.exceptions.ComputeError("Polars would keep a quote that follows a space")
        # A header tells Polars the width, since the block's first line may be short.
        text = f"{self.separator.join(schema)}\n{block}".encode()
        return pl.read_csv(text, schema=schema, separator=self.separator, quote_char=quote)

    def _parse_slowly(self, lines: Iterator[str], lines_above: int) -> Iterator[pl.DataFrame]:
        schema = dict.fromkeys(self.columns, pl.String)
        height = max(HEAD_ROWS, _SLOW_BATCH_CELLS // len(schema))
        rows = self._checked_rows(lines, lines_above)
        while batch := list(islice(rows, height)):
            yield pl.DataFrame(batch, schema=schema, orient="row")

    def _checked_rows(self, lines: Iterator[str], lines_above: int) -> Iterator[list[str | None]]:
        reader = self._syntax.reader(lines, strict=True)
        width = len(self.columns)
        line = lines_above + 1
        count = 0
        try:
            for row in reader:
                if any(cell.strip() for cell in row[width:]):
                    raise ValueError(
                        f"{self.name}, line {line}: {len(row)} cells, but the table has "
                        f"{counted(width, 'column')}; a cell that holds {self.separator!r} needs "
                        "quotes (--separator and --header-row override how the file is read)"
                    )
                cells = [cell or None for cell in row[:width]]
                yield cells + [None] * (width - len(cells))
                line = lines_above + reader.line_num + 1
                count += 1
        except csv.Error as error:
            raise ValueError(f"{self.name}, line {line}: a quote is misplaced ({error})") from None
        self._note_breaks(reader.line_num - count)


def _end_of_filled_lines(block: str) -> int:
    """Return the offset at which the blank lines that end a block begin."""
    if not block or block.isspace():
        return 0
    if not block[-2].isspace():  # This spares most blocks the copy that stripping makes.
        return len(block)
    return block.index("\n", len(block.rstrip())) + 1


def _is_plain(block: str, batch: pl.DataFrame) -> bool:
    if '"' in block or "\r" in block:
        return False
    has_short_lines = batch[:, -1].has_nulls()
    return not has_short_lines and _has_a_full_column(batch)


def _has_a_full_column(frame: pl.DataFrame) -> bool:
    """Test quickly for a column without gaps, which spares the search for blank rows."""
    types = frame.dtypes
    numbers_first = sorted(range(frame.width), key=lambda at: isinstance(types[at], pl.String))
    for column in map(frame.to_series, numbers_first):
        if column.null_count():
            continue
        # White space sorts before "!", the first visible character.
        if column.dtype != pl.String or str(column.min()) >= "!":
            return True
    return False


def _is_blank(frame: pl.DataFrame) -> pl.Series:
    is_empty = _all_cells(frame).str.strip_chars().fill_null("") == ""
    by_column = is_empty.to_numpy().reshape(frame.width, frame.height)
    return pl.Series(np.all(by_column, axis=0))


def _lines_spanned(batch: pl.DataFrame) -> Array:
    breaks = _all_cells(batch).str.count_matches("\n", literal=True).fill_null(0)
    by_column = breaks.to_numpy().reshape(batch.width, batch.height)
    return np.asarray(by_column.sum(axis=0, dtype=int) + 1)


def _spell_bits(cells: pl.Series) -> bool:
    return set(cells.to_list()) <= {"0", "1"}


def _with_bits(batch: pl.DataFrame, binary: list[str]) -> pl.DataFrame:
    """Convert these columns to 0 and 1. Polars would accept "01", which as a key is not "1"."""
    cells = _all_cells(batch[binary])
    is_one = cells == "1"
    is_bit = is_one | (cells == "0")
    if not is_bit.all(ignore_nulls=False):
        raise pl.exceptions.ComputeError("a cell is neither 0 nor 1")
    bits = is_one.cast(pl.Int8)
    height = batch.height
    columns = batch.to_dict()
    for at, name in enumerate(binary):
        columns[name] = bits.slice(at * height, height)
    return pl.DataFrame(columns)


def _all_cells(frame: pl.DataFrame) -> pl.Series:
    """Join the columns end to end. Polars plans a query for each, which is slow for many."""
    texts = (column if column.dtype == pl.String else column.cast(pl.String) for column in frame)
    return pl.concat(texts, rechunk=True).alias("")


# Finding the separator, and whether quotation marks quote.


def _first_lines(probe: Probe) -> list[str]:
    """Return the first lines. A "sep=" line becomes blank, so that it is still counted."""
    first, *rest = probe.lines
    if first.startswith("```"):
        name = probe.source.name
        raise ValueError(f"{name} is within a Markdown fence; delete its first and last lines")
    if _DECLARED_SEPARATOR.fullmatch(first):
        return ["\n", *rest]
    return probe.lines


def _find_syntax(probe: Probe, lines: list[str]) -> _Syntax:
    name = probe.source.name
    if declared := _DECLARED_SEPARATOR.fullmatch(probe.lines[0]):
        separator = declared[1]
    else:
        separator = _find_separator(lines, probe.dialect.separator)
    if not separator.isascii() or separator in '"\r\n':
        raise ValueError(f"{name}: {separator!r} cannot separate columns")
    if _are_quotes_text(probe.text, lines, separator):
        note(f"{name}: each line is a whole row, so its quotation marks are text")
        return _Syntax(separator, quote=None)
    return _Syntax(separator)


def _find_separator(lines: list[str], given: str | None) -> str:
    """Return the character that splits the most lines into the same number of cells."""
    lines = [line for line in lines if line.strip()] or [""]
    if given and any(given in line for line in lines):
        return given
    if _are_one_column_of_numbers(lines):
        has_decimal_commas = any("," in line for line in lines)
        return ";" if has_decimal_commas else ","
    agreement = {separator: _agreement(lines, _Syntax(separator)) for separator in _SEPARATORS}
    best = max(agreement, key=agreement.__getitem__)
    if agreement[best] <= 1 / 2 and _do_spaces_align(lines):
        return " " if _are_words_cells(lines) else ","
    return best if agreement[best] else ","


def _are_one_column_of_numbers(lines: list[str]) -> bool:
    first, *rest = lines
    return "," not in first and all(NUMBER.fullmatch(line.strip()) for line in rest)


def _agreement(lines: list[str], syntax: _Syntax) -> float:
    """Return the share of the rows that have the commonest number of cells, other than one."""
    widths = [len(row) for row in syntax.reader(lines)]
    counts = Counter(width for width in widths if width > 1)
    return max(counts.values(), default=0) / len(widths)


def _do_spaces_align(lines: list[str]) -> bool:
    """Require every line to have as many words, since spaces also occur within cells."""
    spaced = _Syntax(" ")
    if _agreement(lines, spaced) == 1 or _agreement(lines, _Syntax(" ", quote=None)) == 1:
        return True
    return has_row_names(list(spaced.reader(lines)))


def _are_words_cells(lines: list[str]) -> bool:
    """Return whether the words are columns' names or scores, and not one column of phrases."""
    usual_names = USUAL & {bare(word) for word in lines[0].split()}
    if len(usual_names) > 1 and len(lines) > 1:
        return True
    words = lines[-1].split()
    return bool(NUMBER.fullmatch(words[-1])) or any(map(is_fraction, words))


def _are_quotes_text(text: Text, first_lines: list[str], separator: str) -> bool:
    """Return whether some cells leave a quote open, though each line with one is a whole row.

    TSV has no quoting, and many programs write a token such as `"` as it is. Taken as quoting, it
    would make one cell of all the lines up to the next.
    """
    if not any(b'"' in chunk for chunk in text.source.chunks()):
        return False
    open_quote = _OPEN_QUOTE.format(rf"\x{ord(separator):02x}")
    if not any(pl.Series([block]).str.contains(open_quote).item() for block in text.blocks()):
        return False
    widths = Counter(len(row) for row in _Syntax(separator).reader(first_lines) if row)
    usual_width = max(widths, key=widths.__getitem__, default=0)
    quoted = (line for line in lines_of(text.blocks()) if '"' in line)
    rows = _Syntax(separator, quote=None).reader(quoted)
    return all(len(row) == usual_width for row in rows)
