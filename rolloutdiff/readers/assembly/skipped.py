"""True line numbers, and an account of what could not be read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from rolloutdiff.errors import DumpError
from rolloutdiff.readers.formats import FORMATS
from rolloutdiff.readers.mapping import column_names
from rolloutdiff.readers.plan import END_OF_PART, PART_ROWS, Log, Plan
from rolloutdiff.readers.survey import first_records
from rolloutdiff.readers.wording import some
from rolloutdiff.schema import Skip
from rolloutdiff.words import count

#: How the notes of `summary` begin.
SKIPPED = "Skipped"


def number_rows(
    table: pl.DataFrame, skips: Sequence[Skip], plan: Plan
) -> tuple[pl.DataFrame, list[Skip]]:
    """The rows and the real skips, both in reading order and numbered from their file's start."""
    order = {name: n for n, name in enumerate(dict.fromkeys(part.name for part in plan.parts))}
    ends = sorted((s.file, s.row or 0) for s in skips if s.reason == END_OF_PART)
    shifts: dict[tuple[str, int], int] = {}
    lines: Counter[str] = Counter()
    for file, last_row in ends:
        index, length = divmod(last_row, PART_ROWS)
        lines[file] += length
        shifts[file, index + 1] = lines[file]
    if shifts:
        rows = [(file, index, shift) for (file, index), shift in shifts.items()]
        known = pl.DataFrame(rows, ["source_file", "part", "shift"], orient="row")
        places = table.select("source_file", part=pl.col("source_row") // PART_ROWS)
        shift = places.join(known, ["source_file", "part"], "left", maintain_order="left")["shift"]
        table = table.with_columns(pl.col("source_row") % PART_ROWS + shift.fill_null(0))
    position = pl.col("source_file").replace_strict(order, default=len(order))
    lost = [
        replace(s, row=s.row and s.row % PART_ROWS + shifts.get((s.file, s.row // PART_ROWS), 0))
        for s in skips
        if s.count
    ]
    lost.sort(key=lambda skip: (order.get(skip.file, 0), skip.row or 0))
    return table.sort(position, "source_row", maintain_order=True), lost


def remarks(skips: Sequence[Skip]) -> list[str]:
    rows: Counter[str] = Counter()
    for skip in skips:
        if not skip.count and skip.reason != END_OF_PART:
            rows[skip.reason] += skip.row or 0
    return [text.replace("{rows}", count(rows[text], "row")) for text in sorted(rows)]


def summary(lost: Sequence[Skip]) -> list[str]:
    rows = [skip for skip in lost if skip.row is not None]
    files = [skip for skip in lost if skip.row is None]
    notes = []
    if rows:
        notes.append(f"{SKIPPED} {count(sum(s.count for s in rows), 'row')}: {_examples(rows)}.")
    if files:
        notes.append(
            f"{SKIPPED} all or the rest of {count(len(files), 'file')}: {_examples(files)}."
        )
    return notes


def _examples(skips: Sequence[Skip]) -> str:
    shown = [
        f"{skip.file}{'' if skip.row is None else f' line {skip.row % PART_ROWS}'} ({skip.reason})"
        for skip in skips[:3]
    ]
    return "; ".join(shown) + ("; and others" if len(skips) > 3 else "")


def nothing_usable(skips: Sequence[Skip], plan: Plan) -> DumpError:
    lost = [skip for skip in skips if skip.count]
    cause = _examples(lost) if lost else " ".join(remarks(skips)).rstrip(".") or "it has no rows"
    message = f"No rollout could be read from this {plan.spec.format} dump: {cause}."
    log = Log("")
    kind = FORMATS[plan.spec.format]
    records = (
        first_records(kind.rollouts(plan.parts[0], plan.spec.columns, log), log)
        if plan.parts
        else []
    )
    if not records:
        return DumpError(f"{message} Check that the trainer has finished writing a step.")
    return DumpError(
        f"{message} The columns are: {some(column_names(records), 40)}. "
        "Name the right one with --map completion=COLUMN, or check --format."
    )
