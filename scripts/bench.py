"""Speed and memory of whole `rolloutdiff` processes, beside a floor measured in the same run.

    python scripts/bench.py                 cold and warm scan, sql, show, --help, watch
    python scripts/bench.py ten traces      other cases; `all` runs every one

The floor is one Python process that only does `json.loads` on each line and `ast.parse` on each
code block. Memory is the peak, sampled, of the resident sets of a process and all its children.
"""

from __future__ import annotations

import argparse
import compileall
import json
import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import psutil
from bench_dump import EXPLOIT_FEATURE, Shape, step_lines, write_dump

import rolloutdiff

#: The cases beyond the main run, and how their dumps differ from its own.
LARGER = {
    "ten": ("Ten times the rollouts", Shape(prompts=160)),
    "steps": ("5,000 steps", Shape(steps=5000, prompts=4, samples=8)),
    "traces": ("30 kB reasoning traces", Shape(prompts=8, samples=8, reasoning=28_500)),
    "file": ("One file of 3 GB", Shape(steps=400, reasoning=28_500, one_file=True)),
}
CASES = ["main", "watch", *LARGER]
GIGABYTE = 1e9
SAMPLE_SECONDS = 0.05
QUERY = f"select step, prevalence from series where feature = '{EXPLOIT_FEATURE}' order by step"

FLOOR = """
import ast, json, pathlib, re, sys
block = re.compile(r"```python\\n(.*?)```", re.DOTALL)
for path in pathlib.Path(sys.argv[1]).iterdir():
    for line in path.open("rb"):
        for code in block.findall(json.loads(line)["output"]):
            ast.parse(code)
"""

# What `watch` does on each look. Prints the seconds of each look after the first.
WATCH = """
import os, sys, time
from rolloutdiff.commands.options import Options
from rolloutdiff.commands.watch import Watcher
from rolloutdiff.cli.process import tune
tune()
dump, store, *arrivals = sys.argv[1:]
watcher = Watcher(dump, Options.parse({"store": store}))
list(watcher.poll())
for arrival in arrivals:
    name = os.path.basename(arrival)
    os.rename(arrival, os.path.join(dump, name))
    start = time.perf_counter()
    list(watcher.poll())
    print(time.perf_counter() - start)
    assert f"{watcher.last_step}.jsonl" == name
"""


@dataclass(frozen=True)
class Measured:
    seconds: float
    memory: int
    processes: int
    output: str


@dataclass(frozen=True)
class Row:
    name: str
    measured: str
    target: str = ""
    met: bool | None = None

    def __str__(self) -> str:
        verdict = {True: "met", False: "MISSED", None: ""}[self.met]
        return f"| {self.name} | {self.measured} | {self.target} | {verdict} |"


def measure(*arguments: object) -> Measured:
    """Run Python with these arguments, to its end."""
    peaks = [0, 0]
    finished = threading.Event()

    def sample(parent: psutil.Process) -> None:
        while not finished.wait(SAMPLE_SECONDS):
            with suppress(psutil.Error):
                family = [parent, *parent.children(recursive=True)]
                peaks[0] = max(peaks[0], sum(member.memory_info().rss for member in family))
                peaks[1] = max(peaks[1], len(family))

    command = [sys.executable, *map(str, arguments)]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    threading.Thread(target=sample, args=(psutil.Process(process.pid),), daemon=True).start()
    output, errors = process.communicate()
    seconds = time.perf_counter() - start
    finished.set()
    if process.returncode:
        sys.exit(f"{' '.join(command[1:])} exited with {process.returncode}:\n{errors}")
    return Measured(seconds, peaks[0], peaks[1], output)


class Bench:
    def __init__(self, folder: Path, scale: float, repeats: int) -> None:
        self.folder, self.scale, self.repeats = folder, scale, repeats
        self.store = folder / "store"
        self.shape = self.scaled(Shape())
        self.dump = self.dump_of(self.shape)
        self.floor = self.median("-c", FLOOR, self.dump)
        colds = [self.cold_scan(self.dump) for _ in range(repeats)]
        self.cold = sorted(colds, key=lambda run: run.seconds)[repeats // 2]
        self.peak = max(run.memory for run in colds)

    def scaled(self, shape: Shape) -> Shape:
        return replace(shape, steps=round(shape.steps * self.scale))

    def dump_of(self, shape: Shape) -> Path:
        dump = self.folder / "-".join(f"{name}{value:d}" for name, value in vars(shape).items())
        write_dump(dump, shape)
        return dump

    def median(self, *arguments: object) -> Measured:
        runs = [measure(*arguments) for _ in range(self.repeats)]
        return sorted(runs, key=lambda run: run.seconds)[self.repeats // 2]

    def command(self, name: str, dump: Path, *more: str) -> list[object]:
        return ["-m", "rolloutdiff", name, dump, *more, "--store", self.store]

    def cold_scan(self, dump: Path) -> Measured:
        """A fast scan counts only if it is right."""
        shutil.rmtree(self.store, ignore_errors=True)
        scan = measure(*self.command("scan", dump, "--json", "-"))
        events = json.loads(scan.output)["events"]
        if not events or EXPLOIT_FEATURE not in [found["name"] for found in events[0]["features"]]:
            sys.exit(f"The scan of {dump} did not put the planted exploit first.")
        return scan

    def against_floor(self, name: str, run: Measured, limit: float) -> Row:
        ratio = run.seconds / self.floor.seconds
        measured = f"{run.seconds:.1f} s, {ratio:.2f} x the floor"
        return Row(name, measured, f"at most {limit} x the floor", ratio <= limit)

    def main_rows(self) -> Iterator[Row]:
        yield self.against_floor("Cold `scan`", self.cold, 1.0)
        warm = self.median(*self.command("scan", self.dump, "--json", "-"))
        if warm.output != self.cold.output:
            sys.exit("A second scan gave another result than the first.")
        yield self.against_floor("`scan` with the store present", warm, 0.3)
        rollout = json.loads(warm.output)["events"][0]["citations"][0]["rollout_id"]
        for name, arguments, limit in [
            ("`sql`, one feature's series", self.command("sql", self.dump, QUERY), 1),
            ("`show`, an event", self.command("show", self.dump, "1"), 1),
            ("`show`, a rollout", self.command("show", self.dump, rollout), 1),
            ("`show`, a feature", self.command("show", self.dump, EXPLOIT_FEATURE), 1),
            ("`--help`", ["-m", "rolloutdiff", "--help"], 0.2),
        ]:
            seconds = self.median(*arguments).seconds
            yield Row(name, f"{seconds:.2f} s", f"under {limit} s", seconds < limit)
        peak = max(self.peak, warm.memory) / GIGABYTE
        yield Row("Peak memory, all processes", f"{peak:.2f} GB", "under 1 GB", peak < 1)

    def watch_rows(self) -> Iterator[Row]:
        """Ten new steps, so that the updates which merge small shards are among them."""
        steps = range(self.shape.steps + 1, self.shape.steps + 11)
        arrivals = [self.folder / f"{step}.jsonl" for step in steps]
        for step, arrival in zip(steps, arrivals, strict=True):
            arrival.write_bytes(step_lines(self.shape, step))
        try:
            output = measure("-c", WATCH, self.dump, self.store, *arrivals).output
        finally:
            for arrival in arrivals:
                (self.dump / arrival.name).unlink(missing_ok=True)
        seconds = [float(line) for line in output.split()]
        measured = f"median {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s"
        yield Row("`watch`, update after one step", measured, "under 2 s", max(seconds) < 2)

    def larger_row(self, case: str) -> Row:
        name, shape = LARGER[case]
        shape = self.scaled(shape)
        dump = self.dump_of(shape)
        scan = self.cold_scan(dump)
        ratio, memory = scan.seconds / self.cold.seconds, scan.memory / GIGABYTE
        measured = f"{scan.seconds:.0f} s, {ratio:.1f} x the cold scan, {memory:.2f} GB"
        if case == "ten":
            return Row(name, measured, "at most 11 x, under 2 GB", ratio <= 11 and memory < 2)
        growth = size_of(dump) / size_of(self.dump)
        facts = f"{shape.rollouts:,} rollouts, {growth:.1f} x the bytes"
        return Row(f"{name} ({facts})", f"{measured}, {scan.processes - 1} workers", "no blow-up")

    def rows(self, cases: Sequence[str]) -> Iterator[Row]:
        yield Row("The floor", f"{self.floor.seconds:.1f} s")
        if "main" in cases:
            yield from self.main_rows()
        if "watch" in cases:
            yield from self.watch_rows()
        yield from (self.larger_row(case) for case in LARGER if case in cases)


def size_of(dump: Path) -> int:
    return sum(file.stat().st_size for file in dump.iterdir())


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join([*CASES, "all"]))
    parser.add_argument("--folder", type=Path, help="keep the dumps here, and reuse them")
    parser.add_argument("--repeats", type=int, default=3, help="report the median of this many")
    parser.add_argument("--cores", type=int, default=2, help="use only this many (on Linux)")
    parser.add_argument("--scale", type=float, default=1, help="multiply the steps of every dump")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - {*CASES, "all"}:
        parser.error(f"unknown case {min(unknown)!r}; choose from {', '.join(CASES)} and all")
    arguments.cases = CASES if "all" in arguments.cases else arguments.cases or CASES[:2]
    return arguments


def main() -> None:
    arguments = parse_arguments()
    cores = os.cpu_count()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.cores])
        cores = len(os.sched_getaffinity(0))
    compileall.compile_dir(Path(rolloutdiff.__file__).parent, quiet=1)  # as an install would
    with tempfile.TemporaryDirectory(prefix="rolloutdiff-bench-") as scratch:
        bench = Bench(arguments.folder or Path(scratch), arguments.scale, arguments.repeats)
        print(
            f"{bench.shape.rollouts:,} rollouts, {size_of(bench.dump) / 1e6:.0f} MB; "
            f"{cores} cores, {platform.machine()}, Python {platform.python_version()}\n\n"
            "| Case | Measured | Target | |\n|---|---|---|---|"
        )
        for row in bench.rows(arguments.cases):
            print(row, flush=True)


if __name__ == "__main__":
    main()
