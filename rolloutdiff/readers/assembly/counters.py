"""Steps that only the values of a home-made log reveal."""

from __future__ import annotations

import polars as pl

from rolloutdiff.readers.assembly.steps import step_spans
from rolloutdiff.readers.lookalikes import (
    FIRST_WORDS,
    ITEM_WORDS,
    PERIOD_WORDS,
    RUN_WORDS,
    looks_like,
    words,
)
from rolloutdiff.schema import META_PREFIX, own_name

#: A number as large as this is a time.
_SMALLEST_TIME = 1e8
#: A counter may go back once, as at a resume, for this many times that it rises.
_RISES_A_FALL = 10
#: With no word for it in its name, a counter needs this many values.
_FEWEST_STEPS = 3
_COARSE = (META_PREFIX + "round", META_PREFIX + "epoch")
_NO_STEP = (ITEM_WORDS | RUN_WORDS | {"row", "line", "rank", "turn", "size"}) - {"id", "idx", "n"}


def find_steps(table: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """With no steps, take a whole number that rises through the rows. If the steps start again in
    each epoch, count them on."""
    labels = [e for e in table if e.dtype == pl.String and _names_a_period(e.name)]
    numbered = table.with_columns(map(_numbers_in, labels))
    trained = numbered.filter(pl.col("split").ne_missing("eval"))
    rows = trained if trained.height else numbered
    counters = [
        name for name in table.columns if name.startswith(META_PREFIX) and _rises(rows, name)
    ]
    named = [name for name in counters if _names_a_period(name)]
    if table["step"].count():
        return _counted_on(table, [n for n in named if table[n].dtype.is_numeric()], notes)
    # Rows in any order may still say their epoch.
    coarse = [n for n in table.columns if n.lower() in _COARSE and _is_whole(rows[n])]
    counters = named or coarse or [name for name in counters if _holds_batches(rows, name)]
    if not counters:
        _tell_of_fractions(table, notes)
        return table
    finest = min(counters, key=lambda name: (-rows[name].n_unique(), rows[name].max()))
    inner = (n for n in table.columns if n != finest and _counts_within(rows, n, finest))
    step = next(inner, finest)
    notes.append(f"The step is {own_name(step)!r}, by its values; --map step=COLUMN takes another.")
    table = table.with_columns(numbered[finest], step=numbered[step].cast(pl.Int64)).drop(step)
    return table if step == finest else _counted_on(table, [finest], notes)


def _counts_within(rows: pl.DataFrame, name: str, outer: str) -> bool:
    """Whether a column counts the batches of each epoch."""
    if not (_names_a_period(name) and _is_whole(rows[name]) and _holds_batches(rows, name)):
        return False
    parts = rows.select(name, outer, "source_file").partition_by(outer)
    return len({part[name].min() for part in parts}) == 1 and _rises(parts[0], name)


def _is_whole(values: pl.Series) -> bool:
    is_filled = values.dtype.is_numeric() and values.count() >= len(values) / 2
    return is_filled and ((values % 1 == 0) & (values < _SMALLEST_TIME)).all()


def _numbers_in(labels: pl.Series) -> pl.Series:
    """`12`, `ckpt-12` or `base`. Any other text, such as that of a row of totals, is null."""
    texts = labels.str.strip_chars().str.replace(f"(?i)^({'|'.join(FIRST_WORDS)})$", "0")
    return texts.str.extract(r"^(?:[A-Za-z][A-Za-z_ -]*)?([0-9]{1,15})$").cast(pl.Int64)


def _names_a_period(column: str) -> bool:
    is_named = not PERIOD_WORDS.isdisjoint(words(column)) or looks_like("step", own_name(column))
    return is_named and column.startswith(META_PREFIX)


def _rises(rows: pl.DataFrame, name: str) -> bool:
    values = rows[name]
    if not _is_whole(values) or not _NO_STEP.isdisjoint(words(name)):
        return False
    moves = values.drop_nulls().diff()
    # Each worker's file starts again.
    starts = rows["source_file"].filter(values.is_not_null()).is_first_distinct()
    falls = moves.filter(~starts) < 0 if _names_a_period(name) else moves < 0
    return (moves > 0).sum() > _RISES_A_FALL * falls.sum()


def _holds_batches(rows: pl.DataFrame, name: str) -> bool:
    """Whether a counter stays for several prompts, as one of rows or of problems does not."""
    steps = rows[name].n_unique()
    return steps >= _FEWEST_STEPS and rows.n_unique([name, "prompt_digest"]) >= 2 * steps


def _counted_on(table: pl.DataFrame, counters: list[str], notes: list[str]) -> pl.DataFrame:
    for name in counters:
        outer = table[name].alias("outer")
        spans = step_spans(table, outer).sort("outer")
        if (
            spans["low"].n_unique() > 1
            or outer.null_count()
            or (spans["low"] == spans["high"]).all()
        ):
            continue
        if table.select((pl.col("step").diff().over(outer, "source_file") < 0).any()).item():
            continue
        lengths = spans["high"] - spans["low"] + 1
        before = outer.replace_strict(spans["outer"], lengths.cum_sum() - lengths)
        notes.append(f"The step starts again in each {own_name(name)!r}, so it was counted on.")
        return table.with_columns(step=pl.col("step") + before)
    return table


def _tell_of_fractions(table: pl.DataFrame, notes: list[str]) -> None:
    for column in table:
        name = own_name(column.name)
        is_named = column.dtype.is_float() and (name == "epoch" or looks_like("step", name))
        if is_named and len(fractions := column.filter(column % 1 != 0)):
            notes.append(
                f"{name!r} is not taken for the step, since it has values that are not whole "
                f"numbers, such as {fractions[0]}. Log the trainer's step beside it."
            )
