"""Memory and time of a scan of 2 million rollouts: in the local pool, then on two Ray nodes.

    python scripts/bench_scale.py FOLDER [CASE...] [--prompts 640] [--long]

The dump and its store are made in FOLDER. The cases `cold` and `ray-cold` start without the store.
`warm` and `ray-warm` start with it, but without a kept result. The nodes are on loopback.
Completions have about 150 characters or, with --long, the 1,600 of the main benchmark. Memory is
the sampled peak of the resident sets. It fails unless every scan gives the same JSON, with the
planted exploit first.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import psutil
from bench_dump import EXPLOIT_FEATURE, Shape, write_dump
from bench_view import write_short_dump

from rolloutdiff.store.ray_pool import PRIVATE_ENVIRONMENT, private_ray

CASES = ["cold", "warm", "ray-cold", "ray-warm"]
SAMPLE_SECONDS = 0.2


@contextmanager
def two_nodes() -> Iterator[list[str]]:
    """The flags that send a scan to a cluster of two nodes with one core each."""
    os.environ.update(PRIVATE_ENVIRONMENT)
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 300 << 20}
    with private_ray():
        cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    try:
        with private_ray():
            cluster.add_node(**node)
        yield ["--engine", "ray", "--ray-address", cluster.address]
    finally:
        cluster.shutdown()


def scan(*arguments: object) -> str:
    """The figures of one scan, as cells. Every process that this one started counts."""
    command = [sys.executable, "-m", "rolloutdiff", "scan", *map(str, arguments)]
    start, driver = time.perf_counter(), psutil.Popen(command, stdout=subprocess.DEVNULL)
    own, together, used, loads = 0, 0, {}, []
    while driver.poll() is None:
        sizes = {}
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                sizes[process.pid] = process.memory_info().rss
                used[process.pid] = sum(process.cpu_times()[:2])
        own, together = max(own, sizes.get(driver.pid, 0)), max(together, sum(sizes.values()))
        loads.append(psutil.getloadavg()[0])
        time.sleep(SAMPLE_SECONDS)
    if driver.returncode:
        sys.exit(f"The scan exited with {driver.returncode}.")
    return (
        f"{time.perf_counter() - start:.0f} s | {sum(used.values()):.0f} s | "
        f"{used[driver.pid]:.0f} s | {together / 1e9:.2f} GB | {own / 1e9:.2f} GB | "
        f"{sum(loads) / len(loads):.1f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--prompts", type=int, default=640)
    parser.add_argument("--long", action="store_true")
    given = parser.parse_args()
    if unknown := set(given.cases) - set(CASES):
        parser.error(f"the cases are {', '.join(CASES)}, not {unknown.pop()}")
    shape = Shape(prompts=given.prompts)
    dump = given.folder.resolve() / f"{'long' if given.long else 'short'}-{shape.prompts}"
    (write_dump if given.long else write_short_dump)(dump, shape)
    store, results = Path(f"{dump}-store"), set()
    print(f"| {shape.rollouts:,} rollouts | Wall | CPU | Driver's | Memory | Driver's | Load |")
    for case in given.cases:
        if case.endswith("cold"):
            shutil.rmtree(store, ignore_errors=True)
        for kept in store.glob("cache/result-*"):
            kept.unlink()
        output = Path(f"{dump}-{case}.json")
        with two_nodes() if case.startswith("ray") else nullcontext([]) as flags:
            print(
                f"| {case} | {scan(dump, '--store', store, '--json', output, *flags)} |", flush=True
            )
        results.add(output.read_bytes())
    if len(results) > 1:
        sys.exit("The scans gave different JSON.")
    if EXPLOIT_FEATURE not in [
        f["name"] for f in json.loads(results.pop())["events"][0]["features"]
    ]:
        sys.exit("The planted exploit is not the first event.")
    print("Every scan gave the same JSON, with the planted exploit first.")


if __name__ == "__main__":
    main()
