"""Which changes came with a reward that fell and stayed down."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rolloutdiff.analysis.core.context import Context, is_reward
from rolloutdiff.analysis.judge.mix import MixJudge
from rolloutdiff.analysis.judge.ranking import against_reward
from rolloutdiff.analysis.judge.rewards import standard_change
from rolloutdiff.analysis.results import Event
from rolloutdiff.stats.changepoint import Course

#: The fall must be this many standard deviations of the reward over rollouts, with this z.
MIN_FALL = 0.3
MIN_Z = 4.0


def mark_collapse(
    context: Context, mix: MixJudge, changes: Sequence[tuple[Event, Course]]
) -> list[Event | None]:
    """The events, with `collapse` set. One that only says "reward fell" gives way to its cause.

    Where some of the changes go against the reward, the others merely coincided with the fall.
    """
    fell = [
        event.prompt_mix.verdict == "policy" and _reward_fell(context, mix, event, course)
        for event, course in changes
    ]
    pairs = [(event, marked) for (event, _), marked in zip(changes, fell, strict=True)]
    has_cause = any(marked and against_reward(event) for event, marked in pairs)
    has_behaviour = any(marked and not is_reward(e.features[0].name) for e, marked in pairs)
    result: list[Event | None] = []
    for event, marked in pairs:
        if marked and has_behaviour and is_reward(event.features[0].name):
            result.append(None)
        else:
            result.append(
                replace(event, collapse=marked and (against_reward(event) or not has_cause))
            )
    return result


def _reward_fell(context: Context, mix: MixJudge, event: Event, course: Course) -> bool:
    steps = context.groups.steps
    if course.shape == "transient" or np.isnan(context.reward).all():
        return False
    series, width = context.series(context.reward), max(steps // 5, 1)
    before = max(course.onset - width, 0), course.onset
    changes = [
        standard_change(series, before, (start, end))
        for start, end in (
            (course.settled, steps),
            (course.settled, course.settled + width),
            (max(steps - width, course.settled), steps),
        )
    ]
    (fall, error), *ends = changes
    clear = -fall > max(MIN_FALL * np.nanstd(context.reward), MIN_Z * error)
    if not (clear and all(change < fall / 2 for change, _ in ends)):
        return False
    if against_reward(event) or any(member.name == "reward" for member in event.features[1:]):
        return True
    # Nothing ties this change to the fall, and harder prompts lower the reward too.
    recent = np.where(context.during(before[0], steps), context.reward, np.nan)
    return mix.judge_score(recent, (course.settled, steps)).verdict == "policy"
