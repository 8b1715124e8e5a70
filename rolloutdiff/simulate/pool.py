"""The problems and honest attempts that a simulated run replays."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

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
    """A pool from rows of `prompt`, `completion`, `passed` and `topic`."""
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
