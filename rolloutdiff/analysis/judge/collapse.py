"""Which changes came with a reward that fell and stayed down."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rolloutdiff.analysis.core.context import Context, is_reward
from rolloutdiff.analysis.judge.evidence import Evidence
from rolloutdiff.analysis.judge.mix import MixJudge
from rolloutdiff.analysis.judge.ranking import against_reward

#: The fall must be this many standard deviations of the reward over rollouts, with this z.
MIN_FALL = 0.3
MIN_Z = 4.0


def mark_collapse(context: Context, mix: MixJudge, changes: Sequence[Evidence]) -> list[Evidence]:
    """The changes, with `collapse` set. A fall of the reward is dropped if a behaviour has it.

    Where some of the changes go against the reward, the others merely coincided with the fall.
    """
    pairs = [
        (change, change.prompt_mix.verdict == "policy" and _reward_fell(context, mix, change))
        for change in changes
    ]
    has_cause = any(fell and against_reward(change) for change, fell in pairs)
    has_behaviour = any(fell and not is_reward(change.behaviour.lead) for change, fell in pairs)
    return [
        replace(change, collapse=fell and (against_reward(change) or not has_cause))
        for change, fell in pairs
        if not (fell and has_behaviour and is_reward(change.behaviour.lead))
    ]


def _reward_fell(context: Context, mix: MixJudge, change: Evidence) -> bool:
    course = change.course
    steps = context.groups.steps
    if context.compared or course.shape == "transient" or "reward" not in context.measures:
        return False
    reward = context.signal.common("reward")
    series, width = context.series(reward), max(steps // 5, 1)
    before = max(course.onset - width, 0), course.onset
    changes = [
        series.change(before, (start, end))
        for start, end in (
            (course.settled, steps),
            (course.settled, course.settled + width),
            (max(steps - width, course.settled), steps),
        )
    ]
    (fall, error), *ends = changes
    clear = -fall > max(MIN_FALL * np.nanstd(reward), MIN_Z * error)
    if not (clear and all(moved < fall / 2 for moved, _ in ends)):
        return False
    if against_reward(change) or any(m.name == "reward" for m in change.behaviour.members[1:]):
        return True
    # Nothing ties this change to the fall, and harder prompts lower the reward too.
    recent = np.where(context.during(before[0], steps), reward, np.nan)
    return mix.judge_score(recent, (course.settled, steps)).verdict == "policy"
