"""Work on every feature of a run. Workers do it if the index is in files, a part each."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Generic, NoReturn, TypeVar

import numpy as np
import polars as pl

from rolloutdiff.analysis.core.context import Context
from rolloutdiff.stats.groups import Groups
from rolloutdiff.store.engines import start_executor
from rolloutdiff.store.feature_index import divide_sizes
from rolloutdiff.store.run import Run
from rolloutdiff.store.stored_rows import StoredRows

Result = TypeVar("Result")
#: A part has about this many (rollout, feature) pairs, or this many for each rollout if that is
#: more. Each task is sent a few numbers for every rollout, and must be worth that.
PART_PAIRS, PAIRS_A_ROLLOUT = 32_000_000, 8


def in_parts(
    context: Context, work: Callable[[Context, int], Result], needs: Sequence[str] = ()
) -> list[Result]:
    """Call `work` on parts of the index, with the position of each part's first feature.

    `work` must be fit to pickle. Its context has the part as its index, the groups, the
    settings and the cached properties that it `needs`, and no table or text. The parts do not
    depend on the workers, and the results are in order.
    """
    index, groups = context.run.index, context.groups
    if not isinstance(index.rows, StoredRows) or not index.names:
        return [work(context, 0)]
    bare = Groups(groups.of_rollout, groups.step, groups.prompt)
    bounds = divide_sizes(np.diff(index.indptr), max(PART_PAIRS, PAIRS_A_ROLLOUT * index.rollouts))
    tasks = []
    for first, last in pairwise(bounds.tolist()):
        run = Run(pl.DataFrame(), index.between(first, last), [], _no_text, _no_text)
        part = Context(run, context.config, context.judging, bare, context.periods)
        vars(part).update({name: getattr(context, name) for name in needs})
        tasks.append(_Task(work, part, first))
    with start_executor(index.rows.scratch.execution) as executor:
        done = dict(executor.map(_run, tasks, len(index.rows)))
    return [done[task.first] for task in tasks]


@dataclass(frozen=True)
class _Task(Generic[Result]):
    work: Callable[[Context, int], Result]
    context: Context
    first: int

    def __str__(self) -> str:
        return f"the features from {self.context.run.index.names[0]!r}"


def _run(task: _Task[Result]) -> tuple[int, Result]:
    return task.first, task.work(task.context, task.first)


def _no_text(_: object) -> NoReturn:
    raise AssertionError("a part of the index has no text")
