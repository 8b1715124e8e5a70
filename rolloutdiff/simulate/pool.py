"""The problems and honest attempts that a simulated run replays."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rolloutdiff.errors import DumpError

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
_FENCED = re.compile(r"```[a-z0-9]*\n(.*?)(?=```|\Z)", re.DOTALL)
_FUNCTION = re.compile(r"^def (\w+)", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Pool:
    """Attempts, sorted by problem and with each problem's failures before its passes."""

    #: One for each problem.
    prompts: list[str]
    topics: list[str]
    first: NDArray[np.int64]
    failures: NDArray[np.int64]
    passes: NDArray[np.int64]
    #: One for each attempt.
    completions: list[str]

    @cached_property
    def pass_rates(self) -> NDArray[np.float64]:
        return self.passes / (self.passes + self.failures)

    @cached_property
    def parts(self) -> list[tuple[str, str, str, str]]:
        """For each attempt: the text before its code, the code, the text after, its function."""
        return [_split(completion) for completion in self.completions]


def _split(completion: str) -> tuple[str, str, str, str]:
    fenced = _FENCED.search(completion)
    start, end = fenced.span(1) if fenced else (0, len(completion))
    function = _FUNCTION.search(completion, start, end)
    name = function[1] if function else "solve"
    return completion[:start], completion[start:end], completion[end:], name


def build_pool(attempts: pl.DataFrame) -> Pool:
    """A pool from rows of `prompt`, `completion`, `passed` and, if known, `topic`."""
    if "topic" not in attempts.columns:
        prompt = pl.col("prompt").str.to_lowercase()
        matches = [
            pl.when(prompt.str.contains(pattern)).then(pl.lit(topic))
            for topic, pattern in _TOPICS.items()
        ]
        attempts = attempts.with_columns(topic=pl.coalesce(*matches, pl.lit("other")))
    attempts = attempts.sort("prompt", "passed", "completion")
    problems = attempts.group_by("prompt", maintain_order=True).agg(
        pl.col("topic").first().cast(pl.String).fill_null("other"),
        passes=pl.col("passed").sum().cast(pl.Int64),
        size=pl.len().cast(pl.Int64),
    )
    sizes, passes = problems["size"].to_numpy(), problems["passes"].to_numpy()
    return Pool(
        prompts=problems["prompt"].to_list(),
        topics=problems["topic"].to_list(),
        first=np.cumsum(sizes) - sizes,
        failures=sizes - passes,
        passes=passes,
        completions=attempts["completion"].to_list(),
    )


def load_pool(path: str | Path) -> Pool:
    """A Parquet file of real samples, several for each prompt. See `build_pool` for its columns."""
    needs = f"A pool is a Parquet file with the columns {', '.join(_COLUMNS)}."
    try:
        attempts = pl.read_parquet(path)
        attempts = attempts.with_columns(pl.col(n).cast(kind) for n, kind in _COLUMNS.items())
    except (OSError, pl.exceptions.PolarsError) as error:
        raise DumpError(f"Cannot read {path}: {str(error).splitlines()[0]}. {needs}") from error
    if attempts.is_empty() or any(attempts[name].has_nulls() for name in _COLUMNS):
        raise DumpError(f"{path} is empty or has missing values. {needs}")
    return build_pool(attempts)
