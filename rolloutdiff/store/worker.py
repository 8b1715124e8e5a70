"""The main loop of a process of the local pool."""

from __future__ import annotations

import gc
import os
import pickle
import queue
import sys
import threading
import traceback


def serve() -> None:
    """Answer each pickled (function, task) on standard input with a pickled (result, error)."""
    gc.set_threshold(200_000)  # a batch holds many small objects, and they form no cycles
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # a stray print must not end up in a reply
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    while True:
        reply = _answer(requests.get())
        try:
            replies.write(reply)
            replies.flush()
        except BrokenPipeError:
            os._exit(0)


def _listen(requests: queue.SimpleQueue[bytes]) -> None:
    """The pipe closes however the parent ends, and this process ends with it, even in mid-task."""
    try:
        while True:
            requests.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)


def _answer(request: bytes) -> bytes:
    try:
        function, task = pickle.loads(request)
        return pickle.dumps((function(task), None), pickle.HIGHEST_PROTOCOL)
    except BaseException as error:  # polars reports a panic as a BaseException
        trace = traceback.format_exc()
        error.add_note(f"In a worker:\n{trace}")
        try:
            reply = pickle.dumps((None, error))
            pickle.loads(reply)
        except Exception:
            reply = pickle.dumps((None, RuntimeError(trace)))
        return reply
