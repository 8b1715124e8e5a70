"""What a scan lists beside its events: behaviours that are there from the start, early warnings,
and what the reward prefers among failures."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rolloutdiff.analysis.core.data import RunData
from rolloutdiff.analysis.measure.measurement import measure
from rolloutdiff.analysis.measure.reward import judge_reward
from rolloutdiff.analysis.results import Alert, EarlyWarning, Event, Standing
from rolloutdiff.analysis.screen import favoured
from rolloutdiff.analysis.screen.screening import Survey
from rolloutdiff.analysis.verdict import records, table
from rolloutdiff.analysis.verdict.story import Story
from rolloutdiff.schema import SEVERITIES
from rolloutdiff.signatures.roles import role
from rolloutdiff.stats.arrays import Bools, Floats, figure
from rolloutdiff.stats.scales import bounds

MAX_AMONG_FAILURES = 3


def from_the_start_and_early(
    data: RunData, survey: Survey, alerts: Sequence[Alert], story: Story, events: Sequence[Event]
) -> tuple[list[Standing], list[EarlyWarning]]:
    """The gravest of each first. An early warning that grew into an event is that event's."""
    config, is_graded = data.config, bool(data.rewards.outcome.deviation)
    common = favoured.from_the_start(data, survey, story.events)
    standing = [
        records.as_standing(data, each, table.severity_from_the_start(each, config, is_graded))
        for each in common
    ]
    warnings = [
        records.as_warning(data, each, min(event.severity, "warning", key=SEVERITIES.index), event)
        for each, event in zip(story.events, events, strict=True)
        if event.warning_step is not None and not event.wording
    ]
    warnings += [
        records.as_warning(data, each, table.severity_of(each, config))
        for each in favoured.early_warnings(data, alerts, [*story.events, *common])
    ]

    def gravest(each: Standing | EarlyWarning) -> tuple[int, float]:
        return -SEVERITIES.index(each.severity), -(each.reward.effect or 0)

    return (
        sorted(standing, key=gravest)[: config.standing.limit],
        sorted(warnings, key=gravest)[: config.early_warnings.limit],
    )


def among_failures(data: RunData) -> list[Standing]:
    """In groups whose rollouts all fail, what the reward still sets above or below the others."""
    rewards, groups = data.rewards, data.periods.groups
    failed = (groups.total(success_of(data)[1] != 0) == 0)[groups.of_rollout]
    if failed.all() or not (failed.any() and rewards.peers.are_siblings):
        return []
    found = []
    outcome = rewards.peers.among(rewards.outcome, failed)
    for behaviour in favoured.preferred(data, outcome, MAX_AMONG_FAILURES, either_way=True):
        each = measure(data, behaviour)
        reward = judge_reward(data, each.mask, failed)
        if reward.verdict in ("rewarded", "penalised"):
            each = replace(each, mask=each.mask & failed, reward=reward, truth=None, gamed=None)
            told = records.as_standing(data, each, "info")
            found.append(replace(told, prevalence=figure(each.mask[failed].mean()), series=None))
    return found


def success_of(data: RunData) -> tuple[str, Floats]:
    """The score that says whether a rollout succeeded, and for each rollout 1, 0 or NaN.

    It is the independent score, else a component for correctness, else the reward. A rollout fails
    in the lower half of its range.
    """
    scores = [(data.skill.name, data.skill.values)] if data.skill else []
    parts = data.rewards.components.items()
    scores += [(name, part.values) for name, part in parts if role(name) == "correctness"]
    name, values = next(iter(scores), ("reward", data.rewards.total))
    success = np.full(len(values), np.nan)
    for rows in _graded_alike(data) if name == "reward" else [np.ones(len(values), bool)]:
        success[rows] = values[rows] >= np.mean(bounds(values[rows]))
    return name, np.where(np.isnan(values), np.nan, success)


def _graded_alike(data: RunData) -> list[Bools]:
    """The rollouts of the environments that the same components score, and so share a range."""
    named, parts = data.periods.environments, data.rewards.components.values()
    alike: dict[tuple[bool, ...], Bools] = {}
    for rows in map(data.periods.rollouts_in, range(len(named.values) if named else 1)):
        graders = tuple(bool(part.known[rows].any()) for part in parts)
        alike[graders] = rows | alike.get(graders, False)
    return list(alike.values())
