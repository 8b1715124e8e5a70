"""Where tasks run: in this process, in a pool of local processes, or on Ray."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Self

from rolloutdiff.config import Execution
from rolloutdiff.store.pool import ProcessPool, Result, Task
from rolloutdiff.threads import in_threads, thread_count

#: Less work than this, in bytes, is over before a pool could start.
POOL_THRESHOLD = 6 << 20
#: Each worker costs memory, so a large machine is not filled unasked.
MAX_DEFAULT_WORKERS = 16


class Workers:
    """Nothing is started until there is enough to do, and local workers end with the `with`."""

    def __init__(self, execution: Execution) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        #: How many tasks run at once on this machine.
        self.count = execution.workers or min(cores or 1, MAX_DEFAULT_WORKERS)
        self._local, self._ray = ProcessPool(self.count), None
        if execution.engine == "ray" or execution.ray_address is not None:
            from rolloutdiff.store.ray_pool import RayPool

            self._ray = RayPool(execution, self.count)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._local.close()

    def map(
        self,
        function: Callable[[Task], Result],
        tasks: Sequence[Task],
        sizes: Sequence[int],
        suits_threads: bool = False,
    ) -> Iterator[Result]:
        """The results in any order. `sizes` has the bytes that each task has to get through.

        Work that `suits_threads` stays on those of this process, unless workers would be more.
        """
        if self._ray and tasks:
            return self._ray.map(function, tasks)
        # Where one task is nearly all the work, a pool would add memory and save no time.
        shared = min(sum(sizes), 2 * (sum(sizes) - max(sizes, default=0)))
        threads = thread_count() if suits_threads else 1
        if min(self.count, len(tasks)) > threads and shared >= POOL_THRESHOLD:
            return self._local.map(function, tasks)
        return in_threads(function, tasks) if suits_threads else map(function, tasks)
