"""From a path or standard input to a plain file that can be read more than once."""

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

CHUNK_BYTES = 1 << 20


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
