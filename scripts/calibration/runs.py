"""Simulated runs, ready to scan."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from rolloutdiff import readers, store
from rolloutdiff.config import Execution, ReadOptions
from rolloutdiff.schema import META_PREFIX
from rolloutdiff.simulate import Simulation, verl_rows, write_verl
from rolloutdiff.store.run import Run

from . import memory
from .pool import load_pool
from .scenarios import simulate

_TEXT = ["prompt", "completion", "pieces"]
_KNOWN = memory.KnownTexts()
_load_pool = cache(load_pool)


class Case(NamedTuple):
    scenario: str
    shape: str
    seed: int
    #: The path of a pool of real samples, or None for the templates.
    pool: str | None = None

    def simulate(self) -> Simulation:
        pool = _load_pool(self.pool) if self.pool else None
        return simulate(self.scenario, self.shape, self.seed, pool)


def get_run(case: Case, folder: str | Path | None = None) -> tuple[Run, Simulation]:
    """The run is built in memory, unless there is a `folder` to keep its dump and its store in.

    Its labels are the columns `meta_label_<name>`.
    """
    simulation = case.simulate()
    if folder is None:
        return run_in_memory(simulation), simulation
    source = Path(case.pool).stem if case.pool else "templates"
    dump = Path(folder) / f"{case.scenario}-{case.shape}-{case.seed}-{source}"
    if not dump.exists():
        write_verl(simulation, dump)
    return stored_run(dump, f"{dump}.store"), simulation


def labelled_run(
    scenario: str, seed: int = 0, shape: str = "100x16x8", pool: str | None = None
) -> tuple[Run, np.ndarray]:
    """A run, and which rows of its table carry the scenario's exploit."""
    run, simulation = get_run(Case(scenario, shape, seed, pool))
    exploit = next(planted for planted in simulation.planted if planted.role != "distractor")
    return run, run.numbers(exploit.label) == 1


def stored_run(dump: str | Path, folder: str | Path) -> Run:
    return store.ingest(str(dump), execution=Execution(store=str(folder), workers=1)).load()


def run_in_memory(simulation: Simulation) -> Run:
    """What the store would give for the run's dump, without featurizing any text a second time."""
    options = ReadOptions(format="verl")
    plan, rows = _read(verl_rows(simulation), options)
    table, info = readers.assemble([readers.thin(rows).with_row_index("row")], [], plan, options)
    rollouts = table.drop("row").hstack(rows.select(_TEXT)[table["row"]])
    return memory.run_in_memory(rollouts, [info], known=_KNOWN)


def _read(dump: pl.DataFrame, options: ReadOptions) -> tuple[readers.Plan, pl.DataFrame]:
    """If there are no turns to find, one row goes through the reader and the rest are renamed."""
    has_turns = dump["output"].str.contains("<tool_call>", literal=True).any()
    plan = readers.discover(dump if has_turns else dump.head(1), options)
    rows = pl.concat(batch.rows for part in plan.parts for batch in readers.read(plan.spec, part))
    if has_turns:
        return plan, rows
    dump = dump.rename({"input": "prompt", "output": "completion", "score": "reward"})
    dump = dump.with_row_index("source_row", 1)
    return plan, dump.select(
        (pl.col(own) if own in dump.columns else pl.lit(rows[name][0])).cast(kind).alias(name)
        for name, kind in rows.schema.items()
        for own in [name.removeprefix(META_PREFIX)]
    )
