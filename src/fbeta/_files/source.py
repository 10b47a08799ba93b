"""From a path or standard input to a plain file that can be read more than once."""

import codecs
import gzip
import os
import sys
import tempfile
import weakref
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from fbeta._files import limits
from fbeta._files.feedback import note

_CHUNK = 1 << 20
# UTF-32's mark begins like UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


class Source:
    """Uncompressed bytes at `path`, known to the user as `name`."""

    def __init__(self, name: str, path: Path) -> None:
        self.name, self.path = name, path

    @classmethod
    def spool(cls, name: str, chunks: Iterable[bytes]) -> "Source":
        """A temporary file, which lasts as long as the result."""
        descriptor, path = tempfile.mkstemp(prefix="fbeta-")
        source = cls(name, Path(path))
        weakref.finalize(source, source.path.unlink, missing_ok=True)
        with os.fdopen(descriptor, "wb") as file:
            file.writelines(chunks)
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
            yield from iter(partial(file.read, _CHUNK), b"")


def open_source(name: str) -> Source:
    """The file called `name`, or standard input for "-"; gunzipped if need be."""
    source = Source(name, Path(name))
    if name == "-":
        source = Source.spool("standard input", iter(partial(sys.stdin.buffer.read, _CHUNK), b""))
    elif not source.path.exists():
        raise FileNotFoundError(f"there is no file {name}")
    elif not source.path.is_file():  # A pipe can be read only once.
        source = Source.spool(name, source.chunks())
    if source.head(2) == b"\x1f\x8b":
        source = Source.spool(source.name, _gunzip(source))
    if not source.size:
        raise ValueError(f"{source.name} is empty")
    return source


def marked_encoding(source: Source) -> str | None:
    """The encoding that the file's byte-order mark names, if it has one."""
    head = source.head(4)
    return next((name for mark, name in _MARKS.items() if head.startswith(mark)), None)


def as_utf8(source: Source, encoding: str | None) -> Source:
    """The same text in UTF-8 without a mark, its lines ending in LF or CRLF."""
    if marked := marked_encoding(source):
        source = _recode(source, marked)
    elif b"\0" in source.head(4096) or not _is_utf8(source):
        source = _recode(source, encoding or "windows-1252")
        if b"\0" in source.head(4096):
            raise ValueError(
                f"{source.name} is not in a format that fbeta reads; "
                "if it is UTF-16 text, pass --encoding utf-16-le"
            )
        if not encoding:
            note(f"{source.name}: not UTF-8, so read as Windows-1252 (--encoding names another)")
    if b"\r" in (head := source.head(_CHUNK)) and b"\n" not in head:
        source = Source.spool(source.name, (c.replace(b"\r", b"\n") for c in source.chunks()))
    _check_line_length(source)
    return source


def _gunzip(source: Source) -> Iterator[bytes]:
    try:
        with gzip.open(source.path) as file:
            while chunk := file.read(_CHUNK):
                limits.check_expansion(source.name, source.size, file.tell())
                yield chunk
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{source.name} is a damaged gzip file: {error}") from None


def _is_utf8(source: Source) -> bool:
    if all(chunk.isascii() for chunk in source.chunks()):
        return True
    try:
        for _ in codecs.iterdecode(source.chunks(), "utf-8"):
            pass
    except UnicodeDecodeError:
        return False
    return True


def _recode(source: Source, encoding: str) -> Source:
    try:
        with source.path.open(encoding=encoding, newline="") as file:
            texts = iter(partial(file.read, _CHUNK), "")
            return Source.spool(source.name, map(str.encode, texts))
    except LookupError:
        raise ValueError(f"--encoding {encoding} is unknown; try utf-8 or latin-1") from None
    except UnicodeError:
        raise ValueError(
            f"{source.name} is not valid {encoding} text; name its encoding with --encoding"
        ) from None


def _check_line_length(source: Source) -> None:
    """To within a chunk: a line that long cannot hide between the places that are probed."""
    with source.path.open("rb") as file:
        while line := file.readline(limits.LINE_BYTES + 1):
            limits.check_limit(source.name, len(line), limits.LINE_BYTES, "bytes in a line")
            file.seek(_CHUNK, os.SEEK_CUR)
