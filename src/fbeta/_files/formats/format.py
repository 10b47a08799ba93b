"""What a file format is: a test that knows its files, and a reader."""

import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from fbeta._files.formats.source import Source, Text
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
    # The names of columns that the flags or a saved rule expect, without case or punctuation.
    expected: frozenset[str] = frozenset()
    # If it is a second file, of truth or predictions: the table that it goes with.
    first: Table | None = None
    header_row: int | None = None  # If it is known. It is 0 for none.

    def starts_with(self, signature: bytes | tuple[bytes, ...]) -> bool:
        """Whether these are its first bytes."""
        return self.source.head(8).startswith(signature)

    @cached_property
    def members(self) -> list[str]:
        """The names within a zip archive; none for any other file."""
        if not self.starts_with(ZIP_SIGNATURE):
            return []
        with reading_archive(self.source) as archive:
            return archive.namelist()

    @cached_property
    def text(self) -> Text:
        """The file as text. One that is not text is refused."""
        return Text(self.source, self.dialect.encoding)

    @cached_property
    def lines(self) -> list[str]:
        """The first lines of `text`."""
        return list(islice(self.text.lines(), self.sampled_rows)) or [""]

    @property
    def sampled_rows(self) -> int:
        """How many lines or rows it takes to find the header."""
        return _SAMPLED_LINES + (self.header_row or 0)


class Format(NamedTuple):
    """`read` is called on a file that `recognises` has accepted."""

    recognises: Callable[[Probe], bool]
    read: Callable[[Probe], Table]


@contextmanager
def reading_archive(source: Source) -> Iterator[zipfile.ZipFile]:
    """A zip archive. Damage may come to light at any read within the block."""
    try:
        with zipfile.ZipFile(source.path) as archive:
            yield archive
    except _ZIP_ERRORS as error:
        raise ValueError(f"{source.name} is a damaged archive: {error}") from None
