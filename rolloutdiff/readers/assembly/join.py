"""`--join FILE --on KEYS`: columns from another table, such as a judge's labels."""

from __future__ import annotations

import polars as pl

from rolloutdiff.config import ReadOptions
from rolloutdiff.errors import DumpError, UsageError, suggest
from rolloutdiff.readers.assembly.ids import text_digests
from rolloutdiff.readers.columns import text_series
from rolloutdiff.readers.plan import Spec
from rolloutdiff.readers.tables import read_table
from rolloutdiff.readers.values import to_text
from rolloutdiff.readers.wording import count, some
from rolloutdiff.schema import COMPONENT_PREFIX, META_PREFIX, Skip


def join_table(
    table: pl.DataFrame, options: ReadOptions, spec: Spec, notes: list[str]
) -> pl.DataFrame:
    """Add the file's columns as `meta_<name>`. A key is a name, or `IN_DUMP=IN_FILE`."""
    if options.join is None:
        if options.on:
            raise UsageError("--on names the keys of a join. Add --join FILE.")
        return table
    skips: list[Skip] = []
    other = read_table(options.join, skips)
    name = options.join.replace("\\", "/").rpartition("/")[2]
    keys = [key.strip() for typed in options.on for key in typed.split(",")]
    if not keys and "rollout_id" not in other.columns:
        raise UsageError(
            f"Say how to match {name} with --on KEYS. It has: {some(other.columns, 20)}."
        )
    pairs = [(key.partition("=")[0], key.rpartition("=")[2]) for key in keys or ["rollout_id"]]
    ours, theirs = [], []
    for position, (own, foreign) in enumerate(pairs):
        if foreign not in other.columns:
            raise UsageError(f"{name} has no column {foreign!r}. {suggest(foreign, other.columns)}")
        column = _own_column(own, table, spec)
        key = _as_key(other[foreign])
        is_text = column.endswith("_digest")
        ours.append((table[column] if is_text else _as_key(table[column])).alias(f"key {position}"))
        theirs.append((text_digests(key) if is_text else key).alias(f"key {position}"))
    values = other.drop(foreign for _, foreign in pairs)
    if not values.width:
        raise UsageError(f"{name} has no columns besides the keys, so there is nothing to join.")
    on = [key.name for key in ours]
    right = (
        values.rename(lambda column: META_PREFIX + column)
        .with_columns(theirs)
        .drop_nulls(on)
        .unique()
    )
    if right.select(on).is_duplicated().any():
        raise DumpError(
            f"{name} has different rows with the same {', '.join(f for _, f in pairs)}. "
            "Add a key to --on that tells them apart."
        )
    added = pl.DataFrame(ours).join(
        right.with_columns(matched=True), on, "left", maintain_order="left"
    )
    matched = added["matched"].count()
    if not matched:
        raise DumpError(
            f"No row of {name} matches the dump: its first key is {other[pairs[0][1]][0]!r:.60} and "
            f"the dump's is {ours[0][0]!r:.60}. Check --on."
        )
    added = added.drop(*on, "matched")
    replaced = [
        column.removeprefix(META_PREFIX) for column in added.columns if column in table.columns
    ]
    notes.append(
        f"Joined {some(values.columns)} from {name} to {matched:,} of {count(table.height, 'rollout')}."
        + (f" The dump's own {some(replaced)} gave way." if replaced else "")
        + (
            f" Its line {skips[0].row} was skipped ({skips[0].reason}), of {sum(s.count for s in skips):,} in all."
            if skips
            else ""
        )
    )
    return table.with_columns(added)


def _own_column(name: str, table: pl.DataFrame, spec: Spec) -> str:
    """The column that the user means, by our name for it or the dump's."""
    fields = [field for field, columns in spec.columns.items() if name in columns]
    for candidate in (META_PREFIX + name, name, COMPONENT_PREFIX + name, *fields):
        for column in (candidate, f"{candidate}_digest"):
            if column in table.columns:
                return column
    known = [c.removeprefix(META_PREFIX) for c in table.columns if c.startswith(META_PREFIX)]
    known += [
        "rollout_id",
        "step",
        "prompt_id",
        "prompt",
        "completion",
        "source_file",
        "source_row",
    ]
    raise UsageError(f"The dump has no column {name!r} to join on. {suggest(name, known)}")


def _as_key(values: pl.Series) -> pl.Series:
    """7, 7.0 and "7" are the same key."""
    if values.dtype.is_float():
        return text_series(values.name, [to_text(value) for value in values])
    return values.cast(pl.String)
