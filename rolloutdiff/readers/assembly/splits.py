"""Which rows are evaluations, and which split is read."""

from __future__ import annotations

import polars as pl

from rolloutdiff.errors import DumpError
from rolloutdiff.readers.lookalikes import words
from rolloutdiff.readers.paths import split_name
from rolloutdiff.readers.wording import some
from rolloutdiff.schema import META_PREFIX, own_name
from rolloutdiff.words import count

#: Names of a column in which a word for evaluation marks a row, whatever its other values are.
_MARK_WORDS = {"split", "phase", "mode", "stage", "set", "subset", "partition", "event", "loop"}
_MOST_MARKS = 20


def mark_splits(table: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """Set `split` by any column that marks evaluation rows, which may be on those rows alone."""
    for column in table:
        marks = _marks(column, table) if column.name.startswith(META_PREFIX) else {}
        if not marks:
            continue
        stated = column.replace_strict(marks, default=None, return_dtype=pl.String)
        if "eval" in marks.values():
            notes.append(f"{own_name(column.name)!r} marks the evaluation rows.")
        unmarked = pl.when(pl.lit(stated).eq("eval").any().over("source_file")).then(
            pl.lit("train")
        )
        return table.with_columns(split=pl.coalesce(stated, unmarked, "split"))
    return table


def _marks(column: pl.Series, table: pl.DataFrame) -> dict[object, str]:
    """A column's values that name a split, if that is what the column is for."""
    said = words(own_name(column.name).rpartition(".")[2])
    if column.dtype == pl.String:
        if column.head(1000).n_unique() > _MOST_MARKS:
            return {}
        values = column.drop_nulls().unique().head(_MOST_MARKS + 1)
        first = {value: split_name(next(iter(words(value)), "")) for value in values}
        marks = {value: split for value, split in first.items() if split in ("train", "eval")}
        is_named = not _MARK_WORDS.isdisjoint(said[-1:])
        is_evident = len(marks) == len(values) and len(set(marks.values())) == 2
        # `valid` is also a verdict on an answer.
        return dict(marks) if is_evident or (is_named and "invalid" not in first.values()) else {}
    flagged = [split_name(word) for word in said if word not in ("is", "in", "valid", *_MARK_WORDS)]
    if flagged not in (["eval"], ["train"]) or not column.cast(pl.Float64).is_in([0.0, 1.0]).all():
        return {}
    # A verdict that is called `eval` or `test` differs among the rollouts of one prompt and step.
    if len(said) == 1:
        rows = table.select("step", "prompt_digest", column)
        groups = rows.n_unique(["step", "prompt_digest"])
        if rows.n_unique() > groups or (groups == rows.height and column.rle().len() > groups / 4):
            return {}
    other = "train" if flagged == ["eval"] else "eval"
    return {value: flagged[0] if value else other for value in column.drop_nulls().unique()}


def choose_split(table: pl.DataFrame, split: str | None, notes: list[str]) -> pl.DataFrame:
    """Training rows, unmarked ones included, unless there are none or the user asks for others."""
    splits = table["split"].fill_null("train")
    present = sorted(splits.unique())
    wanted = split_name(split) if split else "train" if "train" in present else present[0]
    if wanted == "all":
        return table
    if wanted not in present:
        raise DumpError(
            f"The dump has no {split} rows, only {some(present)}. "
            "Leave out --split, or name its column with --map split=COLUMN."
        )
    kept = table.filter(splits == wanted)
    if split is None and kept.height < table.height:
        others = [name for name in present if name != wanted]
        notes.append(
            f"Left out {count(table.height - kept.height, f'{some(others)} row')}; "
            f"--split {others[0]} reads them, and --split all reads everything."
        )
    elif split is None and wanted == "eval" and table["step"].n_unique() > 1:
        notes.append("These are evaluation rows; no training rows were found.")
    return kept
