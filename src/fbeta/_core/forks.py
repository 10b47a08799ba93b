"""Forks wait for imports and for the compiler.

A child has only the thread that forked. A lock that any other thread held, such as a module's
while it is imported, would stay locked there for good.
"""

# These two lock themselves around a fork. Were they first imported while a fork waits here, they
# would afterwards release locks that they had never taken.
import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_CHANGED = threading.Condition()
_BUSY_THREADS: list[int] = []  # A thread is listed once for each block that it is in.


@contextmanager
def postponing_forks() -> Iterator[None]:
    """Make a fork by another thread wait until the block ends. Blocks never wait for each other."""
    with _CHANGED:
        _BUSY_THREADS.append(threading.get_ident())
    try:
        yield
    finally:
        with _CHANGED:
            _BUSY_THREADS.remove(threading.get_ident())
            _CHANGED.notify_all()


def _wait_for_other_threads() -> None:
    _CHANGED.acquire()
    _CHANGED.wait_for(lambda: set(_BUSY_THREADS) <= {threading.get_ident()})


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_wait_for_other_threads,
        after_in_parent=_CHANGED.release,
        after_in_child=_CHANGED.release,
    )
