"""Run jobs in threads, ahead of a reader that must take their results in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")


def results_in_order(jobs: Iterable[Callable[[], Result]], n_threads: int) -> Generator[Result, None, None]:
    """Draw jobs only as threads need them, so that memory stays bounded.

    The reader is one of the threads, and takes a job only when it would have to wait. Its own work is
    serial, so it must not share a core.
    """
    if n_threads == 1:
        yield from (job() for job in jobs)
        return
    waiting: deque[tuple[Callable[[], Result], Future[Result]]] = deque()

    def oldest_result() -> Result:
        for index, (job, future) in enumerate(list(waiting)):
            if not waiting[0][1].done() and future.cancel():
                waiting[index] = job, Future()
                waiting[index][1].set_result(job())
        return waiting.popleft()[1].result()

    with ThreadPoolExecutor(n_threads - 1) as pool:
        for job in jobs:
            waiting.append((job, pool.submit(job)))
            if len(waiting) > 2 * n_threads:
                yield oldest_result()
        while waiting:
            yield oldest_result()
