"""The rollouts of one step, one group or one prompt, in the order in which they are best read."""

from __future__ import annotations

from typing import Literal

import polars as pl

from rolloutdiff.errors import UsageError

Scope = Literal["step", "group", "prompt"]
#: The relative error of a reward that was logged in single precision.
ROUNDING = 1e-6


def best_first(rollouts: pl.DataFrame) -> pl.DataFrame:
    return rollouts.sort("reward", descending=True, nulls_last=True, maintain_order=True)


def rollouts_of(table: pl.DataFrame, scope: Scope, name: str) -> pl.DataFrame:
    """Rows of a store's table. A group or a prompt may be named by the start of its hash."""
    if scope == "step":
        return _of_step(table, name)
    column = pl.col(f"{scope}_id")
    found = table.filter(column == name)
    if found.is_empty() and name.startswith(("g_", "p_")):
        found = table.filter(column.str.starts_with(name))
    known = found[f"{scope}_id"].unique(maintain_order=True)
    if len(known) > 1:
        raise UsageError(
            f"{len(known):,} {scope}s have an id that starts with {name!r}, such as "
            f"{' and '.join(known.head(2))}. Give more of it."
        )
    if found.is_empty():
        some = table[f"{scope}_id"].head(2000).unique(maintain_order=True).head(3).to_list()
        raise UsageError(f"No {scope} has the id {name!r}. Ids look like {' or '.join(some)}.")
    return found


def _of_step(table: pl.DataFrame, name: str) -> pl.DataFrame:
    steps = table["step"]
    found = table.filter(pl.col("step").cast(pl.String) == name.strip())
    if found.is_empty():
        raise UsageError(
            f"No rollout is at step {name!r}. The steps run from {steps[0]} to {steps[-1]}."
        )
    return found


def typical_of_groups(rollouts: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """For each group: its rollout of median reward; and its `rollouts`, `mean`, `low`, `high`."""
    reward = pl.col("reward")
    ranked = best_first(rollouts).sort("step", "group_id", maintain_order=True)
    is_median = (pl.int_range(pl.len()) == (pl.len() - 1) // 2).over("group_id")
    figures = ranked.group_by("group_id", maintain_order=True).agg(
        rollouts=pl.len(), mean=reward.mean(), low=reward.min(), high=reward.max()
    )
    return ranked.filter(is_median), figures
