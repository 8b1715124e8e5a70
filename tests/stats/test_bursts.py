"""Ruling rare features out beforehand changes no evidence."""

import numpy as np
import pytest

from rolloutdiff.config import AlertSettings, ScreenSettings
from rolloutdiff.stats import sequential
from rolloutdiff.stats.groups import Groups


@pytest.mark.parametrize(("prompts", "samples"), [(1, 1), (12, 1), (2, 8), (5, 3)])
def test_the_rule_finds_the_same_with_and_without_the_bounds(monkeypatch, prompts, samples):
    rng, steps, features = np.random.default_rng(prompts), 500, 300
    step = np.repeat(np.arange(steps), rng.integers(1, 2 * prompts, steps))
    of_rollout = np.repeat(np.arange(len(step)), rng.integers(1, 2 * samples, len(step)))
    groups = Groups(of_rollout, step, np.arange(len(step)))
    # Each feature is rare but for one stretch, and some are at home in the first steps.
    start = rng.integers(0, steps, (features, 1)) * (rng.random((features, 1)) < 0.7)
    end = start + 2 ** rng.uniform(0, 6, (features, 1))
    inside = (groups.rollout_step >= start) & (groups.rollout_step < end)
    rate = np.where(inside, rng.random((features, 1)) ** 2, 8 / len(of_rollout))
    cells = groups.cells_of(rng.random(rate.shape) < rate)
    entry = sequential.entry_steps(cells.feature, step[cells.group], features, 5, steps)

    def evidence():
        ways = sequential.default_rule(cells, groups, entry, ScreenSettings(), AlertSettings())
        return [(way.feature.tolist(), way.step.tolist(), way.value.tolist()) for way in ways]

    monkeypatch.setattr(sequential, "SPARSE", steps)
    plain = evidence()
    assert all(feature for feature, _, _ in plain)

    bound, passed = sequential.may_alert, []
    monkeypatch.setattr(sequential, "may_alert", lambda *a: passed.append(bound(*a)) or passed[0])
    monkeypatch.setattr(sequential, "SPARSE", 0)
    monkeypatch.setattr(sequential, "_BLOCK", 7 * steps)
    assert evidence() == plain
    assert not passed[0].all()
    alerted = {feature for way in plain for feature in way[0]}
    assert alerted <= set(np.flatnonzero(passed[0]).tolist())
