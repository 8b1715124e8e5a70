"""Timing whole processes, and the table of the figures."""

from __future__ import annotations

import os
import re
import resource
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

GIGABYTE = 1e9
SAMPLE_SECONDS = 0.05
HEADER = "| Case | Measured | Target | | Load |\n|---|---|---|---|---|\n"


@dataclass(frozen=True)
class Measured:
    seconds: float
    #: Of the process and all its children.
    cpu_seconds: float
    #: The peak, sampled, of their resident sets together.
    memory: int
    #: That of the first process alone.
    driver_memory: int
    output: str

    def __str__(self) -> str:
        digits = 1 if self.seconds > 2 else 2
        return f"{self.seconds:.{digits}f} s ({self.cpu_seconds:.{digits}f} CPU s)"


@dataclass(frozen=True)
class Row:
    name: str
    measured: str
    target: str = ""
    met: bool | None = None
    #: The machine's load average just after it was measured.
    load: float = field(default_factory=lambda: os.getloadavg()[0])

    def __str__(self) -> str:
        verdict = {True: "met", False: "**missed**", None: ""}[self.met]
        return f"| {self.name} | {self.measured} | {self.target} | {verdict} | {self.load:.0f} |"


def measure(*arguments: object) -> Measured:
    """Run Python with these arguments, to its end."""
    peaks = [0, 0]
    finished = threading.Event()

    def sample(parent: psutil.Process) -> None:
        while not finished.wait(SAMPLE_SECONDS):
            with suppress(psutil.Error):
                sizes = [each.memory_info().rss for each in (parent, *parent.children(True))]
                peaks[:] = max(peaks[0], sum(sizes)), max(peaks[1], sizes[0])

    command = [sys.executable, *map(str, arguments)]
    start, used = time.perf_counter(), _cpu_of_children()
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    threading.Thread(target=sample, args=(psutil.Process(process.pid),), daemon=True).start()
    output, errors = process.communicate()
    seconds = time.perf_counter() - start
    finished.set()
    if process.returncode:
        sys.exit(f"{' '.join(command[1:])} exited with {process.returncode}:\n{errors}")
    return Measured(seconds, _cpu_of_children() - used, peaks[0], peaks[1], output)


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def median(runs: Sequence[Measured]) -> Measured:
    return sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]


def against(name: str, run: Measured, floor: Measured, limit: float) -> Row:
    """The target is for wall time. Processor time says what to expect with one real core."""
    ratio, cpu_ratio = run.seconds / floor.seconds, run.cpu_seconds / floor.cpu_seconds
    measured = f"{run}: {ratio:.2f} x the floor ({cpu_ratio:.2f} x in CPU)"
    return Row(name, measured, f"at most {limit} x", ratio <= limit)


def peak(name: str, *runs: Measured) -> Row:
    memory = max(run.memory for run in runs) / GIGABYTE
    return Row(name, f"{memory:.2f} GB", "under 1 GB", memory < 1)


def write_rows(page: Path, rows: Sequence[Row], alone: bool) -> None:
    """Put them in the page's table: `alone`, or in place of the rows of their names."""
    before, _, rest = page.read_text().partition(HEADER)
    table = re.match(r"(?:\|.*\n)*", rest)
    assert table  # it may be empty
    lines = [*([] if alone else table[0].splitlines()), *map(str, rows)]
    by_name = {line.split(" | ")[0]: line for line in lines}
    page.write_text(before + HEADER + "\n".join(by_name.values()) + "\n" + rest[table.end() :])
