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
from itertools import islice
from pathlib import Path

from fbeta._files import limits
from fbeta._files.feedback import note

_CHUNK = 1 << 20
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
# Short files give too little evidence to tell one legacy code page from another.
_DETECTED_ENCODINGS = (
    *("utf-8", "utf-8-sig", "cp1252"),
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
)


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
            yield from iter(partial(file.read, _CHUNK), b"")


def open_source(name: str) -> Source:
    """The file called `name`, or standard input for "-"; gunzipped if need be."""
    source = Source(name, Path(name))
    if name == "-":
        if sys.stdin is None:
            raise ValueError("standard input is closed")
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


def has_mark(source: Source) -> bool:
    """Whether the file begins with a byte-order mark."""
    return source.head(4).startswith(_MARKS)


def check_encoding(encoding: str) -> None:
    """Refuse a name that is no text encoding's."""
    try:
        "\n".encode(encoding)
    except (LookupError, ValueError):
        raise ValueError(f"--encoding {encoding} is unknown; try utf-8 or latin-1") from None


def as_utf8(source: Source, encoding: str | None) -> Source:
    """The same text in UTF-8 without a mark, its lines ending in LF or CRLF."""
    if encoding and _rules_out(source, encoding):
        note(f"{source.name}: its first bytes settle its encoding, so --encoding is not used")
        encoding = None
    if encoding:
        source = _recode(source, encoding)
    elif not _is_plain_utf8(source):
        source = _recode(source, _detect_encoding(source))
    if _has_zero_bytes(source):
        raise _not_text(source)
    source = _with_line_feeds(source)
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


def _rules_out(source: Source, encoding: str) -> bool:
    """One flag serves all the files of a command, and some cannot be what it was meant for."""
    needs_zero_bytes = b"\0" in "\n".encode(encoding)
    return has_mark(source) or (needs_zero_bytes and not _has_zero_bytes(source))


def _has_zero_bytes(source: Source) -> bool:
    return b"\0" in source.head(4096)


def _is_plain_utf8(source: Source) -> bool:
    """Whether the file can be parsed where it lies, as nearly all can."""
    if has_mark(source) or _has_zero_bytes(source):
        return False
    if all(chunk.isascii() for chunk in source.chunks()):
        return True
    try:
        for _ in codecs.iterdecode(source.chunks(), "utf-8"):
            pass
    except UnicodeDecodeError:
        return False
    return True


def _detect_encoding(source: Source) -> str:
    import chardet

    # Plain ASCII is no evidence, and a long file may begin with a great deal of it.
    telling = (chunk for chunk in source.chunks() if not chunk.isascii() or b"\0" in chunk)
    encoding = chardet.detect(
        b"".join(islice(telling, 2)),
        max_bytes=_CHUNK,
        include_encodings=_DETECTED_ENCODINGS,
        compat_names=False,
    )["encoding"]
    if encoding is None:
        raise _not_text(source)
    if not has_mark(source):
        shown = encoding.replace("cp", "Windows-").replace("utf", "UTF")
        note(f"{source.name}: not UTF-8, so read as {shown} (--encoding names another)")
    return encoding


def _not_text(source: Source) -> ValueError:
    return ValueError(
        f"{source.name} is not in a format that fbeta reads; "
        "if it is text, name its encoding with --encoding, such as utf-16-le or latin-1"
    )


def _recode(source: Source, encoding: str) -> Source:
    try:
        with source.path.open(encoding=encoding, newline="") as file:
            texts = iter(partial(file.read, _CHUNK), "")
            return Source.spool(source.name, map(str.encode, texts))
    except UnicodeError:
        remedy = "name its encoding with --encoding"
        if has_mark(source):
            remedy = "its byte-order mark says that it is, so export it again"
        raise ValueError(f"{source.name} is not valid {encoding} text; {remedy}") from None


def _with_line_feeds(source: Source) -> Source:
    """Without the CR of old Macs, or the CR CR LF that a program's CR LF becomes on Windows."""
    head = source.head(_CHUNK)
    first_line, line_feed, _ = head.partition(b"\n")
    if b"\r" in head and not line_feed:
        replacement = b"\n"
    elif first_line.endswith(b"\r\r"):
        replacement = b""
    else:
        return source
    return Source.spool(source.name, (c.replace(b"\r", replacement) for c in source.chunks()))


def _check_line_length(source: Source) -> None:
    """To within a chunk: a line that long cannot hide between the places that are probed."""
    with source.path.open("rb") as file:
        while line := file.readline(limits.LINE_BYTES + 1):
            limits.check_limit(source.name, len(line), limits.LINE_BYTES, "bytes in a line")
            file.seek(_CHUNK, os.SEEK_CUR)
