"""Work on independent windows in threads, ahead of the tracker, which must take them in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Result = TypeVar("Result")
_JOBS_IN_A_TASK = 8  # Handing over a task costs as much as a short job.


def results_in_order(jobs: Iterable[Callable[[], Result]], n_threads: int) -> Iterator[Result]:
    """Draw jobs only as threads need them, so that memory stays bounded."""
    jobs = iter(jobs)
    running: deque[Future[list[Result]]] = deque()
    with ThreadPoolExecutor(n_threads) as pool:
        while task := list(islice(jobs, _JOBS_IN_A_TASK)):
            running.append(pool.submit(_run, task))
            if len(running) > 2 * n_threads:
                yield from running.popleft().result()
        while running:
            yield from running.popleft().result()


def _run(task: list[Callable[[], Result]]) -> list[Result]:
    return [job() for job in task]
