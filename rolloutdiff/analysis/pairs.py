"""Pairs of rollouts from which a reader may guess what changed, and the prompts left to test on.

They are drawn at random and not by what the scan found, since the reader is there for what the
scan cannot see.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Literal

import numpy as np
import polars as pl

from rolloutdiff.analysis.core.topics import shared_words
from rolloutdiff.signatures.questions import same_questions
from rolloutdiff.stats.arrays import Bools, Ints
from rolloutdiff.store.run import Run

OVER_TIME, OF_SIBLINGS = 12, 4
#: At most this share of the prompts is shown.
SHOWN_SHARE = 1 / 3
#: Runs change fastest at first, so "early" ends with the step that completes this many groups.
EARLY_GROUPS = 24
#: A prompt that does not recur is matched among this many late ones.
MATCHED_AMONG = 300
#: A text that this share of the rollouts have as their prompt does not identify it.
GENERIC_SHARE = 0.2


@dataclass(frozen=True)
class Pair:
    #: Early and late, or the worst and the best of a group.
    kind: Literal["time", "reward"]
    rows: tuple[int, int]


def choose_pairs(run: Run, seed: int) -> tuple[list[Pair], Bools]:
    """The pairs, and for each row whether its prompt is in none of them.

    Of pooled sides, the first is early and the last is late. With one step there are no pairs.
    """
    prompt, random = same_questions(run), np.random.default_rng(seed)
    table = run.table.with_row_index("row").with_columns(
        prompt=prompt,
        period=pl.col("side" if run.infos[1:] else "step").rle_id(),
        group=pl.struct("side", "step", "group_id").rle_id(),
    )[random.permutation(len(prompt))]
    pairs: list[Pair] = []
    shown: set[int] = set()

    def fitting(candidates: Iterator[Pair]) -> Iterator[Pair]:
        for pair in candidates:
            own = set(prompt[list(pair.rows)].tolist())
            if len(shown | own) <= SHOWN_SHARE * (prompt.max() + 1):
                shown.update(own)
                yield pair

    if table["period"].n_unique() > 1:
        pairs += fitting(_over_time(run, table))
    if pairs:
        pairs += islice(fitting(_of_siblings(table, shown)), OF_SIBLINGS)
    return pairs, _unseen(run, prompt, [*chain.from_iterable(pair.rows for pair in pairs)])


def _over_time(run: Run, table: pl.DataFrame) -> Iterator[Pair]:
    """Each early prompt with the same one late, or else with the most similar."""
    period, periods = pl.col("period"), table["period"].n_unique()
    reached = period.filter(pl.col("group") < EARLY_GROUPS).max()
    early, late = (
        table.filter(inside).unique("prompt", keep="first", maintain_order=True)
        for inside in (
            (period <= reached) & (period < max(periods // 3, 1)),
            period >= periods - (1 if run.infos[1:] else max(periods // 5, 1)),
        )
    )
    early = early.head(OVER_TIME)
    recurs = pl.col("prompt").is_in(early["prompt"].implode())
    late = late.sort(~recurs, maintain_order=True).head(MATCHED_AMONG)
    first, second = (each["row"].to_numpy() for each in (early, late))
    same = early["prompt"].to_numpy()[:, None] == late["prompt"].to_numpy()
    from scipy.optimize import linear_sum_assignment  # late: slow to load

    matched = linear_sum_assignment(shared_words(run, first, second) + 2 * same, maximize=True)
    for one, other in zip(*matched, strict=True):
        yield Pair("time", (int(first[one]), int(second[other])))


def _of_siblings(table: pl.DataFrame, shown: set[int]) -> Iterator[Pair]:
    """Those of prompts that are shown anyway come first."""
    row, reward = pl.col("row"), pl.col("reward")
    groups = (
        table.drop_nulls("reward")
        .group_by("group", "prompt", maintain_order=True)
        .agg(worst=row.get(reward.arg_min()), best=row.get(reward.arg_max()))
        .filter(pl.col("worst") != pl.col("best"))
        .unique("prompt", keep="first", maintain_order=True)
        .sort(~pl.col("prompt").is_in(list(shown)), maintain_order=True)
    )
    return (Pair("reward", rows) for rows in groups.select("worst", "best").iter_rows())


def _unseen(run: Run, prompt: Ints, rows: list[int]) -> Bools:
    """A prompt is known by its id and by its text, since either may differ between dumps."""
    text = pl.col("prompt_hash")
    is_generic = pl.len().over(text) > GENERIC_SHARE * pl.len()
    seen = run.table.select(text.is_in(run.table["prompt_hash"][rows].implode()) & ~is_generic)
    unseen: Bools = ~(np.isin(prompt, prompt[rows]) | seen.to_series().to_numpy())
    return unseen
