"""What a file format is: a test that knows its files, and a reader."""

import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, NoReturn

from fbeta._files.formats.arrays import Arrays
from fbeta._files.formats.encoding import as_utf8, first_lines
from fbeta._files.formats.source import Source
from fbeta._files.formats.table import Table
from fbeta._files.options import Dialect

ZIP_SIGNATURE = b"PK\x03\x04"
_SAMPLED_LINES = 100
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, OSError)


@dataclass(frozen=True)
class Probe:
    """A file of unknown format. Each view of it is made when a format first asks for it."""

    source: Source
    dialect: Dialect
    # Whether it is a second file, of truth or predictions.
    has_labels: bool = False
    # The first file's number of rows, if that file is a matrix.
    rows: int | None = None

    def starts_with(self, signature: bytes) -> bool:
        """Whether these are its first bytes."""
        return self.source.head(len(signature)) == signature

    @cached_property
    def members(self) -> list[str]:
        """The names within a zip archive; none for any other file."""
        if not self.starts_with(ZIP_SIGNATURE):
            return []
        with reading_archive(self.source) as archive:
            return archive.namelist()

    @cached_property
    def text(self) -> Source:
        """The file as UTF-8. One that is not text is refused."""
        return as_utf8(self.source, self.dialect.encoding)

    @cached_property
    def lines(self) -> list[str]:
        """The first lines of `text`."""
        return first_lines(self.text, _SAMPLED_LINES)


class Format(NamedTuple):
    """`read` is called on a file that `recognises` has accepted."""

    recognises: Callable[[Probe], bool]
    read: Callable[[Probe], Table | Arrays]


def refused(recognises: Callable[[Probe], bool], reason: str) -> Format:
    """A format that is known only so that its error can say what to do."""

    def refuse(probe: Probe) -> NoReturn:
        raise ValueError(f"{probe.source.name} {reason}")

    return Format(recognises, refuse)


@contextmanager
def reading_archive(source: Source) -> Iterator[zipfile.ZipFile]:
    """A zip archive. Damage may come to light at any read within the block."""
    try:
        with zipfile.ZipFile(source.path) as archive:
            yield archive
    except _ZIP_ERRORS as error:
        raise ValueError(f"{source.name} is a damaged archive: {error}") from None
