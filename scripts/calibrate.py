"""Scan simulated runs at default settings, and print how each target fares, as Markdown.

    python scripts/calibrate.py --pool pool.parquet --out calibration.jsonl

Tune on seeds under 10,000 (--seed-base 0) and report on the default ones. Every run is appended to
--out as it ends, so the same command resumes, or only prints the table if nothing is left to do.
"""

from __future__ import annotations

import hashlib
import multiprocessing
import os
import sys
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import msgspec
from calibration.outcomes import Outcome, measure
from calibration.runs import Case
from calibration.samples import sample_rows
from calibration.table import markdown
from calibration.targets import ALL_SHAPES, OWN_SHAPES, rows

import rolloutdiff
from rolloutdiff.errors import RolloutdiffError, UsageError, suggest
from rolloutdiff.simulate import SCENARIOS, Shape

#: Scenarios that a row of the table rests on alone get this many times `--runs`.
WEIGHTS = {"unchanged": 20, "honest": 3, "shuffled_rewards": 2, "new_environment": 2}
THREAD_LIMITS = ("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option(
    "--pool",
    type=click.Path(exists=True, dir_okay=False),
    help="Parquet file of real samples to replay, in place of the templates.",
)
@click.option("--seed-base", type=click.IntRange(0), default=200_000, help="The first seed.")
@click.option(
    "--runs",
    type=click.IntRange(1),
    default=5,
    help=f"Runs for each scenario and shape, multiplied for some: {WEIGHTS}.",
)
@click.option("--even", is_flag=True, help="Give every scenario exactly --runs.")
@click.option("--scenarios", default=",".join(SCENARIOS), help="Comma-separated.")
@click.option(
    "--shapes", help="Comma-separated. By default, those that each scenario is judged in."
)
@click.option("--workers", type=click.IntRange(1), default=2, help="Processes.")
@click.option("--out", type=click.Path(dir_okay=False), help="JSONL file with a line for each run.")
@click.option("--tabulate", is_flag=True, help="Print the table of all of --out, and run nothing.")
@click.option("--samples/--no-samples", default=True, help="Also scan data-samples/.")
def main(**options) -> None:
    if options["tabulate"] and not (options["out"] and Path(options["out"]).exists()):
        raise click.UsageError("--tabulate needs --out, naming the file of an earlier run.")
    try:
        with TemporaryDirectory() as scratch:
            out = Path(options["out"] or f"{scratch}/outcomes.jsonl")
            if options["tabulate"]:
                outcomes = list(read_outcomes(out).values())
            else:
                outcomes = complete(list_cases(options), out, options["workers"])
        table = [*rows(outcomes), *(sample_rows() if options["samples"] else ())]
    except RolloutdiffError as error:
        raise click.UsageError(str(error)) from error
    print(markdown(table, outcomes))


def list_cases(options: dict) -> list[Case]:
    scenarios = options["scenarios"].split(",")
    for name in scenarios:
        if name not in SCENARIOS:
            raise UsageError(f"Unknown scenario {name!r}. {suggest(name, SCENARIOS)}")
    asked = options["shapes"] and options["shapes"].split(",")
    weights = {} if options["even"] else WEIGHTS
    return [
        Case(scenario, str(Shape.parse(shape)), options["seed_base"] + run, options["pool"])
        for scenario in scenarios
        for shape in asked or OWN_SHAPES.get(scenario, ALL_SHAPES)
        for run in range(options["runs"] * weights.get(scenario, 1))
    ]


def complete(cases: list[Case], out: Path, workers: int) -> list[Outcome]:
    """The outcomes of the cases, after running those that `out` lacks."""
    done = read_outcomes(out)
    missing = [case for case in cases if case[:3] not in done or done[case[:3]].error]
    # A process featurizes a text once, so the runs that share their texts go to one process.
    batches = [list(batch) for _, batch in groupby(missing, _shared_texts)]
    if batches:
        out.parent.mkdir(parents=True, exist_ok=True)
        os.environ.update(dict.fromkeys(THREAD_LIMITS, "1"))
        work = partial(run_batch, out=out, source=fingerprint(cases[0].pool))
        with multiprocessing.get_context("spawn").Pool(min(workers, len(batches))) as processes:
            finished = 0
            for count in processes.imap_unordered(work, batches):
                finished += count
                print(f"{finished} of {len(missing)} runs", file=sys.stderr)
        done = read_outcomes(out)
    return [done[case[:3]] for case in cases]


def _shared_texts(case: Case) -> tuple[str, ...]:
    """Unedited texts are few, so their runs can be spread more finely."""
    return (case.scenario,) if SCENARIOS[case.scenario].behaviours else case[:2]


def run_batch(cases: list[Case], out: Path, source: str) -> int:
    for case in cases:
        line = msgspec.json.encode(replace(measure(case), source=source))
        with out.open("ab", buffering=0) as file:
            file.write(line + b"\n")
    return len(cases)


def read_outcomes(path: Path) -> dict[tuple, Outcome]:
    """By scenario, shape and seed. The last line for a run counts."""
    outcomes = {}
    for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else (), 1):
        try:
            outcome = msgspec.json.decode(line, type=Outcome)
        except msgspec.DecodeError as error:
            raise UsageError(
                f"Line {number} of {path} is not a run's outcome: {error}. "
                "Delete the line, or name another file."
            ) from error
        outcomes[outcome.scenario, outcome.shape, outcome.seed] = outcome
    return outcomes


def fingerprint(pool: str | None) -> str:
    files = sorted(Path(rolloutdiff.__file__).parent.rglob("*.py")) + ([Path(pool)] if pool else [])
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


if __name__ == "__main__":
    main()
