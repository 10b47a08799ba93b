"""The one way in: a file's format is known by its content, whatever its name."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NoReturn

from fbeta._files.formats.arrays import NPY, NPZ
from fbeta._files.formats.delimited import DELIMITED
from fbeta._files.formats.format import ZIP_SIGNATURE, Format, Probe
from fbeta._files.formats.header import has_header
from fbeta._files.formats.lines import LABEL_LINES, SCORED_LINES
from fbeta._files.formats.parquet import PARQUET, ParquetTable, parquet_files
from fbeta._files.formats.records import JSON, is_wrapped_array
from fbeta._files.formats.source import Source, check_encoding, open_source
from fbeta._files.formats.table import Table
from fbeta._files.formats.workbook import XLSX
from fbeta._files.names import bare
from fbeta._files.options import Dialect

_PICKLES = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")


def _refused(recognises: Callable[[Probe], bool], reason: str) -> Format:
    """A format that is known only so that its error can say what to do."""

    def refuse(probe: Probe) -> NoReturn:
        raise ValueError(f"{probe.source.name} {reason}")

    return Format(recognises, refuse)


def _begins(*signatures: bytes) -> Callable[[Probe], bool]:
    return lambda probe: probe.starts_with(signatures)


def _is_image(probe: Probe) -> bool:
    """PNG, and the two versions of NIfTI."""
    head = probe.source.head(348)
    return head.startswith(b"\x89PNG") or head[344:] == b"n+1\0" or head[4:8] == b"n+2\0"


# The first that recognises a file reads it. Text comes last, since asking about it decodes it.
FORMATS = (
    PARQUET,
    NPY,
    XLSX,
    NPZ,
    _refused(_begins(ZIP_SIGNATURE), "is an archive, but neither .xlsx nor .npz; unpack it first"),
    _refused(_begins(*_PICKLES), "is a pickle, which fbeta never loads; save a .npy file"),
    _refused(_begins(b"\xd0\xcf\x11"), "is an old or encrypted workbook; save it as plain .xlsx"),
    _refused(_is_image, "is an image or a volume, which needs its suffix and cannot meet a table"),
    JSON,
    _refused(is_wrapped_array, "has a comment or a Markdown fence around its JSON; delete that"),
    SCORED_LINES,
    LABEL_LINES,
    DELIMITED,
)


def open_file(
    name: str, dialect: Dialect, expected: Iterable[str] = (), first: Table | None = None
) -> Table:
    """Open a file, folder or glob. `expected` and `first` are as in `Probe`."""
    if dialect.encoding is not None:
        check_encoding(dialect.encoding)
    if files := parquet_files(name):
        return ParquetTable(name, [Source(str(file), file) for file in files], dialect)
    header_rows = dialect.header_row if first is None else dialect.header_row[1:]
    names = frozenset(map(bare, expected))
    probe = Probe(open_source(name), dialect, names, first, next(iter(header_rows), None))
    read = next(each for each in FORMATS if each.recognises(probe)).read
    table = read(probe)
    if table.doubts_header and not has_header(table, first):
        return read(replace(probe, header_row=0))
    return table
