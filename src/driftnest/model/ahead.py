"""Run jobs in threads, ahead of a reader that must take their results in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")


def results_in_order(jobs: Iterable[Callable[[], Result]], n_threads: int) -> Iterator[Result]:
    """Draw jobs only as threads need them, so that memory stays bounded."""
    if n_threads == 1:
        yield from (job() for job in jobs)
        return
    running: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(n_threads) as pool:
        for job in jobs:
            running.append(pool.submit(job))
            if len(running) > 2 * n_threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
