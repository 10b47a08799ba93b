"""From a file's name to a `Table`. A file's format is known by its content, whatever its name.

To add a format, write a test for its files and a reader, and list the pair in `FORMATS`.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace

from fbeta._io.column_names import bare
from fbeta._io.formats.conll import ConllTable, is_conll
from fbeta._io.formats.delimited import DelimitedTable
from fbeta._io.formats.header import has_header
from fbeta._io.formats.json_rows import RecordTable, is_json
from fbeta._io.formats.label_lines import (
    are_label_lines,
    are_scored_lines,
    is_fasttext_input,
    read_fasttext_labels,
    read_label_lines,
    read_scored_lines,
)
from fbeta._io.formats.numpy_files import is_npz, read_npy, read_npz
from fbeta._io.formats.parquet import ParquetTable, parquet_files, read_parquet
from fbeta._io.formats.source import Probe, Source, open_source
from fbeta._io.formats.table import Table
from fbeta._io.formats.workbook import SheetTable
from fbeta._io.options import Dialect


def begins(*signatures: bytes) -> Callable[[Probe], bool]:
    return lambda probe: probe.source.head(8).startswith(signatures)


# Each entry has a test, and a reader or the reason for refusing such files. The first test that
# passes decides. Text formats come last, since their tests decode the file.
FORMATS: tuple[tuple[Callable[[Probe], bool], Callable[[Probe], Table] | str], ...] = (
    (begins(b"PAR1"), read_parquet),
    (begins(b"\x93NUMPY"), read_npy),
    (lambda probe: "xl/workbook.xml" in probe.members, SheetTable),
    (is_npz, read_npz),
    (begins(b"PK\x03\x04"), "an archive, but neither .xlsx nor .npz; unpack it first"),
    (begins(b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"), "a pickle; save a .npy file"),
    (begins(b"\xd0\xcf\x11"), "an old or encrypted workbook; save it as plain .xlsx"),
    (begins(b"ARROW1"), "in Arrow's own format; save it as Parquet"),
    (begins(b"\x89PNG"), "an image, which needs its suffix and cannot be matched with a table"),
    (is_json, RecordTable),
    (is_conll, ConllTable),
    (is_fasttext_input, read_fasttext_labels),
    (are_scored_lines, read_scored_lines),
    (are_label_lines, read_label_lines),
    (lambda _: True, DelimitedTable),  # Any text is a table, if only of one column.
)


def open_file(
    name: str, dialect: Dialect, expected: Iterable[str] = (), first: Table | None = None
) -> Table:
    """Open a file, folder or glob. `Probe` explains `expected` and `first`."""
    if dialect.encoding is not None:
        _check_encoding(dialect.encoding)
    if files := parquet_files(name):
        sources = [Source(str(file), file) for file in files]
        return ParquetTable(name, sources, dialect)
    header_rows = dialect.header_row if first is None else dialect.header_row[1:]
    header_row = header_rows[0] if header_rows else None
    probe = Probe(open_source(name), dialect, frozenset(map(bare, expected)), first, header_row)
    read = next(read for recognises, read in FORMATS if recognises(probe))
    if isinstance(read, str):
        raise ValueError(f"{probe.source.name} is {read}")
    table = read(probe)
    if table.doubts_header and not has_header(table, first):
        return read(replace(probe, header_row=0))
    return table


def _check_encoding(encoding: str) -> None:
    try:
        "\n".encode(encoding)
    except (LookupError, ValueError):
        raise ValueError(f"--encoding {encoding} is unknown; try utf-8") from None
