"""From a path or standard input to bytes or text that can be read more than once."""

import gzip
import io
import os
import sys
import tempfile
import weakref
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from fbeta._files import limits
from fbeta._files.feedback import note, question, step

CHUNK_BYTES = 1 << 20
BLOCK_LENGTH = 1 << 23
FIRST_BLOCK_LENGTH = 1 << 16  # Many readers want only the first rows.
DETECTED_BYTES = 1 << 24
# Short files give too little evidence to tell one legacy code page from another.
_ENCODINGS = ("ascii", "utf-8", "cp1252", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
_MARKED_ENCODINGS = ("utf-8-sig", "utf-16", "utf-32")


class Source:
    """Uncompressed bytes at `path`, known to the user as `name`."""

    def __init__(self, name: str, path: Path, *, temporary: bool = False) -> None:
        self.name = name
        self.path = path
        self.temporary = temporary

    @classmethod
    def spool(cls, name: str, chunks: Iterable[bytes]) -> "Source":
        """A temporary file, which lasts as long as the result."""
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
        """In bytes."""
        return self.path.stat().st_size

    def head(self, size: int) -> bytes:
        """The first bytes."""
        with self.path.open("rb") as file:
            return file.read(size)

    def chunks(self) -> Iterator[bytes]:
        """All bytes, a piece at a time."""
        with self.path.open("rb") as file:
            yield from iter(partial(file.read, CHUNK_BYTES), b"")


class Text:
    """A file's text, in the encoding that the user names or else in the one that chardet finds."""

    def __init__(self, source: Source, encoding: str | None) -> None:
        self.source = source
        self.name = source.name
        self._encoding = encoding or self._detect_encoding()
        self.has_bom = self._encoding in _MARKED_ENCODINGS
        # Old Macs end a line in CR alone, which Python translates if no line end is named.
        self._line_end = "\n" if b"\n" in source.head(CHUNK_BYTES) else None

    def blocks(self) -> Iterator[str]:
        """The text in blocks of whole lines, which end outside quotes if they reasonably can."""
        try:
            with (
                self.source.path.open(encoding=self._encoding, newline=self._line_end) as file,
                step(f"Reading {self.name}", self.source.size) as advance,
            ):
                block = self._read_block(file, FIRST_BLOCK_LENGTH).removeprefix("\ufeff")
                while block:
                    yield block
                    advance(len(block))
                    block = self._read_block(file, BLOCK_LENGTH)
        except UnicodeError:
            raise self._needs_encoding(f"is not valid {self._encoding} text") from None

    def lines(self) -> Iterator[str]:
        """The lines, with their ends."""
        for block in self.blocks():
            yield from io.StringIO(block, newline="")

    def _read_block(self, file: io.TextIOWrapper, length: int) -> str:
        parts = [file.read(length), file.readline(limits.LINE_BYTES + 1)]
        limits.check_limit(self.name, len(parts[1]), limits.LINE_BYTES, "characters in a line")
        quotes = sum(part.count('"') for part in parts if '"' in part)
        extra = 0
        while quotes % 2 and extra < CHUNK_BYTES and (line := file.readline()):
            parts.append(line)
            quotes += line.count('"')
            extra += len(line)
        block = "".join(parts)
        if "\r" in block:  # A program's CR LF can become CR CR LF on Windows.
            block = block.replace("\r\r\n", "\n")
        return block if block[-1:] in ("", "\n") else block + "\n"

    def _detect_encoding(self) -> str:
        import chardet

        encoding = chardet.detect(
            self.source.head(DETECTED_BYTES),
            max_bytes=DETECTED_BYTES,
            include_encodings=_ENCODINGS + _MARKED_ENCODINGS,
            compat_names=False,
        )["encoding"]
        if encoding is None:
            raise self._needs_encoding("is not in a format that fbeta reads")
        if encoding not in ("ascii", "utf-8", *_MARKED_ENCODINGS):
            shown = encoding.replace("cp", "Windows-").replace("utf", "UTF")
            note(f"{self.name}: not UTF-8, so read as {shown} (--encoding names another)")
        return encoding.replace("ascii", "utf-8")  # Only the start of a long file was seen.

    def _needs_encoding(self, fault: str) -> ValueError:
        answers = ("--encoding latin-1 (if it is Western European)", "--encoding NAME")
        return question(f"{self.name} {fault}", *answers)


def check_encoding(encoding: str) -> None:
    """Refuse a name that is no text encoding's."""
    try:
        "\n".encode(encoding)
    except (LookupError, ValueError):
        raise ValueError(f"--encoding {encoding} is unknown; try utf-8 or latin-1") from None


def open_source(name: str) -> Source:
    """The file called `name`, or standard input for "-"; gunzipped if need be."""
    source = Source(name, Path(name))
    if name == "-":
        if sys.stdin is None:
            raise ValueError("standard input is closed")
        source = Source.spool(
            "standard input", iter(partial(sys.stdin.buffer.read, CHUNK_BYTES), b"")
        )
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
    try:
        with gzip.open(source.path) as file:
            while chunk := file.read(CHUNK_BYTES):
                limits.check_expansion(source.name, source.size, file.tell())
                yield chunk
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{source.name} is a damaged gzip file: {error}") from None
