"""Mapping serial kernels over threads."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from fbeta._core.arrays import is_lazy
from fbeta._core.forks import postponing_forks
from fbeta._core.messages import advice, argument
from fbeta._core.scalars import check_integer
from fbeta._core.types import Data

Task = TypeVar("Task")
Result = TypeVar("Result")

# Below this many items, starting threads costs more than it saves.
_WORTH_THREADS = 1 << 20
_TASKS_A_ROUND = 16  # For each thread. It bounds the results that wait in memory.


def thread_count(threads: object, data: Data) -> int:
    """How many threads to use on an array, given the user's ``threads``."""
    if threads is not None:
        if is_lazy(data):
            lazy = advice(python="Dask input", shell="a file that is read in pieces")
            raise ValueError(
                f"{argument('threads')} does not apply to {lazy}: "
                "Dask's scheduler sets them, so leave it out"
            )
        return check_integer(threads, "threads", 1)
    if data.size < _WORTH_THREADS:
        return 1
    with postponing_forks():
        from joblib import cpu_count  # Slow to import, so small calls do without it.

    return int(cpu_count())  # Unlike the standard library's, it knows a container's quota.


def map_threads(
    function: Callable[[Task], Result], tasks: Sequence[Task], threads: int
) -> Iterator[Result]:
    """Each task's result, in order, with few of them in memory at once.

    The pool lasts for one call: a pool that was kept would have no threads after a fork.
    """
    if threads == 1 or len(tasks) <= 1:
        yield from map(function, tasks)
        return
    helpers, step = min(threads, len(tasks)) - 1, _TASKS_A_ROUND * threads
    with ThreadPoolExecutor(helpers) as pool:
        for start in range(0, len(tasks), step):
            waiting = deque(enumerate(tasks[start : start + step]))
            futures = [pool.submit(_work_through, function, waiting) for _ in range(helpers)]
            # The caller works too: as a mere collector, it would keep waking to contest the GIL.
            results = _work_through(function, waiting)
            for future in futures:
                results |= future.result()
            yield from (results[index] for index in range(len(results)))


def _work_through(
    function: Callable[[Task], Result], waiting: deque[tuple[int, Task]]
) -> dict[int, Result]:
    results: dict[int, Result] = {}
    try:
        while True:
            try:
                index, task = waiting.popleft()
            except IndexError:
                return results
            results[index] = function(task)
    finally:
        waiting.clear()  # After an error or Ctrl-C, the other threads stop too.
