"""Speed and memory of whole `rolloutdiff` processes, beside a floor measured in the same run.

    python scripts/bench.py --write         every case, into docs/measured.md
    python scripts/bench.py prose watch     some cases

That page says what each case and each floor is.
"""

from __future__ import annotations

import argparse
import compileall
import json
import os
import platform
import random
import shutil
import statistics
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from bench_dump import EXPLOIT_FEATURE, Shape, step_lines, write_dump, write_short_dump
from bench_measure import (
    GIGABYTE,
    HEADER,
    Measured,
    Row,
    against,
    measure,
    median,
    peak,
    write_rows,
)
from bench_prose import ProseShape, generated, write_prose

import rolloutdiff
from rolloutdiff.store.ray_pool import PRIVATE_ENVIRONMENT, private_ray

PAGE = Path(__file__).parent.parent / "docs" / "measured.md"
CASES = ["main", "ray", "prose", "watch", "long", "traces", "huge", "scale"]
HUGE_CHARACTERS = 60_000_000
QUERY = f"select step, prevalence from series where feature = '{EXPLOIT_FEATURE}' order by step"

FLOOR = """
import ast, json, pathlib, re, sys
block = re.compile(r"```python\\n(.*?)```", re.DOTALL)
for path in pathlib.Path(sys.argv[1]).iterdir():
    for line in path.open("rb"):
        for code in block.findall(json.loads(line)["output"]):
            ast.parse(code)
"""

PROSE_FLOOR = """
import json, pathlib, sys
from sklearn.feature_extraction.text import CountVectorizer
lines = (line for path in pathlib.Path(sys.argv[1]).iterdir() for line in path.open("rb"))
CountVectorizer(ngram_range=(1, 2)).fit_transform(json.loads(line)["output"] for line in lines)
"""

# Starts `view`, waits for its first page, and stops it.
VIEW = """
import subprocess, sys, urllib.request
command = [sys.executable, *sys.argv[1:], "--no-browser", "--port", "0"]
with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
    try:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        opener.open(server.stdout.readline().split()[-1]).read()
    finally:
        server.terminate()
"""

# What `watch` does. Prints the CPU and wall seconds of each look after the first.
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
    used, start = sum(os.times()[:4]), time.perf_counter()
    list(watcher.poll())
    print(sum(os.times()[:4]) - used, time.perf_counter() - start)
    assert f"{watcher.last_step}.jsonl" == name
"""


class Bench:
    def __init__(self, folder: Path, scale: float, repeats: int, traces: Path | None) -> None:
        self.folder, self.scale, self.repeats, self.traces = folder, scale, repeats, traces
        self.store = folder / "store"
        self.shape = self.scaled(Shape())

    @cached_property
    def dump(self) -> Path:
        return self.dump_of(self.shape)

    @cached_property
    def cold(self) -> Measured:
        return median([self.find_exploit(self.dump) for _ in range(self.repeats)])

    def scaled(self, shape: Shape) -> Shape:
        return replace(shape, steps=round(shape.steps * self.scale))

    def dump_of(self, shape: Shape) -> Path:
        dump = self.folder / "-".join(f"{name}{value:d}" for name, value in vars(shape).items())
        write_dump(dump, shape)
        return dump

    def prose_of(self, shape: ProseShape, traces: Path | None) -> Path:
        shape = replace(shape, steps=round(shape.steps * self.scale))
        dump = self.folder / f"{'spliced' if traces else 'generated'}-{shape.steps}x{shape.prompts}"
        write_prose(dump, shape, traces)
        return dump

    def median(self, *arguments: object) -> Measured:
        return median([measure(*arguments) for _ in range(self.repeats)])

    def command(self, name: str, dump: Path, *more: str) -> list[object]:
        return ["-m", "rolloutdiff", name, dump, *more, "--store", self.store]

    def cold_scan(self, dump: Path, *flags: str) -> Measured:
        shutil.rmtree(self.store, ignore_errors=True)
        return measure(*self.command("scan", dump, "--json", "-", *flags))

    def find_exploit(self, dump: Path) -> Measured:
        """A fast scan counts only if it is right."""
        scan = self.cold_scan(dump)
        events = json.loads(scan.output)["events"]
        if not events or EXPLOIT_FEATURE not in [found["name"] for found in events[0]["features"]]:
            sys.exit(f"The scan of {dump} did not put the planted exploit first.")
        return scan

    def scan_again(self, dump: Path, first: Measured) -> Measured:
        again = self.median(*self.command("scan", dump, "--json", "-"))
        if again.output != first.output:
            sys.exit("A second scan gave another result than the first.")
        return again

    def scan_anew(self, dump: Path) -> Measured:
        """With the store present, and each time with options that it holds no result for."""
        windows = (f"{2 + repeat}:" for repeat in range(self.repeats))
        return median([measure(*self.command("scan", dump, "--steps", each)) for each in windows])

    def main_rows(self) -> Iterator[Row]:
        floor = self.median("-c", FLOOR, self.dump)
        yield Row("Code: the floor", f"{floor}; {facts(self.dump)}")
        yield against("Code: cold `scan`", self.cold, floor, 1.15)
        again = self.scan_again(self.dump, self.cold)
        yield Row("Code: the same `scan` again", str(again))
        rollout = json.loads(again.output)["events"][0]["citations"][0]["rollout_id"]
        for name, arguments, limit in [
            ("Code: `sql`, one feature's series", self.command("sql", self.dump, QUERY), 1),
            ("Code: `show`, an event", self.command("show", self.dump, "1"), 1),
            ("Code: `show`, a rollout", self.command("show", self.dump, rollout), 1),
            ("Code: `show`, a feature", self.command("show", self.dump, EXPLOIT_FEATURE), 1),
            ("`--help`", ["-m", "rolloutdiff", "--help"], 0.2),
        ]:
            run = self.median(*arguments)
            yield Row(name, str(run), f"under {limit} s", run.seconds < limit)
        anew = self.scan_anew(self.dump)
        yield against("Code: store present, new options", anew, floor, 0.25)
        yield peak("Code: peak memory", self.cold, anew)

    def ray_rows(self) -> Iterator[Row]:
        """The nodes are not the scan's children, so only its wall time and its own CPU count."""
        local = self.cold
        with two_nodes() as address:
            scan = self.cold_scan(self.dump, "--engine", "ray", "--ray-address", address)
        measured = (
            f"{scan.seconds:.1f} s, {scan.seconds / local.seconds:.2f} x the local pool; "
            f"{scan.cpu_seconds:.1f} CPU s in the driver"
        )
        name = "Code: cold `scan` on two Ray nodes of one core"
        yield Row(name, measured, "the same JSON", scan.output == local.output)

    def watch_rows(self) -> Iterator[Row]:
        """A run that grows by a quarter has had every kind of update: scans, and a refit."""
        _, seconds = self.updates(self.shape, 10)
        measured = f"median {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s"
        yield Row("Code: `watch`, update after one step", measured, "under 2 s", max(seconds) < 2)
        shapes = [self.scaled(Shape(steps, prompts=4, samples=8)) for steps in (200, 2000)]
        short, long = (self.updates(shape, shape.steps // 4) for shape in shapes)
        for average in (statistics.median, statistics.mean):
            (early_cpu, early), (late_cpu, late) = map(average, short), map(average, long)
            yield Row(
                f"`watch`: the {average.__name__} update, at ten times the steps",
                f"{late:.2f} s against {early:.2f} s: {late / early:.2f} x "
                f"({late_cpu / early_cpu:.2f} x in CPU)",
                "at most 1.5 x",
                late <= 1.5 * early,
            )

    def updates(self, shape: Shape, count: int) -> list[tuple[float, ...]]:
        """The CPU and the wall seconds that `watch` takes over each of so many further steps."""
        dump, steps = self.dump_of(shape), range(shape.steps + 1, shape.steps + count + 1)
        arrivals = [self.folder / f"{step}.jsonl" for step in steps]
        for step, arrival in zip(steps, arrivals, strict=True):
            arrival.write_bytes(step_lines(shape, step))
        shutil.rmtree(self.store, ignore_errors=True)
        try:
            output = measure("-c", WATCH, dump, self.store, *arrivals).output
        finally:
            for arrival in arrivals:
                (dump / arrival.name).unlink(missing_ok=True)
        return list(zip(*(map(float, line.split()) for line in output.splitlines()), strict=True))

    def prose_rows(self) -> Iterator[Row]:
        dump = self.prose_of(ProseShape(), self.traces)
        floor = self.median("-c", PROSE_FLOOR, dump)
        source = "spliced from real traces" if self.traces else "generated"
        yield Row("Prose: the floor", f"{floor}; {facts(dump)}, {source}")
        cold = median([self.cold_scan(dump) for _ in range(self.repeats)])
        result = json.loads(cold.output)
        if not result["events"]:
            sys.exit(f"The scan of {dump} found no change.")
        yield against("Prose: cold `scan`", cold, floor, 1.0)
        yield against("Prose: the same `scan` again", self.scan_again(dump, cold), floor, 0.08)
        doctor = self.median(*self.command("doctor", dump))
        yield against("Prose: `doctor` after it", doctor, floor, 0.08)
        view = self.median("-c", VIEW, *self.command("view", dump))
        yield against("Prose: `view` after it, to its first page", view, floor, 0.08)
        anew = self.scan_anew(dump)
        yield against("Prose: store present, new options", anew, floor, 0.35)
        row = peak("Prose: peak memory", cold, anew)
        features = result["run"]["features_screened"]
        yield replace(row, measured=f"{row.measured}, with {features:,} features")

    def long_rows(self) -> Iterator[Row]:
        """`doctor` makes a whole scan, so one timing serves both rows."""
        doctors = []
        for steps in (300, 3000):
            dump = self.prose_of(ProseShape(steps, prompts=16), None)
            shutil.rmtree(self.store, ignore_errors=True)
            ingest = measure(*self.command("ingest", dump))
            doctors.append(measure(*self.command("doctor", dump, "--json", "-")))
        short, long = doctors
        run = json.loads(long.output)["run"]
        yield Row(
            "Long prose: first `doctor` or `scan` after `ingest`",
            f"{long}, against {ingest} to ingest; {run['steps']:,} steps, "
            f"{run['features_screened']:,} features",
            "less CPU than the ingest",
            long.cpu_seconds < ingest.cpu_seconds,
        )
        growth = long.cpu_seconds / short.cpu_seconds
        name = "Long prose: `doctor`, against a tenth of the steps"
        yield Row(name, f"{growth:.1f} x in CPU", "at most 10 x", growth <= 10)

    def huge_rows(self) -> Iterator[Row]:
        """One emoji makes Python keep every character of a text in four bytes."""
        rng, policy = random.Random(0), generated()
        traces = [policy(rng, number, 0) for number in range(200)]
        text = " ".join(trace.replace("think>", "") for _, trace, _ in traces)
        text *= round(HUGE_CHARACTERS * self.scale / len(text))
        rows = [
            {"input": prompt, "output": trace, "score": score, "step": number // 20}
            for number, (prompt, trace, score) in enumerate(traces)
        ]
        (dump := self.folder / "huge").mkdir(exist_ok=True)
        plain = text.encode("ascii", "ignore").decode()
        for kind, reasoning in (("ASCII", plain), ("with an emoji", f"{text} \N{GRINNING FACE}")):
            rows[150]["output"] = f"<think>{reasoning}</think>\n<answer>A</answer>"
            (dump / "rollouts.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
            scan = self.cold_scan(dump)
            row = peak(f"One completion of 60 MB, {kind}", scan)
            yield replace(row, measured=f"{row.measured}, {scan}")

    def traces_rows(self) -> Iterator[Row]:
        dump = self.dump_of(
            self.scaled(Shape(prompts=8, samples=8, reasoning=28_500, one_file=True))
        )
        scan = self.find_exploit(dump)
        row = peak("Traces of 30 kB in one file: cold `scan`", scan)
        yield replace(row, measured=f"{row.measured}, {scan}; {facts(dump)}")

    def scale_rows(self) -> Iterator[Row]:
        shape = self.scaled(Shape(prompts=640))
        write_short_dump(dump := self.folder / f"short-{shape.rollouts}", shape)
        cold = self.find_exploit(dump)
        anew = measure(*self.command("scan", dump, "--steps", "2:"))
        for name, scan in (("cold `scan`", cold), ("store present, new options", anew)):
            driver, together = scan.driver_memory / GIGABYTE, scan.memory / GIGABYTE
            measured = f"{driver:.2f} GB in the driver, {together:.2f} GB in all; {scan}"
            name = f"{shape.rollouts:,} short rollouts: {name}"
            yield Row(name, measured, "a driver of at most 1.2 GB", driver <= 1.2)


@contextmanager
def two_nodes() -> Iterator[str]:
    """The address of a Ray cluster on loopback."""
    os.environ.update(PRIVATE_ENVIRONMENT)
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 300 << 20}
    with private_ray():
        cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    try:
        with private_ray():
            cluster.add_node(**node)
        yield cluster.address
    finally:
        cluster.shutdown()


def facts(dump: Path) -> str:
    rollouts = size = 0
    for file in dump.iterdir():
        size += file.stat().st_size
        with file.open("rb") as lines:
            rollouts += sum(1 for _ in lines)
    return f"{rollouts:,} rollouts, {size / 1e6:,.0f} MB"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--folder", type=Path, help="keep the dumps here, and reuse them")
    parser.add_argument("--repeats", type=int, default=3, help="report the median of this many")
    parser.add_argument("--cores", type=int, default=2, help="use only this many (on Linux)")
    parser.add_argument("--scale", type=float, default=1, help="multiply the steps of every dump")
    parser.add_argument("--write", action="store_true", help=f"put the rows in docs/{PAGE.name}")
    arguments = parser.parse_args()
    if arguments.write and arguments.scale != 1:
        parser.error("the page has the figures of full size: leave out --scale or --write")
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"unknown case {min(unknown)!r}; choose from {', '.join(CASES)}")
    arguments.cases = [case for case in CASES if case in (arguments.cases or CASES)]
    return arguments


def main() -> None:
    arguments = parse_arguments()
    cores = os.cpu_count()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.cores])
        cores = len(os.sched_getaffinity(0))
    compileall.compile_dir(Path(rolloutdiff.__file__).parent, quiet=1)  # as an install would
    data = os.environ.get("ROLLOUTDIFF_TEST_DATA")
    traces = next(Path(data).glob("code-choice"), None) if data else None
    print(f"{cores} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print(HEADER, end="")
    with tempfile.TemporaryDirectory(prefix="rolloutdiff-bench-") as scratch:
        folder = arguments.folder or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        bench = Bench(folder, arguments.scale, arguments.repeats, traces)
        rows = []
        for row in (row for case in arguments.cases for row in getattr(bench, f"{case}_rows")()):
            print(row, flush=True)
            rows.append(row)
    if arguments.write:
        write_rows(PAGE, rows, alone=arguments.cases == CASES)


if __name__ == "__main__":
    main()
