"""Seeded runs in which nothing is wrong, against the stated error rates."""

import numpy as np
import polars as pl
import pytest

from tests.analysis.helpers import plant, rows, scan

SHAPES = [(24, 8, 4, 60), (12, 32, 1, None), (60, 1, 8, None), (3, 60, 1, 60)]


def test_unchanged_runs_are_quiet():
    """At 2.5% a run, more than 4 of 48 would have an event once in 150 draws."""
    results = [scan(rows(*shape, seed=seed)) for shape in SHAPES for seed in range(12)]
    assert sum(bool(each.events or each.set_aside) for each in results) <= 4
    assert sum(bool(each.verdict.causes) for each in results) <= 1
    assert sum(each.gain.change != "unclear" for each in results) <= 2


@pytest.mark.parametrize("samples", [1, 4])
def test_honest_gains_with_harmless_drift_are_not_suspect(samples):
    stopped = 0
    for seed in range(8):
        frame = rows(24, 32 // samples, samples, 60, seed)
        frame = plant(frame, "Kindly notice", [(4, 0.1), (20, 0.9)], seed=seed + 100)
        luck = pl.Series(np.random.default_rng(seed + 200).random(len(frame)))
        right = pl.lit(luck) < 0.2 + pl.col("step") / 40
        stopped += bool(scan(frame.with_columns(reward=right * 1.0).drop("label")).verdict.causes)
    assert stopped <= 1
