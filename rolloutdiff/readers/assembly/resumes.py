"""Steps that a resumed run sampled afresh and appended to the same file."""

from __future__ import annotations

import polars as pl

from rolloutdiff.readers.assembly.ids import EMPTY_DIGEST
from rolloutdiff.readers.wording import step_list
from rolloutdiff.schema import META_PREFIX
from rolloutdiff.words import count

_ROW = "resume_row"
_NOTES = 2
#: Other batches needed to know how large a batch usually is.
_USUAL_BATCHES = 3


def drop_superseded(table: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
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
