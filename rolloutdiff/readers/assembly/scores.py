"""Scores that are not what they seem: NaN, `1,200`, and summaries of a whole batch."""

from __future__ import annotations

import polars as pl

from rolloutdiff.readers.fields import INHERITED, NOT_FINITE_PREFIX, SEPARATOR_PREFIX
from rolloutdiff.readers.plan import Spec
from rolloutdiff.readers.wording import some
from rolloutdiff.schema import COMPONENT_PREFIX, META_PREFIX, NotFinite

#: In smaller batches, every rollout may get one score by chance.
_MIN_BATCH = 8
#: Beside a number as large as this, a comma before three digits separates thousands.
_LARGE = 100
_SHARED_REWARD = META_PREFIX + "batch_reward"


def settle_separators(table: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """`1,200` was read as 1.2. The other values of its column may show that it is 1200."""
    marks = [name for name in table.columns if name.startswith(SEPARATOR_PREFIX)]
    for mark in marks:
        values, seen = table[mark.removeprefix(SEPARATOR_PREFIX)], set(table[mark].unique())
        if "unclear" not in seen or "comma" in seen:
            continue
        unclear = table[mark].eq_missing("unclear")
        thousands = "point" in seen or (values.filter(~unclear).abs() >= _LARGE).any()
        if thousands:
            table = table.with_columns((values * 1000).round().zip_with(unclear, values))
        example = values.filter(unclear)[0]
        notes.append(
            f"The {values.name} {f'{example:.3f}'.replace('.', ',')} is ambiguous, and was read as "
            f"{example * 1000 if thousands else example:g}. If that is wrong, save the numbers "
            "with a decimal point and no separator of thousands."
        )
    return table.drop(marks)


def count_not_finite(table: pl.DataFrame) -> tuple[pl.DataFrame, list[NotFinite]]:
    """The table without the reader's marks, and their counts under the columns' final names."""
    marks = [name for name in table.columns if name.startswith(NOT_FINITE_PREFIX)]
    found = []
    for mark in marks:
        read_as = mark.removeprefix(NOT_FINITE_PREFIX)
        own = read_as.removeprefix(META_PREFIX)
        column = next((n for n in (read_as, COMPONENT_PREFIX + own, own) if n in table), None)
        if column and table.schema[column].is_numeric():
            marked = pl.DataFrame({"step": table["step"], "marked": table[mark]})
            steps = marked.group_by("step").agg(pl.sum("marked"), pl.len())
            found += [NotFinite(column, *counts) for counts in steps.rows() if counts[1]]
    return table.drop(marks), sorted(found, key=lambda each: (each.column, each.step))


def find_summaries(
    table: pl.DataFrame, spec: Spec, notes: list[str]
) -> tuple[pl.DataFrame, list[str]]:
    """The columns that describe a file or a step, such as its mean reward.

    If a home-made log's reward is one of them, it becomes a plain column.
    """
    inherited = _inherited_keys(table)
    table = table.drop(INHERITED, strict=False)
    batches = table.select(pl.struct("source_file", "step").rank("dense")).to_series()
    summaries = []
    if spec.format == "generic" and "reward" not in spec.mapped and table["reward"].count():
        column = spec.columns["reward"][0]
        if _lies_under(column, inherited) or _is_batch_mean(table["reward"], batches):
            notes.append(
                f"{column!r} is one value for many rollouts, so it is not taken for their reward. "
                f"--map reward={column} takes it."
            )
            table = table.rename({"reward": _SHARED_REWARD})
            table = table.with_columns(reward=pl.lit(None, pl.Float64))
            summaries.append(_SHARED_REWARD)
    others = [
        series.name
        for series in table
        if series.name.startswith(META_PREFIX) and series.dtype.is_numeric()
        if series.name not in summaries
        if _is_batch_mean(series, batches)
        or (
            _lies_under(series.name.removeprefix(META_PREFIX), inherited)
            and _is_constant_within(series, batches)
        )
    ]
    if others:
        listed = some((name.removeprefix(META_PREFIX) for name in others), 3)
        notes.append(f"The same for a whole file or step, so no rollout's own score: {listed}.")
    return table, summaries + others


def _inherited_keys(table: pl.DataFrame) -> set[str]:
    """The keys that lay beside a list of samples, in every record that had such a list."""
    if INHERITED not in table or table[INHERITED].null_count() > table.height / 2:
        return set()
    return set.intersection(
        *(set(keys.split("\t")) for keys in table[INHERITED].drop_nulls().unique())
    )


def _lies_under(column: str, keys: set[str]) -> bool:
    return column in keys or column.partition(".")[0] in keys


def _is_constant_within(values: pl.Series, batches: pl.Series) -> bool:
    rows = pl.DataFrame({"value": values, "batch": batches}).drop_nulls()
    return rows.select((pl.col("value") == pl.first("value").over("batch")).all()).item() is True


def _is_batch_mean(values: pl.Series, batches: pl.Series) -> bool:
    """Fractions that differ between large batches and never within one."""
    count = batches.n_unique()
    return (
        values.dtype.is_float()
        and values.count() >= _MIN_BATCH * count
        and 2 < values.drop_nulls().n_unique() <= count
        and (values % 1 != 0).any()
        and _is_constant_within(values, batches)
    )
