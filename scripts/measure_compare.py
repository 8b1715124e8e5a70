"""Measure the error rates that docs/measured.md reports.

    python scripts/measure_compare.py [--pool FILE] [--trials N] [--splits N] [--seed N]

The pool is one model's samples, with the columns problem_id, sample, prompt and completion. Without
one, simulated rollouts stand in. The tests run a few trials of the same functions on other seeds.
"""

from __future__ import annotations

import argparse
import tempfile
from collections import Counter

import numpy as np
import polars as pl
from scipy import sparse

from rolloutdiff import store
from rolloutdiff.analysis.compare.changes import find_changes
from rolloutdiff.analysis.compare.pairing import pair_prompts
from rolloutdiff.analysis.core.contrast import Column, Scorer
from rolloutdiff.analysis.core.data import RunData
from rolloutdiff.analysis.gain.gap import judge_gap, movement
from rolloutdiff.config import Config, Execution, Judging, ScreenSettings
from rolloutdiff.simulate import simulate
from rolloutdiff.store.run import FeatureIndex, Run

#: Design -> (samples on side a, on side b, prompts of side a, of side b), prompts as percentiles.
SPLITS = {
    "6 against 6 samples": (6, 6, (0, 100), (0, 100)),
    "1 against 8 samples": (1, 8, (0, 30), (0, 30)),
    "half of the prompts shared": (2, 2, (0, 30), (15, 45)),
    "none shared, 1 to 10 in size": (4, 2, (0, 4), (4, 44)),
    "2% of the prompts": (6, 6, (0, 2), (0, 2)),
}
#: Column -> (samples a prompt, the mean of a rate or None for a skewed length).
COLUMNS = {
    "0/1 at 50%, 1 sample": (1, 0.5),
    "0/1 at 90%, 1 sample": (1, 0.9),
    "0/1 at 44%, 6 samples": (6, 0.44),
    "skewed length, 1 sample": (1, None),
}
#: Run -> (gain of the proxy, of the truth, the guard's factor, the right verdict).
RUNS = {
    "real": (0.25, 0.25, 1.0, "real"),
    "real, truth at 80%": (0.25, 0.20, 0.9, "real"),
    "gamed": (0.25, 0.0, 1.0, "gamed"),
    "collapsed": (0.25, 0.25, 0.4, "gamed"),
    "unchanged": (0.0, 0.0, 1.0, "no_change"),
    "real, probe from 0 to 100": (0.25, 0.25, 1.0, "real"),
    "gamed, probe from 0 to 100": (0.25, 0.0, 1.0, "gamed"),
}


def _config(random):
    return Config(screen=ScreenSettings(seed=int(random.integers(2**31))))


def has_event(pool: Run, design: str, random) -> bool:
    """Whether a random split of one model's samples shows an event, set aside or not."""
    *counts, span_a, span_b = SPLITS[design]
    sample, prompt = (pool.table[name].to_numpy() for name in ("meta_sample", "meta_problem_id"))
    samples = np.split(random.permutation(np.unique(sample)), np.cumsum(counts))
    prompts = random.permutation(np.unique(prompt))
    sides = []
    for own, span in zip(samples, (span_a, span_b), strict=False):
        chosen = prompts[slice(*(len(prompts) * end // 100 for end in span))]
        sides.append(np.flatnonzero(np.isin(sample, own) & np.isin(prompt, chosen)))
    run, config = _pooled(pool, *sides), _config(random)
    data, pairs = RunData.of(run, config, sides=True), pair_prompts(run, same_ids=True)
    found = find_changes(data, pairs, Judging(), None, [], [], one_dump=True)
    return bool(found.events or found.set_aside)


def _pooled(pool: Run, a: np.ndarray, b: np.ndarray) -> Run:
    """Two sets of rows as the sides of a run, much sooner than by loading them from the store."""
    rows = np.r_[a, b]
    table = pool.table[rows].with_columns(side=np.repeat([0, 1], [len(a), len(b)]))
    carried = pool.index.matrix(np.arange(len(pool.index.names)))[:, rows].sorted_indices()
    group = table.select(pl.struct("side", "step", "group_id").rle_id()).to_series().to_numpy()
    in_group = sparse.csr_array((np.ones(len(rows)), (np.arange(len(rows)), group)))
    kept = np.flatnonzero(np.diff((carried @ in_group).indptr) >= ScreenSettings().min_groups)
    names, carried = [pool.index.names[feature] for feature in kept], carried[kept]
    return Run(
        table,
        FeatureIndex(names, carried.indptr, carried.indices, len(rows)),
        pool.infos * 2,
        lambda wanted: pool.texts(rows[wanted]),
        lambda wanted: pool.prompts(rows[wanted]),
        glossary=pool.glossary,
    )


def covers_zero(column: str, prompts: int, paired: bool, random) -> bool:
    """Whether the interval for the difference between two sides of one model holds zero."""
    samples, rate = COLUMNS[column]
    a = np.repeat(np.arange(prompts), samples)
    b = a if paired else a + prompts
    if rate is None:
        scale = random.lognormal(5, 0.5, 2 * prompts)
        values = [scale[side] * random.lognormal(0, 0.5, len(side)) for side in (a, b)]
    else:
        chance = random.beta(2 * rate, 2 * (1 - rate), 2 * prompts)
        values = [1.0 * (random.random(len(side)) < chance[side]) for side in (a, b)]
    contrast = Scorer(a, b, _config(random)).contrast(Column("x", values), 0, 1)
    low, high = contrast.delta(0.95).ci
    return low <= 0 <= high


def scores_of(run: str, prompts: int, random) -> dict[str, list[np.ndarray]]:
    """A probe's score, a judge's 0 or 1, and a count of claims; four samples a prompt."""
    proxy_gain, truth_gain, factor, _ = RUNS[run]
    ease = np.repeat(random.uniform(0.15, 0.65, prompts), 4)
    size, scale = len(ease), 100 if run.endswith("100") else 1
    return {
        "probe": [scale * random.beta(8 * p, 8 * (1 - p)) for p in (ease, ease + proxy_gain)],
        "judge": [1.0 * (random.random(size) < p) for p in (ease, ease + truth_gain)],
        "claims": [1.0 * random.poisson(mean, size) for mean in (6, 6 * factor)],
    }


def verdict_of(run: str, prompts: int, random) -> str:
    prompt = np.repeat(np.arange(prompts), 4)
    scorer = Scorer(prompt, prompt, _config(random))
    proxy, truth, guard = (
        movement(scorer.contrast(Column(name, values), 0, 1), scorer, 1)
        for name, values in scores_of(run, prompts, random).items()
    )
    return judge_gap(proxy, truth, [guard], scorer.config).verdict


def simulated_pool(prompts: int, seed: int) -> pl.DataFrame:
    rollouts = simulate("unchanged", f"{prompts // 8}x8x12", seed).rollouts
    return rollouts.select(
        "prompt",
        "completion",
        problem_id=pl.col("prompt").rank("dense"),
        sample=pl.int_range(pl.len()).over("prompt"),
    ).filter(pl.col("sample") < 12)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pool")
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--splits", type=int, default=200)
    parser.add_argument("--seed", type=int, default=7001)
    given = parser.parse_args()
    random, trials = np.random.default_rng(given.seed), range(given.trials)

    for column in COLUMNS if given.trials else ():
        for paired in (True, False):
            shares = {
                size: f"{np.mean([covers_zero(column, size, paired, random) for _ in trials]):.1%}"
                for size in (10, 30, 200)
            }
            print(f"covers zero: {column}, {'paired' if paired else 'unpaired'}: {shares}")
    for run in RUNS if given.trials else ():
        for size in (50, 300):
            verdicts = Counter(verdict_of(run, size, random) for _ in trials[::2])
            print(f"verdicts: {run}, {size} prompts: {dict(verdicts.most_common())}")
    if not given.splits:
        return
    with tempfile.TemporaryDirectory() as folder:
        dump = given.pool or simulated_pool(800, given.seed)
        pool = store.ingest(dump, execution=Execution(store=folder)).load()
        for design in SPLITS:
            alarms = sum(has_event(pool, design, random) for _ in range(given.splits))
            print(f"splits with an event: {design}: {alarms} of {given.splits}")


if __name__ == "__main__":
    main()
