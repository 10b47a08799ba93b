"""The process around a command: its standard streams, its temporary files and its signals."""

import atexit
import os
import signal
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NoReturn

from fbeta._core.atomic_writes import remove_all_scratch, scratch_folder
from fbeta._io.feedback import BARS

_ENDINGS = {"SIGINT": "interrupted", "SIGTERM": "terminated", "SIGHUP": "hung up"}
_STANDARD_ERROR = 2


def stand_in_for_closed_streams() -> None:
    """Make a closed standard input empty, and a closed standard error discard what it is told."""
    if sys.stdin is None:
        sys.stdin = os.fdopen(os.open(os.devnull, os.O_RDONLY))
    if sys.stderr is None:
        sys.stderr = os.fdopen(os.open(os.devnull, os.O_WRONLY), "w", errors="backslashreplace")


def drop_unwritable_output() -> None:
    """Discard what cannot be flushed, or Python would report the failure again as it exits."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def gather_temporary_files() -> None:
    """Send all temporary files, ours and libraries', to one folder that ends with the process."""
    until_exit = ExitStack()
    atexit.register(until_exit.close)
    with suppress(OSError):  # Most commands need none, and can run where none can be made.
        folder = until_exit.enter_context(scratch_folder(Path(tempfile.gettempdir())))
        tempfile.tempdir = str(folder)


def end_cleanly_on_signals() -> None:
    """Handle the signals that ask a process to stop, unless they are ignored, as under nohup."""
    for number in _stop_signals():
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _end)


def let_ctrl_c_end_a_wait() -> None:
    """Undo the hook by which Polars makes a read from a silent pipe resume after Ctrl-C."""
    import polars  # noqa: F401

    if sys.platform != "win32":
        signal.siginterrupt(signal.SIGINT, True)


def _stop_signals() -> list[signal.Signals]:
    return [number for number in signal.Signals if number.name in _ENDINGS]


def _end(number: int, _frame: object) -> NoReturn:
    """Clean up and exit on the spot.

    An exception would not do: it is lost if it lands in a finaliser or in a callback from compiled
    code, a second one cuts the cleaning short, and on its way out it waits for other threads.
    """
    try:
        for each in _stop_signals():
            signal.signal(each, lambda *_: None)
        remove_all_scratch()
        if (bars := BARS.get()) is not None:
            bars.stop()  # They hide the cursor.
        os.write(_STANDARD_ERROR, f"fbeta: {_ENDINGS[signal.Signals(number).name]}\n".encode())
    finally:
        os._exit(128 + number)
