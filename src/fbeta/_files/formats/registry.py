"""The one way in: a file's format is known by its content, whatever its name."""

from fbeta._files.formats.arrays import Arrays
from fbeta._files.formats.delimited import DELIMITED
from fbeta._files.formats.encoding import check_encoding
from fbeta._files.formats.format import ZIP_SIGNATURE, Probe, refused
from fbeta._files.formats.lines import LABEL_LINES, SCORED_LINES
from fbeta._files.formats.npy import NPY, NPZ
from fbeta._files.formats.parquet import PARQUET, ParquetTable, parquet_files
from fbeta._files.formats.records import JSON, WRAPPED_JSON
from fbeta._files.formats.source import Source, open_source
from fbeta._files.formats.table import Table
from fbeta._files.formats.workbook import XLSX
from fbeta._files.options import Dialect


def _is_pickle(probe: Probe) -> bool:
    return b"\x80\x02" <= probe.source.head(2) < b"\x80\x06"


def _is_old_workbook(probe: Probe) -> bool:
    return probe.starts_with(b"\xd0\xcf\x11")


def _is_archive(probe: Probe) -> bool:
    return probe.starts_with(ZIP_SIGNATURE)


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
    refused(_is_archive, "is an archive, but neither .xlsx nor .npz; unpack it first"),
    refused(_is_pickle, "is a pickle, which fbeta never loads; save a .npy file"),
    refused(_is_old_workbook, "is an old or encrypted workbook; save it as plain .xlsx"),
    refused(_is_image, "is one case; give the folder of the cases, or a quoted glob"),
    JSON,
    WRAPPED_JSON,
    SCORED_LINES,
    LABEL_LINES,
    DELIMITED,
)


def open_file(
    name: str, dialect: Dialect, *, has_labels: bool = False, rows: int | None = None
) -> Table | Arrays:
    """Open a file, folder or glob. The keywords describe a second file, as in `Probe`."""
    if dialect.encoding is not None:
        check_encoding(dialect.encoding)
    if files := parquet_files(name):
        return ParquetTable(name, [Source(str(file), file) for file in files], dialect)
    probe = Probe(open_source(name), dialect, has_labels, rows)
    file_format = next(each for each in FORMATS if each.recognises(probe))
    return file_format.read(probe)
