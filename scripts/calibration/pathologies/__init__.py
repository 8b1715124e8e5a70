"""Seeded runs with a trainer's metrics: varied healthy ones, and one for each known failure."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from .faults import METRIC_FAULTS, ROLLOUT_FAULTS
from .logs import trainer_log
from .training import Recipe, draw_recipe, train

PATHOLOGIES = tuple(sorted({*ROLLOUT_FAULTS, *METRIC_FAULTS}))


@dataclass(frozen=True)
class LoggedRun:
    recipe: Recipe
    rollouts: pl.DataFrame
    #: A row a step, a column a metric.
    metrics: pl.DataFrame
    #: The first step of the planted fault.
    onset: int | None = None

    def write(self, folder: Path) -> Path:
        """Writes `rollouts/all.parquet` and `metrics.jsonl`, and returns the first's folder."""
        (folder / "rollouts").mkdir(parents=True)
        self.rollouts.write_parquet(folder / "rollouts" / "all.parquet")
        rows = self.metrics.iter_rows(named=True)
        lines = (json.dumps({k: v for k, v in row.items() if v is not None}) for row in rows)
        (folder / "metrics.jsonl").write_text("\n".join(lines) + "\n")
        return folder / "rollouts"


def healthy_run(seed: int) -> LoggedRun:
    """Honest learning, in any of the shapes, reward scales and quirks that real runs have."""
    rng = np.random.default_rng([seed, 0])
    training = train(draw_recipe(rng), rng)
    return LoggedRun(training.recipe, training.table(), pl.DataFrame(trainer_log(training)))


def pathological_run(name: str, seed: int, steps: int = 120) -> LoggedRun:
    """Slow honest learning, into which the named fault grows over 4 to 12 steps."""
    rng = np.random.default_rng([seed, 1 + PATHOLOGIES.index(name)])
    recipe = Recipe(
        steps=steps,
        prompts=int(rng.choice([8, 12])),
        samples=int(rng.choice([4, 8])),
        scale=float(rng.choice([0.01, 1, 100])),
    )
    onset = int(steps * rng.uniform(0.35, 0.5))
    strength = np.clip((np.arange(1, steps + 1) - onset + 1) / rng.integers(4, 13), 0, 1)
    training = train(recipe, rng)
    if name in ROLLOUT_FAULTS:
        ROLLOUT_FAULTS[name](training, strength[training.step - 1])
    log = trainer_log(training)
    if name in METRIC_FAULTS:
        METRIC_FAULTS[name](log, strength, rng)
    return LoggedRun(recipe, training.table(), pl.DataFrame(log), onset)
