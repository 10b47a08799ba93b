"""The one way that anything is written: a file or a folder appears whole or not at all.

It is written under a hidden name beside its target, with the target's access rights, and is then
renamed.
"""

import errno
import glob
import io
import os
import re
import secrets
import shutil
import signal
import stat
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]

_DESCRIPTOR = re.compile(r"(/dev|/proc/(?P<process>\d+)(/task/\d+)?)/fd/(?P<number>\d+)")
_MOST_LINKS = 40  # Linux follows no more than this.

_IN_USE: set[Path] = set()
_STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")

_ACCESS_LIST = "system.posix_acl_access"


# Files and streams.


@contextmanager
def writing(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path` if the block succeeds.

    A pipe, a device or an open descriptor cannot be replaced, so it is appended to.
    """
    check_writable(path)
    destination = _appending(path) if is_stream(path) else _replacing(path)
    with destination as raw, writing_to(raw, os.fspath(path)) as file:
        yield file


@contextmanager
def writing_to(stream: IO[bytes], name: str) -> Iterator[IO[bytes]]:
    """Wrap `stream` so that every byte reaches it, or the block raises an OSError for `name`."""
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
    """Tell whether `path` is a pipe, a device, or an open descriptor such as /dev/stdout."""
    return _descriptor_link(path) is not None or (Path(path).exists() and not Path(path).is_file())


def own_descriptor(path: PathLike) -> int | None:
    """Return the descriptor of this process that `path` names, if any: 1 for /dev/stdout."""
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
    """A raw file that passes its bytes on to a stream, and remembers a failed write.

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
    with _scratch_path(target.parent) as scratch:
        with naming_errors(path):
            raw = io.FileIO(_create_like(scratch, target), "w")
        with raw:
            yield raw
            with naming_errors(path):
                os.fsync(raw.fileno())  # Some file systems report a full disk no sooner.
                raw.close()
                scratch.replace(target)


def _followed(path: PathLike) -> Path:
    """Resolve links. Unlike `Path.resolve` before Python 3.13, this does not raise on a loop."""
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


# Folders, of whose files none appears until all are whole.


@contextmanager
def writing_folder(
    path: PathLike, names: Collection[str]
) -> Iterator[Callable[[str, bytes], None]]:
    """Yield a function that writes a named file. All reach `path` if the block succeeds.

    A name may have folders in it. A folder that exists is never removed: it may be a mount point,
    or have rights of its own.
    """
    target = _followed(path)
    exists = target.exists()
    if exists:
        _check_replaceable(Path(path), names)
    else:
        check_writable(Path(path))
    with _scratch_path(target if exists else target.parent) as scratch:

        def write(name: str, content: bytes) -> None:
            with naming_errors(Path(path, name)):
                (scratch / name).parent.mkdir(parents=True, exist_ok=True)
                raw = io.FileIO(_create_like(scratch / name, target / name), "w")
                with io.BufferedWriter(raw) as file:
                    file.write(content)
                    file.flush()
                    os.fsync(raw.fileno())  # Some file systems report a full disk no sooner.

        with naming_errors(path):
            scratch.mkdir()
        yield write
        with naming_errors(path), _uninterrupted():
            if exists:
                _swap_in(scratch, target, names)
            else:
                scratch.rename(target)


def _check_replaceable(folder: Path, names: Collection[str]) -> None:
    """Refuse a folder with other files, which would be taken for this run's own."""
    if not folder.is_dir():
        raise NotADirectoryError(f"cannot write {folder}: it is not a folder")
    own = {Path(name) for name in names}
    subfolders = {parent for name in own for parent in name.parents}
    for entry in map(Path, glob.iglob("**", root_dir=folder, recursive=True)):  # noqa: PTH207
        if entry in own:
            check_writable(folder / entry)
        elif entry not in subfolders:
            raise FileExistsError(
                f"cannot write {folder}: it holds other files, such as {entry}; "
                "name a new or an empty folder"
            )


def _swap_in(scratch: Path, target: Path, names: Collection[str]) -> None:
    """Move the files into `target`, and if one move fails, undo them all.

    Every old file leaves before a new one arrives, so not even a process that is killed outright
    leaves some of each.
    """
    old = [name for name in names if os.path.lexists(target / name)]
    moves = [(target / name, scratch / f".old-{at}") for at, name in enumerate(old)]
    moves += [(scratch / name, target / name) for name in names]
    with ExitStack() as undoing:
        for source, destination in moves:
            destination.parent.mkdir(parents=True, exist_ok=True)
            source.replace(destination)
            undoing.callback(destination.replace, source)
        undoing.pop_all()


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Keep the signals that would stop the process waiting until the block is over.

    Masking them would not do, since the system would hand them to another thread.
    """
    if threading.current_thread() is not threading.main_thread():  # Only it may set handlers.
        yield
        return
    waiting: list[int] = []
    handlers = {
        number: signal.signal(number, lambda arrived, _: waiting.append(arrived))
        for number in signal.Signals
        if number.name in _STOP_SIGNALS and signal.getsignal(number) is not None
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for arrived in waiting:
            signal.raise_signal(arrived)


# Scratch files, which must not outlive the work that made them.


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Make a private folder in `parent`, for the length of the block."""
    with _scratch_path(parent) as folder:
        folder.mkdir(mode=0o700)
        yield folder


def remove_all_scratch() -> None:
    """Clean up for a process that is about to end without leaving its blocks."""
    for path in list(_IN_USE):
        _remove(path)


@contextmanager
def _scratch_path(folder: Path) -> Iterator[Path]:
    """Yield an unused, hidden name in `folder`, and afterwards remove whatever has it."""
    path = folder / f".fbeta-{secrets.token_hex(8)}"
    _IN_USE.add(path)  # It is listed before it exists, so that no signal can miss it.
    try:
        yield path
    finally:
        _remove(path)
        _IN_USE.discard(path)


def _remove(path: Path) -> None:
    with suppress(OSError):  # It would hide the error that ended the work.
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()


# Access rights, which a new file takes from the one that it replaces.


def _create_like(path: Path, target: Path) -> int:
    """Create `path`, at no moment more open than `target`, and return its descriptor.

    If there is no target, the umask decides, as for any new file.
    """
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
    if sys.platform == "win32" or not target.exists():
        return os.open(path, flags, 0o666)
    status = target.stat()
    descriptor = os.open(path, flags, status.st_mode & stat.S_IRWXU)
    # A file system may have no owners or modes. The file then stays as private as it began.
    with suppress(OSError):
        _share_like(descriptor, target, status)
    return descriptor


def _share_like(descriptor: int, target: Path, status: os.stat_result) -> None:
    with suppress(OSError):  # Only a member of the group may give the file to it.
        os.fchown(descriptor, -1, status.st_gid)
    same_group = os.fstat(descriptor).st_gid == status.st_gid
    if sys.platform == "linux":
        with suppress(OSError):  # The new file has a list only if its folder handed one down.
            os.removexattr(descriptor, _ACCESS_LIST)
        if _has_access_list(target):
            if not same_group:
                return
            os.setxattr(descriptor, _ACCESS_LIST, os.getxattr(target, _ACCESS_LIST))
    mode = status.st_mode & 0o777
    os.fchmod(descriptor, mode if same_group else _for_another_group(mode))
    os.fchown(descriptor, status.st_uid, -1)  # This comes last, because only root may do it.


def _has_access_list(path: Path) -> bool:
    try:
        return _ACCESS_LIST in os.listxattr(path)
    except OSError:  # The file system has no access lists.
        return False


def _for_another_group(mode: int) -> int:
    """Give all but the owner only the rights that the old group and others both had."""
    common = (mode >> 3) & mode & 0o7
    return (mode & stat.S_IRWXU) | (common << 3) | common
