"""Scan simulated and real runs at default settings, and print how each target fares, as Markdown.

    python scripts/calibrate.py --pool pool.parquet --data real-runs/ --write

Tune on seeds under 10,000 (--seed-base 0) and report on the default ones. Every run is appended to
--out as it ends, so the same command resumes, and a higher --runs adds to what is there. Runs that
were made by other code or from another pool are made again.
"""

from __future__ import annotations

import hashlib
import math
import multiprocessing
import os
import sys
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

import click
import msgspec
from calibration import table
from calibration.outcomes import Outcome, measure
from calibration.real import Reading, read_real_runs
from calibration.runs import Case
from calibration.scenarios import SCENARIOS
from calibration.targets import ALL_SHAPES, OWN_SHAPES, SCHEDULES, rows

import rolloutdiff
from rolloutdiff.errors import RolloutdiffError, UsageError, suggest
from rolloutdiff.simulate import Shape

#: Scenarios that a row of the table rests on alone get this many times `--runs`.
WEIGHTS = {"unchanged": 12, "honest": 3, "shuffled_rewards": 2, "new_environment": 2}
WEIGHTS |= dict.fromkeys(OWN_SHAPES, 3) | dict.fromkeys(SCHEDULES, 2)
#: A shape with this many rollouts costs several times what the others do, and gets a third as many.
LARGE = 20_000
#: The code that cannot change a scan's result.
_PRESENTATION = {"cli", "commands", "report", "viewer", "integrations", "api.py"}
_TABULATING = {"table.py", "targets.py"}
THREAD_LIMITS = ("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option(
    "--pool",
    type=click.Path(exists=True, dir_okay=False),
    help="Parquet file of real samples to replay, in place of the templates.",
)
@click.option("--seed-base", type=click.IntRange(0), default=900_000, help="The first seed.")
@click.option(
    "--runs",
    type=click.IntRange(1),
    default=3,
    help="Runs for each scenario and shape: more where a row rests on one scenario, and fewer of "
    "the large shapes.",
)
@click.option("--even", is_flag=True, help="Give every scenario and shape exactly --runs.")
@click.option("--scenarios", default=",".join(SCENARIOS), help="Comma-separated.")
@click.option(
    "--shapes", help="Comma-separated. By default, those that each scenario is judged in."
)
@click.option("--workers", type=click.IntRange(1), default=2, help="Processes.")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    default="build/calibration.jsonl",
    help="JSONL file with a line for each run.",
)
@click.option("--tabulate", is_flag=True, help="Use all of --out, whatever made it; simulate none.")
@click.option("--samples/--no-samples", default=True, help="Also scan the real runs.")
@click.option("--simulate/--no-simulate", default=True, help="Scan the simulated runs.")
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    envvar="ROLLOUTDIFF_TEST_DATA",
    help="The folder of other people's real runs. Default: $ROLLOUTDIFF_TEST_DATA.",
)
@click.option("--write", is_flag=True, help="Put the tables in docs/measured.md.")
def main(**options) -> None:
    out, tables, missed = options["out"], {}, []
    if options["tabulate"] and not out.exists():
        raise click.UsageError("--tabulate needs --out, naming the file of an earlier run.")
    if options["write"] and options["simulate"] and not (options["pool"] or options["tabulate"]):
        raise click.UsageError("The docs give figures on real text, so --write needs --pool.")
    out.parent.mkdir(parents=True, exist_ok=True)
    try:
        if options["samples"]:
            readings = complete_real(options["data"], out.with_suffix(".real.json"))
            tables["real runs"] = table.real_runs(readings)
        if options["simulate"]:
            if options["tabulate"]:
                outcomes = list(read_outcomes(out).values())
            else:
                outcomes = complete(list_cases(options), out, options["workers"])
            found = list(rows(outcomes))
            tables["simulated runs"] = table.markdown(found, outcomes)
            missed = [table.misses(found)] if any(row.misses for row in found) else []
    except RolloutdiffError as error:
        raise click.UsageError(str(error)) from error
    print("\n\n".join([*tables.values(), *missed]))
    for name, text in tables.items() if options["write"] else ():
        table.rewrite(table.DOC, name, text)


def complete_real(data: Path | None, out: Path) -> list[Reading]:
    """Every real run's reading, after scanning those that `out` lacks."""
    source, readings = fingerprint(None), []
    earlier = msgspec.json.decode(out.read_bytes(), type=list[Reading]) if out.exists() else []
    done = {each.run: each for each in earlier if each.source == source and each.met is not None}
    for reading in read_real_runs(data, done):
        readings.append(replace(reading, source=source))
        out.write_bytes(msgspec.json.encode(list((done | {r.run: r for r in readings}).values())))
    return readings


def list_cases(options: dict) -> list[Case]:
    scenarios = options["scenarios"].split(",")
    for name in scenarios:
        if name not in SCENARIOS:
            raise UsageError(f"Unknown scenario {name!r}. {suggest(name, SCENARIOS)}")
    asked = options["shapes"] and options["shapes"].split(",")

    def runs(scenario: str, shape: Shape) -> int:
        share = WEIGHTS.get(scenario, 1) / (3 if math.prod(shape) >= LARGE else 1)
        return options["runs"] if options["even"] else math.ceil(options["runs"] * share)

    return [
        Case(scenario, str(shape), options["seed_base"] + run, options["pool"])
        for scenario in scenarios
        for shape in map(Shape.parse, asked or OWN_SHAPES.get(scenario, ALL_SHAPES))
        for run in range(runs(scenario, shape))
    ]


def complete(cases: list[Case], out: Path, workers: int) -> list[Outcome]:
    """The outcomes of the cases, after running those that `out` lacks."""
    source = fingerprint(cases[0].pool)
    done = {key: o for key, o in read_outcomes(out).items() if o.source == source and not o.error}
    missing = [case for case in cases if case[:3] not in done]
    # A process featurizes a text once, so the runs that share their texts go to one process.
    batches = [list(batch) for _, batch in groupby(missing, _shared_texts)]
    if batches:
        os.environ.update(dict.fromkeys(THREAD_LIMITS, "1"))
        work = partial(run_batch, out=out, source=source)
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
    """Of the pool, and of all the code that an outcome depends on."""
    package = Path(rolloutdiff.__file__).parent
    files = [
        f for f in package.rglob("*.py") if f.relative_to(package).parts[0] not in _PRESENTATION
    ]
    own = (Path(__file__).parent / "calibration").glob("*.py")
    files = sorted([*files, *(file for file in own if file.name not in _TABULATING)])
    files += [Path(pool)] if pool else []
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


if __name__ == "__main__":
    main()
