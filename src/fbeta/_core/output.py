"""The one way that anything is written: a file appears whole or not at all."""

import errno
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeAlias

from fbeta._core.permissions import create_like
from fbeta._core.scratch import scratch_path

PathLike: TypeAlias = str | os.PathLike[str]

_DESCRIPTOR = re.compile(r"(/dev|/proc/(?P<process>\d+)(/task/\d+)?)/fd/(?P<number>\d+)")
_MOST_LINKS = 40  # As in Linux.


@contextmanager
def writing(path: PathLike) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` if the block succeeds.

    A pipe, a device or an open descriptor cannot be replaced, so it is appended to.
    """
    check_writable(path)
    destination = _appending(path) if is_stream(path) else _replacing(path)
    with destination as raw, writing_to(raw, os.fspath(path)) as file:
        yield file


@contextmanager
def writing_to(stream: IO[bytes], name: str) -> Iterator[IO[bytes]]:
    """A file whose every byte reaches `stream`, or else the block raises an OSError with `name`."""
    sink = _Sink(stream)
    file = io.BufferedWriter(sink)
    try:
        yield file
        file.flush()
    except Exception:
        # Libraries wrap a failed write in errors of their own, so the first cause is raised below.
        if sink.failure is None:
            raise
    finally:
        sink.close()  # After an error, what is still in the buffer must not follow later.
    with naming_errors(name):
        if sink.failure is not None:
            raise sink.failure
        stream.flush()


def check_writable(path: PathLike) -> None:
    """Raise the OSError that writing to `path` would, as far as that is known beforehand."""
    if (descriptor := own_descriptor(path)) is not None:
        with naming_errors(path):
            os.fstat(descriptor)
        return
    if Path(path).is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a folder")
    if is_stream(path):
        return
    target = _followed(path)
    if os.fspath(path).endswith(("/", os.sep)) or not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: its folder does not exist")
    if target.is_symlink():
        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), os.fspath(path))
    # Renaming needs no right to the file itself, and would defeat its protection.
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(f"cannot write {path}: it is read-only")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"cannot write {path}: its folder is read-only")


def is_stream(path: PathLike) -> bool:
    """Whether `path` is a pipe, a device, or a name for an open descriptor such as /dev/stdout."""
    return _descriptor_link(path) is not None or (Path(path).exists() and not Path(path).is_file())


def own_descriptor(path: PathLike) -> int | None:
    """The descriptor of this process that `path` stands for, if any: 1 for /dev/stdout."""
    link = _descriptor_link(path)
    if link is None or link["process"] not in (None, _followed("/proc/self").name):
        return None
    return int(link["number"])


@contextmanager
def naming_errors(path: PathLike) -> Iterator[None]:
    """Report the system's errors under the name that the user gave, not a scratch file's."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None


class _Sink(io.RawIOBase):
    """Remembers a failed write.

    It has no descriptor to offer: given one, NumPy writes through C and misses a short write.
    """

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.failure: OSError | None = None

    def writable(self) -> bool:
        return True

    def write(self, content: Any) -> int:
        try:
            return self._stream.write(content)
        except OSError as error:
            self.failure = self.failure or error
            raise


@contextmanager
def _appending(path: PathLike) -> Iterator[IO[bytes]]:
    descriptor = own_descriptor(path)
    with naming_errors(path):
        if descriptor is None:
            raw = io.FileIO(path, "a")
        else:  # Opening its name afresh would not share the position of the shell's redirection.
            raw = io.FileIO(descriptor, "w", closefd=False)
    with raw:
        yield raw


@contextmanager
def _replacing(path: PathLike) -> Iterator[IO[bytes]]:
    target = _followed(path)
    with scratch_path(target.parent) as scratch:
        with naming_errors(path):
            raw = io.FileIO(create_like(scratch, target), "w")
        with raw:
            yield raw
            with naming_errors(path):
                os.fsync(raw.fileno())  # Some file systems report a full disk no sooner.
                raw.close()
                scratch.replace(target)


def _followed(path: PathLike) -> Path:
    """Unlike `Path.resolve` before Python 3.13, this does not raise on a loop of links."""
    return Path(os.path.realpath(path))


def _descriptor_link(path: PathLike) -> re.Match[str] | None:
    """Follow links one at a time: the last would lead past the descriptor, to its file."""
    step = Path(path)
    for _ in range(_MOST_LINKS):
        step = _followed(step.parent) / step.name
        if link := _DESCRIPTOR.fullmatch(str(step)):
            return link
        if not step.is_symlink():
            break
        step = step.parent / step.readlink()
    return None
