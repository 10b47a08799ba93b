"""The one way in: a file's format is known by its content, whatever its name."""

import lzma
import zipfile
import zlib

from fbeta._files.arrays import Arrays, read_npy, read_npz
from fbeta._files.delimited import DelimitedTable, first_lines
from fbeta._files.lines import are_label_lines, are_scored_lines, read_lines
from fbeta._files.names import USUAL, bare
from fbeta._files.options import Dialect
from fbeta._files.parquet import ParquetTable, parquet_files
from fbeta._files.records import RecordTable, is_json
from fbeta._files.source import Source, as_utf8, check_encoding, has_mark, open_source
from fbeta._files.table import Table

_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, OSError)


def open_file(
    name: str, dialect: Dialect, *, rows: int | None = None, marks: bool = False
) -> Table | Arrays:
    """Read a file, folder or glob.

    If it goes with a matrix of so many `rows`, text without a header is lines of labels.
    So is a file of `marks` whose lines can be nothing else.
    """
    if dialect.encoding is not None:
        check_encoding(dialect.encoding)
    if files := parquet_files(name):
        return ParquetTable(name, [Source(str(file), file) for file in files], dialect)
    source = open_source(name)
    head = source.head(6)
    if head.startswith(b"PAR1"):
        return ParquetTable(source.name, [source], dialect)
    if head == b"\x93NUMPY":
        return read_npy(source)
    if head.startswith(b"PK\x03\x04"):
        return _open_zip(source, dialect)
    if b"\x80\x02" <= head < b"\x80\x06":
        raise ValueError(f"{source.name} is a pickle, which fbeta never loads; save a .npy file")
    if head.startswith(b"\xd0\xcf\x11"):
        raise ValueError(f"{source.name} is an old or encrypted workbook; save it as plain .xlsx")
    return _open_text(source, dialect, rows, marks)


def _open_zip(source: Source, dialect: Dialect) -> Table | Arrays:
    try:
        with zipfile.ZipFile(source.path) as archive:
            members = archive.namelist()
        if "xl/workbook.xml" in members:
            from fbeta._files.workbook import read_workbook

            return read_workbook(source, dialect)
        if all(member.endswith(".npy") for member in members):
            return read_npz(source, dialect)
    except _ZIP_ERRORS as error:
        raise ValueError(f"{source.name} is a damaged archive: {error}") from None
    raise ValueError(f"{source.name} is an archive, but neither .xlsx nor .npz; unpack it first")


def _open_text(source: Source, dialect: Dialect, rows: int | None, marks: bool) -> Table:
    text = as_utf8(source, dialect.encoding)
    lines = first_lines(text, 100)
    if is_json(lines):
        return RecordTable(text, dialect)
    if dialect.separator != ":" and are_scored_lines(lines):
        return read_lines(text, rows=rows)
    names = {bare(cell) for cell in lines[0].replace(";", ",").replace("\t", ",").split(",")}
    if (rows is not None and not names & USUAL) or (marks and are_label_lines(lines)):
        return read_lines(text, rows=rows, scored=False)
    return DelimitedTable(text, dialect, marked=has_mark(source))
