import numpy as np
import pytest

from rolloutdiff.config import ScreenSettings
from rolloutdiff.stats import permutation
from rolloutdiff.stats.likelihood import group_dispersion
from rolloutdiff.stats.permutation import Columns, Timeline, screen, step_down
from tests.stats.helpers import draw, layout


def run_screen(groups, masks, **settings):
    cells, timeline = groups.cells_of(masks), Timeline.of(groups)
    sums = cells.table(timeline.unit_of_group, len(timeline.groups), cells.share)
    squares = cells.by_feature(cells.share**2)
    dispersion = group_dispersion(sums.sum(axis=0), squares, groups.count, 1 / groups.size[0])
    head_start = 10.0 * (np.arange(len(masks)) % 50 == 0)
    columns = Columns(timeline.groups, sums, dispersion, head_start, np.ones(len(masks)))
    return screen([columns], timeline, ScreenSettings(**settings))


def test_step_down_agrees_with_its_definition():
    rng = np.random.default_rng(0)
    observed, null = np.array([9.0, 6, 4, 1]), rng.chisquare(1, (99, 5))
    raw = [(1 + (null[:, k:].max(axis=1) >= observed[k]).sum()) / 100 for k in range(4)]
    assert step_down(observed, null).tolist() == [max(raw[: k + 1]) for k in range(4)]


@pytest.mark.parametrize("shape", [(40, 4, 4), (8, 24, 4)])
def test_unchanged_runs_pass_at_the_stated_level(shape):
    groups, rng = layout(*shape), np.random.default_rng(1)
    runs = [draw(groups, 0.2, rng, 200) for _ in range(150)]
    alarms = sum(len(run_screen(groups, m, level=0.2, permutations=19).feature) > 0 for m in runs)
    assert 16 <= alarms <= 44  # 30 are expected, with a standard deviation of 4.9.


def test_rises_falls_and_transients_are_found_beside_a_huge_change():
    groups, rng = layout(64, 8, 8), np.random.default_rng(2)
    step = np.arange(64)
    rates = [
        np.where(step < 32, 0, 1),
        np.where(step < 40, 0.01, 0.08),
        np.where(step < 20, 0.5, 0.35),
        np.where((step >= 16) & (step < 32), 0.3, 0.1),
    ]
    masks = np.vstack([*(draw(groups, rate, rng) for rate in rates), draw(groups, 0.1, rng, 300)])
    found = run_screen(groups, masks)
    windows = dict(
        zip(found.feature.tolist(), zip(found.start, found.end, strict=True), strict=True)
    )
    assert sorted(windows) == [0, 1, 2, 3]
    assert (
        np.abs(
            [windows[f] for f in range(4)] - np.array([[32, 64], [40, 64], [20, 64], [16, 32]])
        ).max()
        <= 2
    )
    assert set(found.p_value) == {0.005}


def test_what_the_permutations_skip_changes_no_p_value(monkeypatch):
    groups, rng = layout(48, 6, 4), np.random.default_rng(4)
    late = np.arange(48) >= 30
    rates = [base * (1 + rise * late) for base in (0.01, 0.05, 0.3) for rise in (-1, -0.5, 0.5, 2)]
    masks = np.vstack([draw(groups, rate, rng, 20) for rate in rates])
    found = run_screen(groups, masks, level=1.0)
    monkeypatch.setattr(permutation._Windows, "ignore_under", lambda *_: None)
    assert found.p_value.tolist() == run_screen(groups, masks, level=1.0).p_value.tolist()
    assert len(set(found.p_value)) > 10


def test_one_odd_step_is_no_change():
    groups, rng = layout(60, 16, 8), np.random.default_rng(3)
    blips = [draw(groups, np.where(np.arange(60) == at, 1, 0.02), rng) for at in (0, 30, 59)]
    assert not len(run_screen(groups, np.vstack(blips)).feature)


@pytest.mark.parametrize("steps", [2, 4, 5, 19, 20, 33, 257, 1000])
def test_every_window_leaves_something_outside_it(steps):
    timeline = Timeline.of(layout(steps, 3, 2))
    start, end = (
        timeline.first_step[timeline.cuts[side]] for side in (timeline.starts, timeline.ends)
    )
    assert (start > 0).all() and (start < end).all() and (end <= steps).all()
    assert timeline.groups.sum() == 3 * steps and len(timeline.groups) <= 256
