"""The pool's tasks as Ray tasks. They read the dump and write the store themselves."""

from __future__ import annotations

import logging
import os
import socket
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from itertools import islice
from typing import Any
from unittest.mock import patch

from rolloutdiff.config import Execution
from rolloutdiff.errors import UsageError
from rolloutdiff.store.pool import ATTEMPTS, WORKER_ENVIRONMENT, Result, Task, worker_died

PRIVATE_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on every system, this keeps Ray on loopback
}


class RayPool:
    """Uses the Ray that this process is connected to, else the address, else one of its own.

    The connection lasts until the process ends, so that later ingests and loads share it.
    """

    def __init__(self, execution: Execution, cores: int) -> None:
        try:
            import ray
        except ImportError as error:
            raise UsageError("--engine ray needs Ray. Install it with: pip install ray") from error
        self._ray: Any = ray
        self._execution, self._cores = execution, cores

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
        ray = self._ray
        if not ray.is_initialized():
            self._connect()
        remote = ray.remote(num_cpus=1, max_retries=ATTEMPTS - 1)(_attempt)
        remote = remote.options(runtime_env={"env_vars": WORKER_ENVIRONMENT})
        waiting = iter(tasks)
        running: dict[Any, Task] = {}
        try:
            while True:
                for task in islice(waiting, max(0, self._window() - len(running))):
                    running[remote.remote(function, task)] = task
                if not running:
                    return
                (ready,), _ = ray.wait(list(running))
                yield self._result(ready, running.pop(ready))
        finally:
            for reference in running:
                ray.cancel(reference, force=True)

    def _window(self) -> int:
        """Enough tasks to fill the cluster and make it grow, without piling up their results."""
        return self._execution.workers or 2 * int(self._ray.cluster_resources().get("CPU", 0)) + 2

    def _result(self, reference: Any, task: object) -> Any:
        try:
            result, error = self._ray.get(reference)
        except self._ray.exceptions.RayTaskError as failure:
            if isinstance(failure, ImportError) or "ModuleNotFoundError" in str(failure):
                raise UsageError(
                    "A Ray worker cannot import rolloutdiff. Install it on every node."
                ) from failure
            raise
        except self._ray.exceptions.RayError as failure:
            raise worker_died(task) from failure
        if error is not None:
            raise error
        return result

    def _connect(self) -> None:
        address = self._execution.ray_address
        quiet = {"logging_level": logging.ERROR, "log_to_driver": False}
        with redirect_stdout(sys.stderr):
            if address is None:
                with private_ray():
                    self._ray.init("local", num_cpus=self._cores, include_dashboard=False, **quiet)
                return
            try:
                _knock(address)
                self._ray.init(address, **quiet)
            except Exception as error:
                cause = str(error).partition("\n")[0].rstrip(".")
                raise UsageError(
                    f"Cannot connect to Ray at {address}: {cause}. Check --ray-address, or leave "
                    "it out to start Ray on this machine."
                ) from error


def _knock(address: str) -> None:
    """Ray itself would keep trying a wrong host and port for many minutes."""
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if host and port.isdigit():
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()


@contextmanager
def private_ray() -> Iterator[None]:
    """A Ray that is started inside this block stays on loopback and reports to nobody.

    Ray starts its API server even with the dashboard and usage statistics off, and that server
    asks the cloud metadata addresses where it is running. There is no setting for that, and tasks
    do not need the server, so it is not started.
    """
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, PRIVATE_ENVIRONMENT))
        stack.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
        stack.enter_context(patch("ray._private.node.Node.start_api_server", lambda *_, **__: None))
        yield


def _attempt(function: Callable[[Task], Result], task: Task) -> tuple[Any, Exception | None]:
    """Errors come back as values, since Ray would wrap their messages in its tracebacks."""
    try:
        return function(task), None
    except Exception as error:
        return None, error
