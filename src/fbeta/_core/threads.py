"""Mapping serial kernels over threads, and keeping threads safe beside a fork.

A forked child has only the thread that forked. A lock that any other thread held, such as a
module's while it is imported, would stay locked there for good. So forks wait for our imports and
for the compiler.
"""

# These two lock themselves around a fork. Were they first imported while a fork waits here, they
# would afterwards release locks that they had never taken.
import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")

# Below this many items, starting threads costs more than it saves.
_WORTH_THREADS = 1 << 20
# Each thread gets this many jobs in a round, which bounds the results that wait in memory.
_JOBS_A_ROUND = 16

_CHANGED = threading.Condition()
_BUSY_THREADS: list[int] = []  # A thread is listed once for each block that it is in.


def thread_count(threads: int | None, items: int) -> int:
    """Return how many threads to use on so many items, given the user's ``threads``."""
    if threads is not None:
        return threads
    if items < _WORTH_THREADS:
        return 1
    with postponing_forks():
        from joblib import cpu_count  # It is slow to import, so small calls do without it.

    return int(cpu_count())  # Unlike the standard library's, it knows a container's quota.


def map_threads(
    function: Callable[[Job], Result], jobs: Sequence[Job], threads: int
) -> Iterator[Result]:
    """Yield each job's result in order, with few of them in memory at once.

    The pool lasts for one call: a pool that was kept would have no threads after a fork.
    """
    if threads == 1 or len(jobs) <= 1:
        yield from map(function, jobs)
        return
    helpers = min(threads, len(jobs)) - 1
    step = _JOBS_A_ROUND * threads
    with ThreadPoolExecutor(helpers) as pool:
        for start in range(0, len(jobs), step):
            waiting = deque(enumerate(jobs[start : start + step]))
            futures = [pool.submit(_work_through, function, waiting) for _ in range(helpers)]
            # The caller works too: as a mere collector, it would keep waking to contest the GIL.
            results = _work_through(function, waiting)
            for future in futures:
                results |= future.result()
            yield from (results[index] for index in range(len(results)))


def _work_through(
    function: Callable[[Job], Result], waiting: deque[tuple[int, Job]]
) -> dict[int, Result]:
    results: dict[int, Result] = {}
    try:
        while True:
            try:
                index, job = waiting.popleft()
            except IndexError:
                return results
            results[index] = function(job)
    finally:
        waiting.clear()  # After an error or Ctrl-C, the other threads stop too.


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
