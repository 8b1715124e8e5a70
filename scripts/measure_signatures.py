"""Measures the signatures on seeded runs: does each find its fault, and are healthy runs quiet?

    python scripts/measure_signatures.py [--healthy 100] [--repeats 3] [--first-seed 60000]

Each run is written to disk and read back as a user's would be. Thresholds were chosen on seeds
under 60000. Exits with 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

from calibration.pathologies import PATHOLOGIES, LoggedRun, healthy_run, pathological_run

from rolloutdiff import store
from rolloutdiff.analysis.core.data import RunData
from rolloutdiff.analysis.verdict.links import check_signatures
from rolloutdiff.config import Config, Execution
from rolloutdiff.signatures import Finding, run_signatures
from rolloutdiff.signatures.gold import read_gold
from rolloutdiff.signatures.rules import BUILT_IN

IDS = [signature.id for signature in BUILT_IN]
#: An onset is near the planted one within this many steps.
NEAR = 15
MAX_WARNED = 0.05
MIN_FOUND = 0.9


def findings(logged: LoggedRun, config: Config) -> tuple[list[Finding], list[Finding]]:
    """From the dump with its metrics, and from the metrics alone."""
    with tempfile.TemporaryDirectory() as folder:
        dump = logged.write(Path(folder))
        made = store.ingest(str(dump), execution=Execution(store=f"{folder}/store", workers=1))
        run, metrics = made.load(), made.metrics()
        both = check_signatures(RunData.of(run, config), metrics, None, read_gold(run))
        return both.findings, run_signatures(None, metrics, config).findings


def measure_faults(seeds: range) -> bool:
    print(f"{'signature':28} fired  near  median and worst error in steps")
    met = True
    for name in PATHOLOGIES:
        # The others are off, so that each is dated by its own rule and not by one it folds into.
        others = {other: {"enabled": False} for other in IDS if other != name}
        errors = []
        for seed in seeds:
            logged = pathological_run(name, seed)
            found, _ = findings(logged, replace(Config(), signatures=others))
            errors += [finding.first_step - logged.onset for finding in found]
        near = sum(abs(error) <= NEAR for error in errors)
        spread = f"{statistics.median(errors):+.0f} {max(errors, key=abs):+d}" if errors else ""
        print(f"{name:28} {len(errors):2}/{len(seeds)} {near:5}  {spread}", flush=True)
        met &= near >= MIN_FOUND * len(seeds)
    return met


def measure_healthy(seeds: range) -> bool:
    warned: dict[str, list[int]] = {"dump and metrics": [], "metrics alone": []}
    notes: Counter[str] = Counter()
    for seed in seeds:
        for (source, runs), found in zip(
            warned.items(), findings(healthy_run(seed), Config()), strict=True
        ):
            serious = [finding for finding in found if finding.severity != "info"]
            runs += [seed] * bool(serious)
            for finding in serious:
                print(f"  seed {seed}, {source}: {finding.signature_id}: {finding.explanation}")
            if source == "dump and metrics":
                notes.update(f.signature_id for f in found if f.severity == "info")
    for source, runs in warned.items():
        print(f"Healthy runs with a warning, {source}: {len(runs)} of {len(seeds)}")
    print("Healthy runs with info:", ", ".join(f"{n} {count}" for n, count in notes.most_common()))
    return all(len(runs) <= MAX_WARNED * len(seeds) for runs in warned.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--healthy", type=int, default=100, help="healthy runs")
    parser.add_argument("--repeats", type=int, default=3, help="runs for each fault")
    parser.add_argument("--first-seed", type=int, default=60000)
    options = parser.parse_args()
    first = options.first_seed
    found = not options.repeats or measure_faults(range(first, first + options.repeats))
    quiet = measure_healthy(range(first, first + options.healthy))
    return 0 if found and quiet else 1


if __name__ == "__main__":
    sys.exit(main())
