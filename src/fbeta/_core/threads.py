"""Mapping serial kernels over threads."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from fbeta._core.forks import postponing_forks

Job = TypeVar("Job")
Result = TypeVar("Result")

# Below this many items, starting threads costs more than it saves.
_WORTH_THREADS = 1 << 20
_JOBS_A_ROUND = 16  # For each thread. It bounds the results that wait in memory.


def thread_count(threads: int | None, items: int) -> int:
    """How many threads to use on so many items, given the user's ``threads``."""
    if threads is not None:
        return threads
    if items < _WORTH_THREADS:
        return 1
    with postponing_forks():
        from joblib import cpu_count  # Slow to import, so small calls do without it.

    return int(cpu_count())  # Unlike the standard library's, it knows a container's quota.


def map_threads(
    function: Callable[[Job], Result], jobs: Sequence[Job], threads: int
) -> Iterator[Result]:
    """Each job's result, in order, with few of them in memory at once.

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
