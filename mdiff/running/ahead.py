"""Work that goes on in other threads while its caller makes more, and whose results are used in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Generic, NamedTuple, TypeVar

THREADS = 2  # beside the caller's and the runtimes' process
MOST_JOBS, MOST_VALUES = 16, 1 << 26  # that may wait at a time
FEWEST_VALUES = 1 << 16  # a smaller job spends its time in Python, where threads only hinder each other

_T = TypeVar("_T")


class Job(NamedTuple, Generic[_T]):
    work: Callable[[], _T]
    size: int  # the values that it holds and works on; 0 keeps it in the caller's thread


def results(jobs: Iterable[Job[_T]]) -> Iterator[_T]:
    """A caller that is interrupted does not wait for the jobs that are under way."""
    threads, waiting = ThreadPoolExecutor(THREADS, "run"), deque[tuple[Callable[[], _T], int]]()
    try:
        for work, size in jobs:
            if size < FEWEST_VALUES:
                waiting.append((work, 0))
            else:
                waiting.append((threads.submit(copy_context().run, work).result, size))
            while waiting and not (0 < sum(size for _, size in waiting) <= MOST_VALUES and len(waiting) <= MOST_JOBS):
                yield waiting.popleft()[0]()
        while waiting:
            yield waiting.popleft()[0]()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
