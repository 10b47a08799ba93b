"""From a path or standard input to bytes or text that can be read more than once."""

import gzip
import io
import lzma
import os
import sys
import tempfile
import weakref
import zipfile
import zlib
from bisect import bisect
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, islice
from pathlib import Path

from fbeta._io import size_limits
from fbeta._io.feedback import note, question, refusing, step
from fbeta._io.formats.table import Table
from fbeta._io.options import Dialect

CHUNK_BYTES = 1 << 20
BLOCK_LENGTH = 1 << 23
FIRST_BLOCK_LENGTH = 1 << 16  # Many readers want only the first rows.
DETECTED_BYTES = 1 << 24
_SAMPLED_LINES = 100
_SAMPLED_LENGTH = 1 << 19
_FEWEST_LINES = 10
# Short files give too little evidence to tell one legacy code page from another.
_MARKED = ("utf-8-sig", "utf-16", "utf-32")
_UNMARKED = ("ascii", "utf-8", "cp1252", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
_PLAIN_TEXT = b"\t\n\r" + bytes(range(ord(" "), ord("~") + 1))
_ENCODING_FLAGS = ("--encoding latin-1 (if it is Western European)", "--encoding NAME")
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, OSError)


@dataclass(eq=False)
class Source:
    """Uncompressed bytes at `path`, known to the user as `name`."""

    name: str
    path: Path
    temporary: bool = False

    @classmethod
    def spool(cls, name: str, chunks: Iterable[bytes]) -> "Source":
        """Write the chunks to a temporary file, which lasts as long as the result."""
        descriptor, path = tempfile.mkstemp(prefix="fbeta-")
        source = cls(name, Path(path), temporary=True)
        remove = weakref.finalize(source, source.path.unlink, missing_ok=True)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.writelines(chunks)
        except BaseException:
            remove()
            raise
        return source

    @property
    def size(self) -> int:
        return self.path.stat().st_size

    def head(self, size: int) -> bytes:
        with self.path.open("rb") as file:
            return file.read(size)

    def chunks(self) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            yield from iter(partial(file.read, CHUNK_BYTES), b"")


def open_source(name: str) -> Source:
    """Open the file called `name`, or standard input for "-", and gunzip it if need be."""
    source = Source(name, Path(name))
    if name == "-":
        if sys.stdin is None:
            raise ValueError("standard input is closed")
        chunks = iter(partial(sys.stdin.buffer.read, CHUNK_BYTES), b"")
        source = Source.spool("standard input", chunks)
    elif not source.path.exists():
        raise FileNotFoundError(f"there is no file {name}")
    elif not source.path.is_file():  # A pipe can be read only once.
        source = Source.spool(name, source.chunks())
    if source.head(2) == b"\x1f\x8b":
        source = Source.spool(source.name, _gunzip(source))
    if not source.size:
        raise ValueError(f"{source.name} is empty")
    return source


def _gunzip(source: Source) -> Iterator[bytes]:
    fault = f"{source.name} is a damaged gzip file"
    with refusing(fault, gzip.BadGzipFile, EOFError, zlib.error), gzip.open(source.path) as file:
        while chunk := file.read(CHUNK_BYTES):
            size_limits.check_expansion(source.name, source.size, file.tell())
            yield chunk


@contextmanager
def reading_archive(source: Source) -> Iterator[zipfile.ZipFile]:
    """Open a zip archive, and report damage that any read within the block brings to light."""
    fault = f"{source.name} is a damaged archive"
    with refusing(fault, *_ZIP_ERRORS), zipfile.ZipFile(source.path) as archive:
        yield archive


def unpacked_size(source: Source) -> int:
    with reading_archive(source) as archive:
        return sum(member.file_size for member in archive.infolist())


class Text:
    """A file's text, in the encoding that the user names or else in the one that chardet finds."""

    def __init__(self, source: Source, encoding: str | None) -> None:
        self.source = source
        self.name = source.name
        self._encoding = encoding or _detect_encoding(source)
        self.has_bom = self._encoding in _MARKED
        if self._encoding == "ascii":  # Only a long file's start was seen.
            self._encoding = "utf-8"

    def blocks(self) -> Iterator[str]:
        """Yield blocks of whole lines, which end outside quotes if they reasonably can."""
        # Old Macs end a line in CR alone, which Python translates if no line end is named.
        line_end = "\n" if b"\n" in self.source.head(CHUNK_BYTES) else None
        try:
            with (
                self.source.path.open(encoding=self._encoding, newline=line_end) as file,
                step(f"Reading {self.name}", self.source.size) as advance,
            ):
                block = self._read_block(file, FIRST_BLOCK_LENGTH).removeprefix("\ufeff")
                while block:
                    yield block
                    advance(len(block))
                    block = self._read_block(file, BLOCK_LENGTH)
        except UnicodeError:
            fault = f"{self.name} is not valid {self._encoding} text"
            raise question(fault, *_ENCODING_FLAGS) from None

    def _read_block(self, file: io.TextIOWrapper, length: int) -> str:
        block = file.read(length)
        rest_of_line = file.readline(size_limits.LINE_BYTES + 1)
        size_limits.check_limit(
            self.name, len(rest_of_line), size_limits.LINE_BYTES, "characters in a line"
        )
        block += rest_of_line
        # Looking for a character is far quicker than counting or replacing it.
        if '"' in block and block.count('"') % 2:
            block += _rest_of_quote(file)
        if "\r" in block:  # A program's CR LF can become CR CR LF on Windows.
            block = block.replace("\r\r\n", "\n")
        if block and not block.endswith("\n"):
            block += "\n"
        return block


def _detect_encoding(source: Source) -> str:
    start = source.head(DETECTED_BYTES)
    if not start.translate(None, delete=_PLAIN_TEXT):
        return "ascii"
    import chardet  # Loading its models takes longer than reading most files.

    encoding = chardet.detect(
        start, max_bytes=DETECTED_BYTES, compat_names=False, include_encodings=_MARKED + _UNMARKED
    )["encoding"]
    if encoding is None:
        raise question(f"{source.name} is not in a format that fbeta reads", *_ENCODING_FLAGS)
    if encoding not in ("ascii", "utf-8", *_MARKED):
        note(f"{source.name}: not UTF-8, so read as {encoding} (--encoding names another)")
    return encoding


def _rest_of_quote(file: io.TextIOWrapper) -> str:
    """Read up to the line that closes an open quote, unless that is unreasonably far."""
    lines = []
    length = 0
    while length < CHUNK_BYTES and (line := file.readline()):
        lines.append(line)
        length += len(line)
        if line.count('"') % 2:
            break
    return "".join(lines)


def lines_of(blocks: Iterable[str]) -> Iterator[str]:
    return (line for block in blocks for line in io.StringIO(block, newline=""))


@dataclass(frozen=True)
class Probe:
    """A file of unknown format. Each view of it is made when a format first asks for it."""

    source: Source
    dialect: Dialect
    # The names of columns that the flags or a saved rule expect, without case or punctuation.
    expected: frozenset[str] = frozenset()
    # For a second file, of truth or predictions, this is the table that it goes with.
    first: Table | None = None
    header_row: int | None = None  # This is 0 for no header, and None if it is not known.

    @cached_property
    def members(self) -> list[str]:
        """Return the names within a zip archive, and none for any other file."""
        if self.source.head(4) != b"PK\x03\x04":
            return []
        with reading_archive(self.source) as archive:
            return archive.namelist()

    @cached_property
    def text(self) -> Text:
        return Text(self.source, self.dialect.encoding)

    @cached_property
    def lines(self) -> list[str]:
        """Return the first lines of the text. Of very long lines, a few are enough."""
        lines = list(islice(lines_of(self.text.blocks()), self.sampled_rows))
        ends = list(accumulate(map(len, lines)))
        fitting = bisect(ends, _SAMPLED_LENGTH)
        fewest = _FEWEST_LINES + (self.header_row or 0)
        return lines[: max(fitting, fewest)] or [""]

    @property
    def sampled_rows(self) -> int:
        return _SAMPLED_LINES + (self.header_row or 0)
