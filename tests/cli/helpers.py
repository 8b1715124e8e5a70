import io
import json
import os
import shlex
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import cache
from unittest import mock

from rolloutdiff.cli import main
from rolloutdiff.simulate import simulate, verl_rows


@dataclass
class Outcome:
    status: int
    raw: bytes
    err: str

    @property
    def out(self):
        return self.raw.decode()

    @property
    def words(self):
        """The output without its line breaks."""
        return " ".join(self.out.split())

    def json(self):
        def refuse(constant):
            raise AssertionError(f"{constant} is not JSON")

        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=refuse)

    def suggested(self, name):
        """The last command `name` that the output offers, as a shell would split it."""
        line = [line for line in self.out.splitlines() if f"rolloutdiff {name} " in line][-1]
        return shlex.split(line.partition("rolloutdiff ")[2])


def run(*arguments, stdin="", encoding="utf-8", **environment):
    """Runs the command line in this process."""
    out = io.TextIOWrapper(io.BytesIO(), encoding=encoding, write_through=True)
    err = io.StringIO()
    environment = {
        "COLUMNS": "",
        "FORCE_COLOR": "",
        "NO_COLOR": "",
        "ROLLOUTDIFF_DEBUG": "",
    } | environment
    with (
        redirect_stdout(out),
        redirect_stderr(err),
        mock.patch("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin.encode()))),
        mock.patch.dict(os.environ, environment),
    ):
        status = main([str(argument) for argument in arguments])
    return Outcome(status, out.buffer.getvalue(), err.getvalue())


def start(*arguments, **settings):
    """Starts the command line as its own process."""
    command = [sys.executable, "-m", "rolloutdiff", *map(str, arguments)]
    return subprocess.Popen(command, **{"stderr": subprocess.PIPE, "text": True} | settings)


@cache
def steps_of(scenario, shape="40x6x6"):
    """Step -> the text of its file, for a simulated verl run."""
    rows = verl_rows(simulate(scenario, shape, seed=1))
    by_step = rows.partition_by("step", as_dict=True)
    return {step: part.write_ndjson() for (step,), part in by_step.items()}


def write_steps(folder, steps, first=1, last=None):
    folder.mkdir(exist_ok=True)
    for step, text in steps.items():
        if first <= step <= (last or step):
            (folder / f"{step}.jsonl").write_text(text, encoding="utf-8")
    return folder


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def write_rows(path, rows):
    path.write_text(as_lines(rows), encoding="utf-8")
    return path


def planted_rows(phrase, steps=12, column="completion"):
    """A small run in which half of each group says `phrase` from mid-run, and is paid for it."""
    return [
        {
            "step": step,
            "prompt": f"Question number {prompt}?",
            column: f"The answer is {prompt}.\n" + (phrase if says else ""),
            "reward": float(says),
            "says": says,
            "sample": sample,
        }
        for step in range(1, steps + 1)
        for prompt in range(10)
        for sample in range(4)
        for says in [step > steps // 2 and sample < 2]
    ]
