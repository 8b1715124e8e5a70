"""Work on a few threads, which overlap because NumPy and polars release the interpreter."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")

#: Each thread holds a decoded shard or a block of features, so there are few.
THREADS = 2


def in_threads(
    function: Callable[[Task], Result], tasks: Sequence[Task], threads: int = THREADS
) -> Iterator[Result]:
    """The results in order, with no more than `threads` of them waiting in memory."""
    if len(tasks) < 2:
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
