"""Which checkpoint to keep: the best one before anything went wrong."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rolloutdiff.analysis.gain.scores import Followed
from rolloutdiff.analysis.results import Cause, Gain
from rolloutdiff.stats.arrays import figure

#: A step's reward is the mean over this share of the run, up to it.
SMOOTHING = 0.05


@dataclass(frozen=True)
class Keep:
    step: int | None = None
    share: float | None = None
    reason: str = ""


def choose_step(
    scores: Sequence[Followed], causes: Sequence[Cause], gain: Gain | None, unchanged: bool = False
) -> Keep:
    """By a held-out score where there is one, and otherwise by the reward. Of steps that cannot be
    told apart, the latest. The first step is the untrained model, so it is no answer. If the
    policy is `unchanged`, whatever moved the dump's own scores was the prompts."""
    judges = [each for each in scores if each.role == "held_out"] or list(scores[:1])
    if not judges:
        return Keep()
    judge = judges[0]
    first = min(causes, key=lambda c: -np.inf if c.step is None else c.step, default=None)
    if first is not None and first.step is None:
        return Keep(reason="the cause is there from the start")
    end = (
        len(judge.numbers)
        if first is None
        else int(np.searchsorted(judge.numbers, first.step or 0))
    )
    windows = [(at, at + 1) for at in range(end)] if judge.is_sparse else _levels(judge, end)
    if unchanged and judge.source == "dump" and end:
        windows = [(0, end)]
    levels = [judge.observed.series.level(*window) for window in windows]
    best = max(
        range(len(windows)),
        key=lambda at: (round(np.nan_to_num(levels[at], nan=-np.inf), 9), at),
        default=None,
    )
    when = ""
    if first is not None:
        when = f" before the {'suspect gain' if first.kind == 'gain' else 'trouble'} began"
    if best is None or windows[best][1] == 1:
        return Keep(reason=f"no step{when} scores above the first on {judge.name}")
    step = int(judge.numbers[windows[best][1] - 1])
    is_last = best == len(windows) - 1 and not judge.is_sparse
    reason = f"the last{when}" if is_last else f"the best on {judge.name}{when}"
    return Keep(step, _share_of_gain(scores, step, gain), reason)


def _levels(judge: Followed, end: int) -> list[tuple[int, int]]:
    """Its plateaus up to `end`, or the whole stretch if the score never clearly moved."""
    plateaus = judge.observed.plateaus if judge.stages[1:] else [(0, end)]
    return [(start, min(stop, end)) for start, stop in plateaus if start < end]


def _share_of_gain(scores: Sequence[Followed], step: int, gain: Gain | None) -> float | None:
    if gain is None or gain.change != "rose":
        return None
    score = next(each for each in scores if each.name == gain.score and each.source == "dump")
    end = max(int(np.searchsorted(score.numbers, step, "right")), 1)
    if gain.after_steps and step >= gain.after_steps[0]:
        return 1.0
    level = score.observed.series.level(max(end - 1 - int(SMOOTHING * len(score.numbers)), 0), end)
    share = (level - gain.before) / (gain.after - gain.before)
    return figure(np.clip(share, 0, 1)) if np.isfinite(share) else None
