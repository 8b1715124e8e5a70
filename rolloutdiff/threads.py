"""Work on a few threads, which overlap because NumPy and polars release the interpreter."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import polars as pl

Task = TypeVar("Task")
Result = TypeVar("Result")

#: Each thread holds a decoded shard or a block of features, so there are few.
MAX_THREADS = 4


def thread_count() -> int:
    """No more than polars has, which heeds the machine's limits and `POLARS_MAX_THREADS`."""
    return min(pl.thread_pool_size(), MAX_THREADS)


def in_threads(function: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
    """The results in order, with no more of them waiting in memory than there are threads."""
    threads = thread_count()
    if min(len(tasks), threads) < 2:
        yield from map(function, tasks)
        return
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[Result]] = deque()
        for task in tasks:
            running.append(pool.submit(function, task))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
