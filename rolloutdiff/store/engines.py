"""Which executor does the work."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from rolloutdiff.config import Execution
from rolloutdiff.store.executors import Executor, ProcessPool, worker_count


def uses_ray(execution: Execution) -> bool:
    return execution.engine == "ray" or execution.ray_address is not None


@contextmanager
def start_executor(execution: Execution) -> Iterator[Executor]:
    """Nothing is started until there is enough to do."""
    if uses_ray(execution):
        from rolloutdiff.store.ray_executor import RayExecutor

        yield RayExecutor(execution)
        return
    pool = ProcessPool(worker_count(execution))
    try:
        yield pool
    finally:
        pool.close()
