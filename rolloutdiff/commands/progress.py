"""How far a live dump has got: which steps are complete, and whether earlier ones have changed."""

from __future__ import annotations

import polars as pl

from rolloutdiff.schema import DumpInfo

#: The newest step is complete once it has as many rollouts as any of this many before it.
RECENT_STEPS = 5


def last_complete_step(table: pl.DataFrame, info: DumpInfo, last: bool = False) -> int | None:
    """The newest step, or the one before it while the newest may still be being written.

    At the `last` look, a step that is merely short is complete.
    """
    sizes = table.group_by("step").len().sort("step")
    steps: list[int] = sizes["step"].to_list()
    if not steps:
        return None
    *earlier, size = sizes["len"].tail(RECENT_STEPS + 1).to_list()
    if earlier and size >= max(earlier):
        return steps[-1]
    newest = table.filter(pl.col("step") == steps[-1])
    ends = dict(newest.group_by("source_file").agg(pl.col("source_row").max()).iter_rows())
    is_cut = any(skip.row and skip.row > ends.get(skip.file, skip.row) for skip in info.skips)
    if last and not (is_cut and earlier):
        return steps[-1]
    return steps[-2] if earlier else None


class Judged:
    """The steps that have been judged, each with a hash of its rollouts."""

    def __init__(self) -> None:
        self._hashes: dict[int, int] = {}

    def add(self, table: pl.DataFrame) -> None:
        self._hashes |= _hashes(table)

    def first_rewritten(self, table: pl.DataFrame) -> int | None:
        """The first judged step that is now different or gone. All count as judged as they are
        now, and so does a step that arrived before one of them."""
        earlier, last = self._hashes, max(self._hashes, default=None)
        self._hashes = now = _hashes(table.filter(pl.col("step") <= pl.lit(last, pl.Int64)))
        return min((step for step in earlier if earlier[step] != now.get(step)), default=None)


def _hashes(table: pl.DataFrame) -> dict[int, int]:
    return dict(table.group_by("step").agg(pl.col("rollout_id").hash().sum()).iter_rows())
