"""A simulated run in the form that verl's classic trainer writes to `rollout_data_dir`."""

from __future__ import annotations

from pathlib import Path

import polars as pl

from rolloutdiff.errors import UsageError
from rolloutdiff.simulate.run import Simulation


def verl_rows(simulation: Simulation) -> pl.DataFrame:
    """Under verl's names, and with a step's rows ordered by length, which scatters its groups."""
    rows = simulation.rollouts.sort(
        "step", pl.col("completion").str.len_bytes(), maintain_order=True
    ).rename({"prompt": "input", "completion": "output", "reward": "score"})
    first = ["input", "output", "score", "step"]
    return rows.select(*first, pl.exclude(first))


def write_verl(simulation: Simulation, folder: str | Path) -> Path:
    """Writes `<step>.jsonl` files into a folder, which must be new or empty."""
    folder = Path(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise UsageError(f"{folder} is not empty. Name a new or empty folder.")
        for (step,), rows in verl_rows(simulation).partition_by("step", as_dict=True).items():
            rows.write_ndjson(folder / f"{step}.jsonl")
    except OSError as error:
        raise UsageError(f"Cannot write to {folder}: {error}. Name another folder.") from error
    return folder
