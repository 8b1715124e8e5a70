"""A pool of local processes."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from typing import Any, TypeVar

from rolloutdiff.errors import StoreError

Task = TypeVar("Task")
Result = TypeVar("Result")

#: How often a task is tried when its worker dies.
ATTEMPTS = 3
#: Workers are the parallelism; threads inside them would only compete.
WORKER_ENVIRONMENT = {
    "POLARS_MAX_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}

_WORKER_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[1:]; from rolloutdiff.store.worker import serve; serve()"
)


def worker_died(task: object) -> StoreError:
    return StoreError(
        f"A worker died {ATTEMPTS} times on {task}, most likely for lack of memory. "
        "Try fewer --workers. Finished work is kept."
    )


class ProcessPool:
    """Fresh interpreters, each fed through a pipe by one thread.

    `multiprocessing` offers only a fork, which deadlocks once polars has started its threads, or a
    spawn, which runs the user's script again. loky does neither, but fails every running task when
    one worker dies, and leaves its workers running after `kill -9` of the parent.
    """

    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._idle: list[subprocess.Popen[bytes]] = []
        self._started: list[subprocess.Popen[bytes]] = []
        self._closed = False
        self._guard = threading.Lock()

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
        threads = ThreadPoolExecutor(self._workers)
        try:
            for future in as_completed(threads.submit(self._run, function, task) for task in tasks):
                yield future.result()
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def close(self) -> None:
        with self._guard:
            self._closed = True
        for worker in self._started:
            worker.kill()
        for worker in self._started:
            with suppress(OSError), worker:  # closes the pipes and waits
                pass

    def _run(self, function: Callable[[Task], Result], task: Task) -> Any:
        request = pickle.dumps((function, task), pickle.HIGHEST_PROTOCOL)
        for _ in range(ATTEMPTS):
            worker = self._take_worker()
            assert worker.stdin
            assert worker.stdout
            try:
                pickle.dump(request, worker.stdin, pickle.HIGHEST_PROTOCOL)
                worker.stdin.flush()
                result, error = pickle.load(worker.stdout)
            except (EOFError, OSError, pickle.UnpicklingError):
                worker.kill()
                continue
            self._idle.append(worker)
            if error is not None:
                raise error
            return result
        raise worker_died(task)

    def _take_worker(self) -> subprocess.Popen[bytes]:
        with self._guard:
            if self._closed:
                raise StoreError("The workers were stopped.")
            if self._idle:
                return self._idle.pop()
            worker = subprocess.Popen(
                [sys.executable, "-c", _WORKER_PROGRAM, *map(str, sys.path)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | WORKER_ENVIRONMENT,
                process_group=0,  # Ctrl-C goes to the parent alone, which ends its workers
            )
            self._started.append(worker)
            return worker
