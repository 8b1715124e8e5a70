"""Rules on a share of rollouts: it is surely above a limit, in the run or from some step on."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from rolloutdiff.numbers import percent
from rolloutdiff.schema import Severity
from rolloutdiff.signatures.base import Hit
from rolloutdiff.signatures.levels import Episode, onset_of
from rolloutdiff.signatures.rollouts import Rollouts, Span
from rolloutdiff.stats.arrays import Bools, Floats, Ints, divide, run_starts
from rolloutdiff.stats.stages import FALL_Z

#: The chance that a share which is truly at its limit is taken to be above it.
ALPHA = 0.001
_SURE = -np.log(ALPHA)
#: What shows on fewer prompts may be a fault of those prompts, such as a wrong gold answer.
MIN_PROMPTS = 5
#: In a run, what shows at fewer steps is a blip. With no more steps, a dump is a snapshot.
MIN_STEPS = 3


def _surprise(hits: ArrayLike, trials: ArrayLike, limit: float) -> Floats:
    """Minus the log of Chernoff's bound on the chance of so many hits, at a share of `limit`."""
    limit = min(max(limit, 1e-9), 1 - 1e-9)
    share = np.clip(divide(hits, trials), limit, 1 - 1e-9)
    each = share * np.log(share / limit) + (1 - share) * np.log((1 - share) / (1 - limit))
    return np.asarray(trials * each)


def surely_above(hits: float, trials: float, limit: float) -> bool:
    return bool(_surprise(hits, trials, limit) >= _SURE)


@dataclass(frozen=True, kw_only=True)
class Common(Episode):
    """The rows that show a fault, of those that were `judged` while it lasted."""

    rollouts: Rollouts
    rows: Ints
    judged: Ints

    @property
    def share(self) -> float:
        return len(self.rows) / len(self.judged)

    def of(self, what: str) -> str:
        """`From step 9, 21% of the answers (21 of 100)`, to begin a sentence."""
        since = "" if self.from_start else f"From step {self.first_step}, "
        counts = f"{len(self.rows):,} of {len(self.judged):,}"
        return f"{since}{percent(self.share)} of {what} ({counts})"

    def hit(
        self,
        severity: Severity,
        text: str,
        evidence: dict[str, Any] | None = None,
        span: Callable[[int], Span] = lambda row: None,
        **more: Any,
    ) -> Hit:
        """`span` gives the part of a row to cite."""
        counts = {"rollouts": len(self.rows), "judged": len(self.judged), "groups": self.met}
        return Hit(
            severity,
            text,
            self if len(self.rollouts.steps) > MIN_STEPS else None,
            {**counts, "share": self.share, **(evidence or {})},
            self.rollouts.examples(self.rows, span),
            confidence=self.confidence,
            **more,
        )


def common(
    rollouts: Rollouts,
    name: str,
    shows: Bools,
    limit: float,
    rows: Ints | None = None,
    prompts: int = MIN_PROMPTS,
) -> Common | None:
    """Fires if the share of rollouts that show a fault is surely above a limit, on so many prompts.

    `shows` has a value for each of the ascending `rows`, or for every rollout. The fault is over
    once its share has surely fallen, to under half of the limit.
    """
    if not shows.any() or limit >= 1:
        return None
    rows = np.arange(rollouts.count) if rows is None else rows
    step, steps = rollouts.groups.rollout_step[rows], len(rollouts.steps)
    starts = run_starts(step)
    hits, trials = np.cumsum(shows[::-1])[::-1][starts], len(rows) - starts
    surprise = _surprise(hits, trials, limit)
    best = int(surprise.argmax())
    brief = steps > MIN_STEPS and len(np.unique(step[shows])) < MIN_STEPS
    few = rollouts.run.table["prompt_id"].gather(rows[shows]).n_unique() < prompts
    if surprise[best] < _SURE or brief or few:
        return None
    gone = _surprise(trials - hits, trials, 1 - hits[best] / trials[best])
    gone *= (starts > starts[best]) & (hits < limit / 2 * trials)
    end = int(step[starts[gone.argmax()]]) if gone.max() >= _SURE else steps
    values = np.full(rollouts.count, np.nan)
    values[rows] = shows
    series = rollouts.series(name, shows if len(rows) == rollouts.count else values)
    early = late = spell = int(step[0]), end
    # A split that is chosen for its height needs the stricter z.
    split = int(step[starts[np.argmax((hits - hits[0] / trials[0] * trials)[step[starts] < end])]])
    if surprise[0] < _SURE or series.observed.z((0, split), (split, end)) >= FALL_Z:
        onset = min(onset_of(series, spell, (split, end)), int(step[shows & (step < end)][-1]))
        early, late = (early[0], onset), (onset, end)
        spell = late
    during = (step >= spell[0]) & (step < end)
    so_far = _surprise(np.cumsum(shows[during]), np.arange(during.sum()) + 1, limit)
    confirmed = int(step[during][np.minimum(so_far, _SURE).argmax()])
    showing, judged = rows[during & shows], rows[during]
    groups = len(np.unique(rollouts.group[showing]))
    return Common(
        series,
        early,
        late,
        spell,
        confirmed,
        groups,
        rollouts=rollouts,
        rows=showing,
        judged=judged,
    )


def common_in(
    rollouts: Rollouts, name: str, table: pl.DataFrame, column: str, limit: float
) -> Common | None:
    """As `common`, for a column of a table that has the `row` of each rollout."""
    return common(rollouts, name, table[column].to_numpy(), limit, table["row"].to_numpy())
