"""How long each page of `rolloutdiff view` takes on 512,000 rollouts, once they are scanned.

    python scripts/bench_view.py FOLDER [--prompts 16] [--long]

The dump and its store are made in FOLDER, and kept for the next time. Completions have about 200
characters or, with --long, the 1,600 of the main benchmark. Each kind of page is asked for
over HTTP at five different addresses, so that no answer is one that was kept.
"""

from __future__ import annotations

import argparse
import re
import statistics
import subprocess
import sys
import time
from html import unescape
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import psutil
from bench_dump import (
    EXPLOIT_FEATURE,
    Shape,
    write_dump,
    write_short_dump,
)

TARGET = 0.5
TRIES = range(5)


class Client:
    def __init__(self, address: str, server: psutil.Process) -> None:
        self.origin, self._token = address.split("/?")
        self._server, self._open = server, build_opener(ProxyHandler({})).open

    def address(self, path: str, **parameters: object) -> str:
        return f"/{path}?{urlencode(parameters)}&{self._token}"

    def get(self, address: str) -> tuple[str, float, float]:
        """The page, its seconds, and the seconds of processor time that the server spent."""
        used, started = sum(self._server.cpu_times()[:2]), time.perf_counter()
        with self._open(self.origin + address) as response:
            page = response.read().decode()
        return page, time.perf_counter() - started, sum(self._server.cpu_times()[:2]) - used

    def link(self, address: str, path: str) -> str:
        return unescape(re.findall(rf'href="(/{path}\?[^"]*)"', self.get(address)[0])[0])


def cases(client: Client) -> dict[str, list[str]]:
    def lists(**parameters: object) -> list[str]:
        return [client.address("rollouts", page=2 + 7 * at, **parameters) for at in TRIES]

    events = dict.fromkeys(re.findall(r"has=(e_\w+)", client.get(client.address(""))[0]))
    rollouts = [
        client.link(
            client.address("rollouts", steps=f"{150 + at}:", has=EXPLOIT_FEATURE), "rollout"
        )
        for at in TRIES
    ]
    groups = [client.link(address, "group") for address in rollouts]
    siblings = [re.findall(r'<option value="(r_\w+)', client.get(each)[0]) for each in groups]
    orders = ("-reward_late", "reward", "-tied", "solved", "-behaviours")
    sorts = ("-reward", "length", "-edge", "-step", "shuffled")
    return {
        "Overview": [client.address("") for _ in TRIES],
        "A step": [client.address("rollouts", steps=20 + 30 * at) for at in TRIES],
        "A list in a new order": [client.address("rollouts", sort=sort) for sort in sorts],
        "The rollouts with an event, shuffled": lists(has=next(iter(events)), sort="shuffled"),
        "A feature, with its reward": [
            client.address("rollouts", has=f"call:{name}", min_reward=1)
            for name in ("len", "sum", "max", "min", "sorted")
        ],
        "A new regex, first answer": [
            client.address("rollouts", text=rf"(?i)\b{word}\w*")
            for word in ("mask", "cycle", "depth", "bucket", "unclear")
        ],
        "A rollout": rollouts,
        "A group": groups,
        "Two siblings": [client.address("pair", left=ids[0], right=ids[-1]) for ids in siblings],
        "The groups of a list": [client.address("groups", page=2 + at) for at in TRIES],
        "The prompts in a new order": [client.address("prompts", by=by) for by in orders],
        "The prompts as CSV": [client.address("prompts.csv", by=by) for by in orders],
        "A prompt": [client.link(address, "prompt") for address in rollouts],
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--prompts", type=int, default=160, help="at each of 200 steps")
    parser.add_argument("--long", action="store_true")
    options = parser.parse_args()
    shape = Shape(prompts=options.prompts)
    dump = options.folder / f"{'long' if options.long else 'short'}-{options.prompts}"
    (write_dump if options.long else write_short_dump)(dump, shape)
    command = [sys.executable, "-m", "rolloutdiff", "view", str(dump), "--no-browser"]
    command += ["--store", f"{dump}-store"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            server = psutil.Process(process.pid)
            client = Client(process.stdout.readline().strip(), server)
            print(f"To the first page: {sum(server.cpu_times()):.1f} s of processor time")
            report(client, shape)
            print(f"Memory: {server.memory_info().rss / 1e9:.1f} GB")
        finally:
            process.terminate()


def report(client: Client, shape: Shape) -> None:
    print(f"{shape.rollouts:,} rollouts; load average {psutil.getloadavg()[0]:.1f}\n")
    print(f"| Page | Median | Slowest | Most processor time | Under {TARGET} s |\n{'|---' * 5}|")
    for name, addresses in cases(client).items():
        _, seconds, used = zip(*map(client.get, addresses), strict=True)
        figures = (statistics.median(seconds), max(seconds), max(used))
        verdict = "met" if max(seconds) < TARGET else "**missed**"
        print(f"| {name} | {' | '.join(f'{each:.2f} s' for each in figures)} | {verdict} |")
    page, seconds, used = "data-unfinished", 0.0, 0.0
    while "data-unfinished" in page:
        page, *took = client.get(client.address("rollouts", text=r"def run_\w+", more=""))
        seconds, used = seconds + took[0], used + took[1]
    print(f"\nA regex to the end of the run: {seconds:.0f} s, {used:.0f} s of processor time")


if __name__ == "__main__":
    main()
