"""Tasks that workers can import."""

import os
import signal
import time

import polars as pl

from rolloutdiff.errors import DumpError
from rolloutdiff.store import shards


def polars_threads(_):
    return pl.thread_pool_size()


def refuse(message):
    raise DumpError(message)


def announce_and_stall(_):
    os.write(1, b"busy\n")
    time.sleep(60)


def featurize_or_die(grave, task):
    """The first worker to get here is killed. Any other does the work."""
    try:
        grave.touch(exist_ok=False)
    except FileExistsError:
        return shards.featurize_shard(task)
    return os.kill(os.getpid(), signal.SIGKILL)


def featurize_on_both_nodes(folder, task):
    """Waits until each Ray node has a task, which one node alone could never satisfy."""
    import ray

    (folder / f"node-{ray.get_runtime_context().get_node_id()}").touch()
    deadline = time.monotonic() + 120
    while len(list(folder.glob("node-*"))) < 2 and time.monotonic() < deadline:
        time.sleep(0.1)
    return featurize_or_die(folder / "died", task)
