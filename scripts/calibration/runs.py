"""Simulated runs, ready to scan."""

from __future__ import annotations

import itertools
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from rolloutdiff import features, readers, store
from rolloutdiff.config import Execution, ReadOptions, ScreenSettings
from rolloutdiff.schema import META_PREFIX, TEXT_MEASURES
from rolloutdiff.simulate import Simulation, load_pool, simulate, verl_rows, write_verl
from rolloutdiff.store.run import FeatureIndex, Run

_TEXT = ["prompt", "completion", "pieces"]
#: A process forgets its texts beyond this many, which take about half a gigabyte.
_MAX_TEXTS = 400_000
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
    table = table.sort("step", "group_id", "rollout_id")
    texts = rows.select(_TEXT)[table["row"]]
    matrix, measures = _FEATURES.of(texts)
    table = table.drop("row", "source_file", "source_row")
    table = table.with_columns(measures, side=pl.lit(0, pl.Int64))
    return Run(
        table,
        _index(matrix, table["group_id"].rle_id().to_numpy()),
        [info],
        texts=lambda chosen: texts[np.asarray(chosen, np.int64)],
        prompts=lambda chosen: texts["prompt"].gather(np.asarray(chosen, np.int64)).to_list(),
    )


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


class _FeatureCache:
    """The features of every distinct text that this process has met."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self.ids: defaultdict[str, int] = defaultdict(itertools.count().__next__)
        self.names = pl.Series(dtype=pl.String)
        self.known: dict[int, tuple[np.ndarray, tuple]] = {}

    def of(self, texts: pl.DataFrame) -> tuple[sparse.csr_array, pl.DataFrame]:
        """Ones of shape (rollouts, feature ids), and the rollouts' measures."""
        if len(self.known) > _MAX_TEXTS:
            self.forget()
        keys = texts.select("prompt", "completion").hash_rows().to_list()
        new = {key: row for row, key in enumerate(keys) if key not in self.known}
        if new:
            self._add(list(new), features.featurize(texts[list(new.values())]))
        ids, measures = zip(*map(self.known.__getitem__, keys), strict=True)
        indptr = np.cumsum([0, *map(len, ids)], dtype=np.int32)
        matrix = sparse.csr_array(
            (np.ones(indptr[-1], bool), np.concatenate(ids), indptr), (len(keys), len(self.ids))
        )
        return matrix, pl.DataFrame(measures, schema=self.measure_types, orient="row")

    def _add(self, keys: list[int], found: features.Featurized) -> None:
        ids = np.array([self.ids[name] for name in found.index["feature"].to_list()], np.int32)
        self.names.extend(found.index["feature"].filter(ids >= len(self.names)))
        carriers = found.index["rows"]
        indptr = np.r_[0, carriers.list.len().cum_sum()]
        by_text = sparse.csc_array(
            (np.ones(indptr[-1], bool), carriers.explode().to_numpy(), indptr),
            (len(keys), len(ids)),
        ).tocsr()
        each = np.split(ids[by_text.indices], by_text.indptr[1:-1])
        measures = found.measures.select(list(TEXT_MEASURES))
        self.measure_types = measures.schema
        self.known.update(zip(keys, zip(each, measures.rows(), strict=True), strict=True))


_FEATURES = _FeatureCache()


def _index(matrix: sparse.csr_array, group: np.ndarray) -> FeatureIndex:
    rollouts = len(group)
    members = sparse.csr_array((np.ones(rollouts, bool), (group, np.arange(rollouts))))
    groups = np.bincount((members @ matrix).indices, minlength=matrix.shape[1])
    name, count = pl.col("name"), pl.col("groups")
    kept = (
        pl.DataFrame({"name": _FEATURES.names, "groups": groups})
        .with_row_index("id")
        .filter(
            count > 0, (count >= ScreenSettings().min_groups) | name.str.starts_with("category:")
        )
        .sort(name)
    )
    carriers = matrix.tocsc()[:, kept["id"].to_numpy()]
    return FeatureIndex(
        kept["name"].to_list(),
        carriers.indptr.astype(np.int64),
        carriers.indices.astype(np.int32),
        rollouts,
    )
