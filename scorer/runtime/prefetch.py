"""Working a little ahead of the consumer, on other threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")

_THREADS = 2  # kernels, Arrow and inflating run without the interpreter's lock, but the steps between do not


def prefetch(work: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
    """Like `map`, on threads. Unlike `Executor.map`, it holds only a few results at a time."""
    with ThreadPoolExecutor(_THREADS) as threads:
        started: deque[Future[Result]] = deque()
        for job in jobs:
            started.append(threads.submit(work, job))
            if len(started) > _THREADS:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
