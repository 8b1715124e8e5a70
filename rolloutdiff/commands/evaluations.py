"""The evaluations that were logged beside a training run, for the audit of its prompts."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import polars as pl

from rolloutdiff import readers
from rolloutdiff.config import ReadOptions
from rolloutdiff.errors import DumpError, UsageError
from rolloutdiff.readers.paths import split_name
from rolloutdiff.schema import DumpInfo

#: A run is evaluated on the same prompts again and again, so only the latest files are read.
LATEST_PARTS = 16


def find_evaluations(dump: str | None, reading: ReadOptions, info: DumpInfo) -> readers.Plan | None:
    """Those that reading the dump left out, else those of a folder such as `validation` beside a
    folder such as `rollouts`."""
    if dump is None or reading.split not in (None, "train") or not info.has_steps:
        return None
    reading = ReadOptions(reading.format, reading.map)
    with suppress(DumpError, UsageError, OSError):
        if any("--split eval" in note for note in info.notes):
            return readers.discover(dump, replace(reading, split="eval"))
        if folder := evaluation_folder(dump):
            plan = readers.discover(folder, reading)
            return replace(plan, parts=[replace(p, split="eval") for p in plan.parts])
    return None


def evaluation_folder(dump: str) -> str | None:
    from rolloutdiff.readers.metrics.locating import INNER_FOLDER

    folder = Path(dump).absolute()
    beside = sorted(folder.parent.glob("*/")) if INNER_FOLDER.fullmatch(folder.name) else []
    return next((str(own) for own in beside if split_name(own.name.split("_")[0]) == "eval"), None)


def read_prompts(plan: readers.Plan | None) -> list[str]:
    if plan is None:
        return []
    prompts: set[str] = set()
    for part in plan.parts[-LATEST_PARTS:]:
        for batch in readers.read(plan.spec, part):
            prompts.update(batch.rows.filter(pl.col("split") == "eval")["prompt"].drop_nulls())
    return sorted(prompts)
