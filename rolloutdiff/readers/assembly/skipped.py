"""True line numbers, and an account of what could not be read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from rolloutdiff.errors import DumpError
from rolloutdiff.readers.fields import SILENT
from rolloutdiff.readers.formats import FORMATS
from rolloutdiff.readers.formats.base import Format
from rolloutdiff.readers.leaves import column_names
from rolloutdiff.readers.plan import AT_ROW, END_OF_PART, PART_ROWS, Log, Plan
from rolloutdiff.readers.survey import first_records
from rolloutdiff.readers.wording import some
from rolloutdiff.schema import SKIPPED, Skip
from rolloutdiff.words import count


def number_rows(
    table: pl.DataFrame, skips: Sequence[Skip], plan: Plan
) -> tuple[pl.DataFrame, list[Skip]]:
    """The rows and the real skips, both in reading order and numbered from their file's start."""
    order = {name: n for n, name in enumerate(dict.fromkeys(part.name for part in plan.parts))}
    shifts = _shifts(skips)
    if shifts:
        rows = [(file, index, shift) for (file, index), shift in shifts.items()]
        known = pl.DataFrame(rows, ["source_file", "part", "shift"], orient="row")
        places = table.select("source_file", part=pl.col("source_row") // PART_ROWS)
        shift = places.join(known, ["source_file", "part"], "left", maintain_order="left")["shift"]
        table = table.with_columns(pl.col("source_row") % PART_ROWS + shift.fill_null(0))
    position = pl.col("source_file").replace_strict(order, default=len(order))
    lost = [replace(s, row=s.row and _line(s.file, s.row, shifts)) for s in skips if s.count]
    lost.sort(key=lambda skip: (order.get(skip.file, 0), skip.row or 0))
    rows_in_order = table.select(
        pl.arg_sort_by(position, "source_row", maintain_order=True)
    ).to_series()
    return table if rows_in_order.is_sorted() else table[rows_in_order], lost


def _shifts(skips: Sequence[Skip]) -> dict[tuple[str, int], int]:
    """(file, part) -> the lines of the file that come before that part."""
    shifts = {}
    lines: Counter[str] = Counter()
    for file, last_row in sorted((s.file, s.row or 0) for s in skips if s.reason == END_OF_PART):
        index, length = divmod(last_row, PART_ROWS)
        lines[file] += length
        shifts[file, index + 1] = lines[file]
    return shifts


def _line(file: str, row: int, shifts: dict[tuple[str, int], int]) -> int:
    return row % PART_ROWS + shifts.get((file, row // PART_ROWS), 0)


def remarks(skips: Sequence[Skip]) -> list[str]:
    rows: Counter[str] = Counter()
    places: dict[str, str] = {}
    shifts = _shifts(skips)
    for skip in skips:
        if not skip.count and skip.reason != END_OF_PART:
            text, _, row = skip.reason.partition(AT_ROW)
            rows[text] += skip.row or 0
            places.setdefault(text, f"{skip.file} line {_line(skip.file, int(row or 0), shifts)}")
    return [
        text.replace("{rows}", count(rows[text], "row")).replace("{line}", places[text])
        for text in sorted(rows)
    ]


def unread_share(table: pl.DataFrame, lost: Sequence[Skip]) -> float:
    """About what share of the dump's rollouts could not be read. `table` has all the others.

    A lost line or file is taken to hold as many as the average one, and the lost rest of a file
    half as many.
    """
    if not lost:
        return 0.0
    files = set(table["source_file"].unique())
    a_line = table.height / table.n_unique(["source_file", "source_row"])
    a_file = table.height / len(files)
    unread = sum(
        skip.count * a_line if skip.row is not None else a_file / (1 + (skip.file in files))
        for skip in lost
    )
    return round(unread / (unread + table.height), 4)


def require_policy_text(table: pl.DataFrame, kind: Format) -> pl.DataFrame:
    """Raises if no row has policy text, since a scan would then wrongly find no change."""
    if SILENT in table and table[SILENT].count() == table.height:
        raise DumpError(
            f"The rows of this {kind.name} dump hold no text by the policy, so there is no "
            f"behaviour to find. {kind.without_text}"
        )
    return table.drop(SILENT, strict=False)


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
