"""Batches that were logged more than once, or that a resumed run sampled afresh."""

from __future__ import annotations

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rolloutdiff.readers.assembly.ids import EMPTY_DIGEST, mix
from rolloutdiff.readers.batches import batch_slices, number_batches
from rolloutdiff.readers.formats.base import Format
from rolloutdiff.readers.wording import step_list
from rolloutdiff.schema import META_PREFIX
from rolloutdiff.words import count

#: Fewer rows than this are too few to be told from chance, or from steps that are interleaved.
_SMALLEST_BATCH = 4
_ROW = "resume_row"
_NOTES = 2
#: Other batches needed to know how large a batch usually is.
_USUAL_BATCHES = 3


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
    return _drop_superseded(table, notes)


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


def _drop_superseded(table: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """Keep the last attempt at each step. `table` has its batches numbered in `batch`.

    Environments or runs written one after another also go back in step, and must lose nothing. So
    rows are left out only where the later ones are plainly the same work done again.
    """
    names = [name for name in table.columns if name.startswith(META_PREFIX)]
    rows = table.select("source_file", "step", "batch", "prompt_digest", *names).with_row_index(
        _ROW
    )
    dropped = _doubled_steps(rows)
    doubts: list[str] = []
    for file in _rewinding_files(rows):
        dropped += _before_rewinds(rows.filter(pl.col("source_file") == file), doubts)
    notes += doubts[:_NOTES]
    if not dropped:
        return table
    superseded = rows[_ROW].is_in(pl.concat(dropped)[_ROW].implode())
    steps = table.filter(superseded)["step"]
    notes.append(
        f"Left out {count(len(steps), 'row')} at {step_list(steps.unique().sort())}: the same "
        "prompts were logged there again, as after a resume, and only the last attempt counts."
    )
    return table.filter(~superseded)


def _rewinding_files(rows: pl.DataFrame) -> list[str]:
    """Files whose step goes back to one that they hold, too seldom for interleaved steps."""
    batches = rows.select("source_file", "step", "batch").unique("batch", maintain_order=True)
    step = pl.col("step")
    rewinds = (step < step.shift()).sum()
    few = rewinds.is_between(1, (step.n_unique() // 10).clip(1))
    files = batches.group_by("source_file", maintain_order=True).agg(
        found=few & step.is_duplicated().any()
    )
    return files.filter("found")["source_file"].to_list()


def _before_rewinds(rows: pl.DataFrame, notes: list[str]) -> list[pl.DataFrame]:
    """The rows of one file that later attempts replace."""
    attempt = (pl.col("step").diff() < 0).fill_null(False).cum_sum()
    kept, *attempts = rows.with_columns(attempt=attempt).partition_by("attempt")
    dropped = []
    for later in attempts:
        file, first, reached = later["source_file"][0], later["step"][0], later["step"][-1]
        if _resumes(kept, later):
            replaced = pl.col("step").is_in(later["step"].unique().implode())
            dropped.append(kept.filter(replaced).drop("attempt"))
            kept = kept.filter(~replaced)
            stale = kept.filter(pl.col("step") > reached)["step"].unique().sort()
            if later is attempts[-1] and len(stale):
                notes.append(
                    f"{file} still holds {step_list(stale)} from before a resume; "
                    f"--steps :{reached} leaves that out."
                )
        else:
            notes.append(
                f"In {file} the step goes back from {kept['step'][-1]} to {first}, as after a "
                "resume or at the start of another run. Rows from both are counted."
            )
        kept = pl.concat([kept, later])
    return dropped


def _resumes(earlier: pl.DataFrame, later: pl.DataFrame) -> bool:
    """Whether `later` starts in mid-run, on most of the rows' prompts that the step had before."""
    step = later["step"][0]
    old, new = (rows.filter(pl.col("step") == step)["prompt_digest"] for rows in (earlier, later))
    new = new.filter(new != EMPTY_DIGEST)
    shared = min(old.is_in(new.implode()).sum(), new.is_in(old.implode()).sum())
    in_mid_run = (earlier["step"] < step).any()
    return in_mid_run and 2 * shared > len(old) and not _is_named_apart(earlier, later)


def _doubled_steps(rows: pl.DataFrame) -> list[pl.DataFrame]:
    """First halves of batches that are twice their neighbours' size and go through their prompts
    twice, as when a run is resumed from the step just before its last."""
    size = pl.col("len")
    sizes = rows.group_by("batch", maintain_order=True).agg(pl.first("source_file"), pl.len())
    doubled = sizes.filter(
        (pl.len() > _USUAL_BATCHES).over("source_file"),
        (size == 2 * size.median()).over("source_file"),
        (size == 2 * size.shift()).over("source_file"),
        (size == 2 * size.shift(-1)).over("source_file").fill_null(True),
    )
    dropped = []
    for number in doubled["batch"]:
        batch = rows.filter(pl.col("batch") == number)
        first, second = batch.head(batch.height // 2), batch.tail(batch.height // 2)
        prompts = first["prompt_digest"]
        if prompts.n_unique() > 1 and prompts.equals(second["prompt_digest"]):
            file = rows.filter(pl.col("source_file") == batch["source_file"][0])
            if not _is_named_apart(file.filter(pl.col(_ROW) < second[_ROW][0]), second):
                dropped.append(first)
    return dropped


def _is_named_apart(earlier: pl.DataFrame, later: pl.DataFrame) -> bool:
    """Whether a column, such as a run's name, has one value in each, and not the same one."""
    return any(
        earlier[name].n_unique() == later[name].n_unique() == 1
        and earlier[name][0] != later[name][0]
        for name in earlier.columns
        if name.startswith(META_PREFIX)
    )
