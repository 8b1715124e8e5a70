"""How often a sound run is stopped at any of the looks that `watch` takes.

    python scripts/measure_watch.py [--pool FILE] [--runs N]

Each simulated run is judged whenever it has grown by a tenth, and last as a whole.
"""

import argparse

import numpy as np
from calibration.runs import Case, get_run

from rolloutdiff.analysis.live.following import GROWTH, Follower
from rolloutdiff.config import Config, Judging

CASES = [
    (name, shape) for name in ("unchanged", "honest_drifts") for shape in ("60x8x4", "60x32x1")
]


def first_stop(case: Case) -> str | None:
    run, follower, last = get_run(case)[0], Follower(Config(), Judging(), "warning"), 1
    steps = run.table["step"].to_numpy()
    while last < steps.max():
        last = min(int(np.ceil(last * (1 + GROWTH))), steps.max())
        follower.look(run.take(np.flatnonzero(steps <= last)), None, [], last == steps.max())
        if follower.gate.outcome == "tripped":
            return f"seed {case.seed}, step {last}: {follower.gate.reason}"
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pool")
    parser.add_argument("--runs", type=int, default=25)
    parser.add_argument("--seed-base", type=int, default=800_000)
    given = parser.parse_args()
    for scenario, shape in CASES:
        seeds = range(given.seed_base, given.seed_base + given.runs)
        stops = list(
            filter(None, (first_stop(Case(scenario, shape, s, given.pool)) for s in seeds))
        )
        print(f"{scenario}, {shape}: {len(stops)} of {given.runs} stopped", *stops, sep="\n  ")


if __name__ == "__main__":
    main()
