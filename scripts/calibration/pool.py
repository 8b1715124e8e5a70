"""A pool of real samples, to replay in place of the templates."""

from __future__ import annotations

from pathlib import Path

import polars as pl

from rolloutdiff.errors import DumpError
from rolloutdiff.simulate.pool import Pool, build_pool

_COLUMNS = {"prompt": pl.String, "completion": pl.String, "passed": pl.Boolean}
#: For a pool with no `topic` column: the first of these that a prompt matches is its topic.
_TOPICS = {
    "regex": r"regex|regular expression",
    "geometry": r"\b(area|volume|perimeter|triangle|circle|angle)",
    "dicts": r"dictionar",
    "tuples": r"tuple",
    "strings": r"string|character|\bwords?\b",
    "arrays": r"array|matrix",
    "lists": r"\blists?\b",
    "numbers": r"number|integer|digit",
}


def load_pool(path: str | Path) -> Pool:
    """A Parquet file of real samples, several for each prompt. It may have a `topic`."""
    needs = f"A pool is a Parquet file with the columns {', '.join(_COLUMNS)}."
    try:
        attempts = pl.read_parquet(path)
        attempts = attempts.with_columns(pl.col(n).cast(kind) for n, kind in _COLUMNS.items())
    except (OSError, pl.exceptions.PolarsError) as error:
        raise DumpError(f"Cannot read {path}: {str(error).splitlines()[0]}. {needs}") from error
    if attempts.is_empty() or any(attempts[name].has_nulls() for name in _COLUMNS):
        raise DumpError(f"{path} is empty or has missing values. {needs}")
    if "topic" not in attempts.columns:
        prompt = pl.col("prompt").str.to_lowercase()
        matches = [
            pl.when(prompt.str.contains(pattern)).then(pl.lit(topic))
            for topic, pattern in _TOPICS.items()
        ]
        attempts = attempts.with_columns(topic=pl.coalesce(*matches, pl.lit("other")))
    return build_pool(attempts)
