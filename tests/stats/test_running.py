"""The running rules, fed a few steps at a time, against those that take a whole run."""

import numpy as np
import pytest

from rolloutdiff.config import AlertSettings, ScreenSettings
from rolloutdiff.stats import sequential
from rolloutdiff.stats.advantage import Outcome
from rolloutdiff.stats.eprocess import EProcess, warning_threshold
from rolloutdiff.stats.groups import Groups
from rolloutdiff.stats.running import RunningEProcess, RunningRule

STEPS, FEATURES = 300, 60


def uneven_run(seed):
    """Steps and groups of many sizes. Features rise or fall at once or slowly, and some jitter."""
    rng = np.random.default_rng(seed)
    step = np.repeat(np.arange(STEPS), rng.integers(3, 7, STEPS))
    of_rollout = np.repeat(np.arange(len(step)), rng.integers(3, 6, len(step)))
    groups = Groups(of_rollout, step, rng.integers(0, 200, len(step)))
    onset, ramp = rng.integers(10, STEPS, (FEATURES, 1)), rng.choice([1, 30, 150], (FEATURES, 1))
    low, high = rng.choice([0, 0.01, 0.05, 0.2, 0.5], (2, FEATURES, 1))
    level = low + (high - low) * np.clip((np.arange(STEPS) - onset) / ramp, 0, 1)
    level[::3] *= rng.choice([0.2, 1.8], level[::3].shape)
    masks = rng.random((FEATURES, len(of_rollout))) < level[:, groups.rollout_step]
    return groups, masks, masks[::4].sum(axis=0) + rng.normal(0, 0.5, len(of_rollout))


def stretches(groups, masks, size):
    """As a live run has them: with only the features that occur, numbered anew."""
    for first in range(0, STEPS, size):
        own = (groups.step >= first) & (groups.step < first + size)
        rows = own[groups.of_rollout]
        part = Groups(
            groups.of_rollout[rows] - own.argmax(), groups.step[own] - first, groups.prompt[own]
        )
        slots = np.flatnonzero(masks[:, rows].any(axis=1))
        yield first, rows, part, part.cells_of(masks[slots][:, rows]), slots


def firsts(parts, bar):
    joined = sequential.Evidence(
        np.concatenate([found.feature for _, found in parts]),
        np.concatenate([found.step + first for first, found in parts]),
        np.concatenate([found.value for _, found in parts]),
    )
    return dict(zip(*joined.first_above(bar), strict=True))


@pytest.mark.parametrize("size", [1, 7])
def test_the_running_rule_alerts_when_the_default_rule_does(size):
    groups, masks, _ = uneven_run(size)
    screen, settings, cells = ScreenSettings(), AlertSettings(), groups.cells_of(masks)
    entry = sequential.entry_steps(cells.feature, groups.step[cells.group], FEATURES, 5, STEPS)
    bar = sequential.alert_threshold(sequential.vocabulary_so_far(entry, STEPS), settings)
    rule = RunningRule(screen, settings)
    found = [
        (first, rule.add(own, part, slots, np.ones(part.steps, bool), bar[0]))
        for first, _, part, own, slots in stretches(groups, masks, size)
    ]
    for way, whole in enumerate(sequential.default_rule(cells, groups, entry, screen, settings)):
        expected = firsts([(0, whole)], bar)
        assert len(expected) > 10
        assert firsts([(first, ways[way]) for first, ways in found], bar) == expected
    assert len(rule.entered) == np.count_nonzero(entry < STEPS)


@pytest.mark.parametrize("size", [1, 7])
def test_the_running_e_process_has_the_evidence_of_the_whole_one(size):
    groups, masks, reward = uneven_run(size)
    whole, entry = EProcess(groups, Outcome.of(reward, groups)).run(
        groups.cells_of(masks), 0.05, 0.1
    )
    bar = warning_threshold(np.array([100]), 0.05)[0]
    process, found = RunningEProcess(0.1), {}
    for first, rows, part, own, slots in stretches(groups, masks, size):
        tables = EProcess(part, Outcome.of(reward[rows], part))
        high = process.add(own, tables, slots, list(map(str, part.prompt)), bar)
        found |= dict(
            zip(zip(high.feature, high.step + first, strict=True), high.value, strict=True)
        )
    expected = {
        (feature, step): value
        for feature, step, value in zip(whole.feature, whole.step, whole.value, strict=True)
        if value > bar
    }
    assert len(expected) > 50
    assert found == pytest.approx(expected, abs=1e-5)
    assert process.entered == np.count_nonzero(entry < STEPS)
