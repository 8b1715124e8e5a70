"""Batches that were logged more than once."""

from __future__ import annotations

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rolloutdiff.readers.assembly.ids import mix
from rolloutdiff.readers.assembly.resumes import drop_superseded
from rolloutdiff.readers.batches import batch_slices, number_batches
from rolloutdiff.readers.formats.base import Format
from rolloutdiff.readers.wording import step_list
from rolloutdiff.words import count

#: Fewer rows than this are too few to be told from chance, or from steps that are interleaved.
_SMALLEST_BATCH = 4


def drop_repeats(table: pl.DataFrame, kind: Format, notes: list[str]) -> pl.DataFrame:
    """Keep the first of equal batches, and number the batches in `batch`.

    Equal rows alone prove nothing, since a collapsed or greedy policy repeats itself: see
    `_Sightings` for what does.
    """
    table = number_batches(table, by_line=kind.logs_latest_batch)
    if not kind.logs_latest_batch and table.height < _SMALLEST_BATCH * table["batch"].n_unique():
        return table
    steps, prompts = table["step"].to_numpy(), table["prompt_digest"].to_numpy()
    contents = mix(table["prompt_digest"], table["completion_digest"])
    keep = np.zeros(table.height, bool)
    sightings = _Sightings(kind.logs_latest_batch)
    for batch in sorted(batch_slices(table), key=lambda rows: steps[rows.start]):
        rows = _first_half_if_doubled(batch, prompts, contents)
        keep[rows] = not sightings.is_repeat(int(steps[rows.start]), prompts[rows], contents[rows])
    if not keep.all():
        notes.append(
            f"Left out {count(int((~keep).sum()), 'row')} at {step_list(np.unique(steps[~keep]))}: "
            "they repeat a batch that was already logged."
        )
        table = table.filter(keep)
    return drop_superseded(table, notes)


class _Sightings:
    """The batches so far, which must come in order of step.

    In any format, a batch with differing siblings that returns at the same step is a repeat. If
    the trainer logs its latest batch (`reused`), so is one that returns at a later step, and any
    tail of a batch that returns at the same step.
    """

    def __init__(self, reused: bool) -> None:
        self._reused = reused
        self._step: int | None = None
        self._at_step: set[bytes] = set()
        self._ever: set[bytes] = set()
        self._prompt_lists: list[bytes] = []

    def is_repeat(
        self, step: int, prompts: NDArray[np.uint64], contents: NDArray[np.uint64]
    ) -> bool:
        if step != self._step:
            self._step, self._at_step = step, set()
        rows = contents.tobytes()
        if not self._reused:
            large = len(contents) >= _SMALLEST_BATCH
            repeat = large and rows in self._at_step and _is_sampled(prompts, contents)
        elif len(contents) > 1 and any(earlier.endswith(rows) for earlier in self._at_step):
            repeat = True
        else:
            # Where each batch has new prompts, even uniform samples cannot return at once.
            rotating = len(set(self._prompt_lists[-2:])) == 2
            at_once = rotating and prompts.tobytes() == self._prompt_lists[-1]
            repeat = rows in self._ever and (at_once or _is_sampled(prompts, contents))
        self._at_step.add(rows)
        if self._reused and not repeat:
            self._ever.add(rows)
            self._prompt_lists.append(prompts.tobytes())
        return repeat


def _first_half_if_doubled(
    batch: slice, prompts: NDArray[np.uint64], contents: NDArray[np.uint64]
) -> slice:
    """A batch of several prompts that was appended twice running."""
    half = slice(batch.start, (batch.start + batch.stop) // 2)
    doubled = np.array_equal(contents[half], contents[half.stop : batch.stop])
    if doubled and len(np.unique(prompts[half])) > 1 and _is_sampled(prompts[half], contents[half]):
        return half
    return batch


def _is_sampled(prompts: NDArray[np.uint64], contents: NDArray[np.uint64]) -> bool:
    """Whether some prompt has completions that differ."""
    return len(np.unique(prompts)) < len(np.unique(contents))
