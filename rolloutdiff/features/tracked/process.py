"""The user's function in a process of its own, where it can crash, hang, print or change folder."""

from __future__ import annotations

import multiprocessing
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import IO, Any, NoReturn, Self

from rolloutdiff.errors import UsageError
from rolloutdiff.features.tracked.functions import describe_function, load_function, users_code

#: Without `--time-limit`, the seconds for loading; and for a call, with more for each rollout.
LOAD_SECONDS, CALL_SECONDS, ROLLOUT_SECONDS = 120.0, 20.0, 0.5
_POLL_SECONDS = 0.2
_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as own; own.serve_stdio()"

Function = Callable[..., Any]
#: Runs in the child, on the user's function and one item.
Handler = Callable[[Function, Any], Any]


class ProcessEndedError(UsageError):
    """It crashed or ran out of time, and takes no more calls."""


class UserProcess:
    """Loads `FILE.py:FUNCTION`, or takes a copy of a function. Every failure is a UsageError."""

    def __init__(
        self, source: str | Function, folder: Path = Path(), time_limit: float | None = None
    ) -> None:
        self._time_limit = time_limit
        if isinstance(source, str):
            self._spawn((source, folder), f"loading {source}")
            return
        import cloudpickle

        try:
            self._spawn(cloudpickle.dumps(source), "copying the function")
        except Exception as error:  # It holds a lock or a client, or its module cannot be imported.
            if not hasattr(os, "fork"):
                raise UsageError(f"{error}. Name the function as FILE.py:FUNCTION.") from error
            self._fork(source)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close()

    def map(
        self, handler: Handler, items: Sequence[Any], doings: Sequence[str], rollouts: int = 1
    ) -> Iterator[Any]:
        """`doings` name each item's call in an error. An item holds so many `rollouts`."""
        self._send((handler, items, doings))
        for doing in doings:
            yield self._receive(doing, CALL_SECONDS + ROLLOUT_SECONDS * rollouts)

    def _spawn(self, source: object, doing: str) -> None:
        child = subprocess.Popen(
            [sys.executable, "-c", _PROGRAM, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert child.stdin and child.stdout
        self._attach(child, child.stdin, child.stdout)
        self._send(source)
        self._await_loading(doing)

    def _fork(self, function: Function) -> None:
        """Second best, since a fork may not be able to use the parent's threads or its GPU."""
        (its_input, requests), (replies, its_output) = os.pipe(), os.pipe()
        context = multiprocessing.get_context("fork")
        child = context.Process(target=_serve, args=(its_input, its_output, function))
        child.start()
        os.close(its_input)
        os.close(its_output)
        self._attach(child, os.fdopen(requests, "wb"), os.fdopen(replies, "rb"))
        self._await_loading("copying the function")

    def _attach(
        self, child: subprocess.Popen[bytes] | BaseProcess, requests: IO[bytes], replies: IO[bytes]
    ) -> None:
        self._child, self._requests = child, requests
        self._replies: queue.SimpleQueue[tuple[Any, str | None]] = queue.SimpleQueue()
        self._close = weakref.finalize(self, _end, child, requests)
        threading.Thread(target=_listen, args=(replies, self._replies), daemon=True).start()

    def _await_loading(self, doing: str) -> None:
        try:
            self.name, self.parameters = self._receive(doing, LOAD_SECONDS, at_least=True)
        except UsageError:
            self._close()
            raise

    def _send(self, request: object) -> None:
        with suppress(OSError):  # It has ended, which the wait for its reply then says.
            pickle.dump(request, self._requests)
            self._requests.flush()

    def _receive(self, doing: str, seconds: float, at_least: bool = False) -> Any:
        """`--time-limit` takes the place of `seconds`, unless it is to be `at_least` those."""
        limit = max(self._time_limit or seconds, seconds * at_least)
        deadline = time.monotonic() + limit
        while True:
            status = _status(self._child)
            with suppress(queue.Empty):
                answer, problem = self._replies.get(timeout=_POLL_SECONDS)
                if problem is not None:
                    raise UsageError(problem)
                return answer
            if status is not None:
                how = f"with status {status}" if status >= 0 else f"by signal {-status}"
                self._fail(f"{doing} ended its process {how}. It must return, or raise an error.")
            if time.monotonic() > deadline:
                self._fail(
                    f"{doing} took more than {limit:g} seconds. If it needs longer, give "
                    "--time-limit SECONDS."
                )

    def _fail(self, problem: str) -> NoReturn:
        self._close()
        raise ProcessEndedError(problem)


def _status(child: subprocess.Popen[bytes] | BaseProcess) -> int | None:
    return child.exitcode if isinstance(child, BaseProcess) else child.poll()


def _listen(stream: IO[bytes], replies: queue.SimpleQueue[Any]) -> None:
    with stream, suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            replies.put(pickle.load(stream))


def _end(child: subprocess.Popen[bytes] | BaseProcess, requests: IO[bytes]) -> None:
    """With whatever the function has started."""
    assert child.pid
    with suppress(OSError, AttributeError):
        os.killpg(child.pid, signal.SIGKILL)
    child.kill()
    with suppress(OSError):
        requests.close()
    (child.join if isinstance(child, BaseProcess) else child.wait)()


def serve_stdio() -> None:
    _serve(os.dup(0), os.dup(1), None)


def _serve(its_input: int, its_output: int, function: Function | None) -> None:
    """The child: it answers with (result, None) or (None, problem)."""
    with suppress(AttributeError):
        os.setsid()  # Ctrl-C goes to the parent alone, which ends this whole group.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr = os.fdopen(2, "w", 1, errors="backslashreplace", closefd=False)
    threading.Thread(target=_end_with_parent, args=(os.getppid(),), daemon=True).start()
    requests, replies = os.fdopen(its_input, "rb"), os.fdopen(its_output, "wb")

    def reply(result: object, problem: str | None = None) -> None:
        pickle.dump((result, problem), replies)
        replies.flush()

    try:
        function = function or _load(pickle.load(requests))
        reply(describe_function(function))
    except UsageError as error:
        reply(None, str(error))
        return
    with suppress(EOFError, BrokenPipeError):
        while True:
            handler, items, doings = pickle.load(requests)
            try:
                for item, doing in zip(items, doings, strict=True):
                    with users_code(doing):
                        result = handler(function, item)
                    reply(result)
            except UsageError as error:
                reply(None, str(error))
    os._exit(0)  # without waiting for any thread of the user's


def _load(source: bytes | tuple[str, Path]) -> Function:
    if not isinstance(source, bytes):
        return load_function(*source)
    with users_code("copying the function"):
        function: Function = pickle.loads(source)
    return function


def _end_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(_POLL_SECONDS)
    os.killpg(os.getpid(), signal.SIGKILL)
