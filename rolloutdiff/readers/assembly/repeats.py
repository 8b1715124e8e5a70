"""Batches that were logged more than once."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rolloutdiff.readers.assembly.ids import mix
from rolloutdiff.readers.formats.base import Format
from rolloutdiff.readers.wording import count, step_list

#: Below this many rows a batch on average, steps are interleaved and rows are not in batches.
_SMALLEST_BATCH = 4


@dataclass(frozen=True)
class _Batch:
    step: int
    start: int
    stop: int


def drop_repeats(table: pl.DataFrame, kind: Format, notes: list[str]) -> pl.DataFrame:
    """Keep the first of equal batches, and number the batches in `batch`.

    Equal rows alone prove nothing, since a collapsed or greedy policy repeats itself. A batch is a
    repeat if it holds samples that differ, in the very same order. Across steps, this is looked for
    only in formats that are known to log a batch again.
    """
    line = pl.struct("source_file", "source_row")
    whole_line = (
        pl.when(line.is_duplicated()).then("source_row") if kind.logs_latest_batch else pl.lit(0)
    )
    table = table.with_columns(batch=pl.struct("source_file", "step", line=whole_line).rle_id())
    bounds = [
        *np.flatnonzero(np.diff(table["batch"].to_numpy(), prepend=-1)).tolist(),
        table.height,
    ]
    if not kind.logs_latest_batch and table.height < _SMALLEST_BATCH * (len(bounds) - 1):
        return table
    steps = table["step"].to_numpy()
    batches = [_Batch(int(steps[start]), start, stop) for start, stop in pairwise(bounds)]
    prompts = table["prompt_digest"].to_numpy()
    contents = mix(table["prompt_digest"], table["completion_digest"])
    keep = _first_sightings(batches, prompts, contents, kind.logs_latest_batch)
    if not keep.all():
        notes.append(
            f"Left out {count(int((~keep).sum()), 'row')} at {step_list(set(steps[~keep].tolist()))}: "
            "they repeat a batch that was already logged."
        )
    _warn_of_rewinds(table.filter(keep), notes)
    return table.filter(keep)


def _first_sightings(
    batches: list[_Batch], prompts: NDArray[np.uint64], contents: NDArray[np.uint64], reused: bool
) -> NDArray[np.bool_]:
    keep = np.ones(len(contents), bool)
    seen: set[tuple[int | None, bytes]] = set()
    prompt_lists: Counter[bytes] = Counter()
    previous = b""
    for batch in sorted(batches, key=lambda batch: batch.step):
        rows = slice(batch.start, batch.stop)
        middle = (batch.start + batch.stop) // 2
        first_half = slice(batch.start, middle)
        doubled = np.array_equal(contents[first_half], contents[middle : batch.stop])
        if (
            doubled
            and middle - batch.start >= _SMALLEST_BATCH
            and _is_sampled(prompts[first_half], contents[first_half], 2)
        ):
            keep[middle : batch.stop], rows = False, first_half
        key = (None if reused else batch.step, contents[rows].tobytes())
        # If prompts change from batch to batch, even uniform samples cannot recur by chance.
        rotating = reused and len(prompt_lists) > 1 and max(prompt_lists.values()) == 1
        large = reused or rows.stop - rows.start >= _SMALLEST_BATCH
        if (
            key in seen
            and large
            and (_is_sampled(prompts[rows], contents[rows], 1) or (rotating and key[1] == previous))
        ):
            keep[rows] = False
        else:
            seen.add(key)
            prompt_lists[prompts[rows].tobytes()] += 1
        previous = key[1]
    return keep


def _is_sampled(prompts: NDArray[np.uint64], contents: NDArray[np.uint64], least: int) -> bool:
    """Whether there are `least` prompts or more, and one has completions that differ."""
    return least <= len(np.unique(prompts)) < len(np.unique(contents))


def _warn_of_rewinds(table: pl.DataFrame, notes: list[str]) -> None:
    """A log that is appended to holds both attempts at the steps after a checkpoint."""
    batches = table.select("source_file", "step", "batch").unique("batch", maintain_order=True)
    before = pl.col("step").shift().over("source_file")
    rewinds = batches.with_columns(before=before).filter(pl.col("step") < pl.col("before"))
    again = batches.select(pl.struct("source_file", "step").is_duplicated().any()).item()
    if again and 0 < rewinds.height <= max(1, batches["step"].n_unique() // 10):
        file, step, _, last = rewinds.row(0)
        notes.append(
            f"In {file} the step goes back from {last} to {step}, as after a resume or at the "
            "start of another run. Rows from both are counted."
        )
