"""Files and folders that must not outlive the work that made them."""

import secrets
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_IN_USE: set[Path] = set()
_STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")


@contextmanager
def scratch_path(folder: Path) -> Iterator[Path]:
    """An unused, hidden name in `folder`. Whatever has that name after the block is removed."""
    path = folder / f".fbeta-{secrets.token_hex(8)}"
    _IN_USE.add(path)  # Before it exists, so that there is no moment at which a signal misses it.
    try:
        yield path
    finally:
        _remove(path)
        _IN_USE.discard(path)


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A private folder in `parent`, for the length of the block."""
    with scratch_path(parent) as folder:
        folder.mkdir(mode=0o700)
        yield folder


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Keep the signals that would stop the process waiting until the block is over.

    Masking them would not do, since the system would hand them to another thread.
    """
    if threading.current_thread() is not threading.main_thread():  # No other may set handlers.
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


def remove_all_scratch() -> None:
    """Clean up for a process that is about to end without leaving its blocks."""
    for path in list(_IN_USE):
        _remove(path)


def _remove(path: Path) -> None:
    with suppress(OSError):  # It would hide the error that ended the work.
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()
