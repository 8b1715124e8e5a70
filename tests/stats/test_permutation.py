import numpy as np
import pytest

from rolloutdiff.config import ScreenSettings
from rolloutdiff.stats import permutation
from rolloutdiff.stats.likelihood import deviance
from rolloutdiff.stats.permutation import Columns, Timeline, screen, step_down
from tests.stats.helpers import draw, layout


def timeline_of(groups, exchangeable):
    return Timeline.of(groups, exchangeable, np.random.default_rng(0).permutation(groups.count))


def run_screen(groups, masks, exchangeable=True, level=0.025, **settings):
    """Feature -> its p-value, and the first step of its window and the first after it."""
    cells, timeline = groups.cells_of(masks), timeline_of(groups, exchangeable)
    sums = (
        cells.table(timeline.stretch_of_group, timeline.stretches, cells.share),
        cells.table(timeline.unit_of_group, timeline.units, cells.share),
        cells.by_feature(cells.share**2),
    )
    head_start = 10.0 * (np.arange(len(masks)) % 50 == 0)
    columns = Columns.of(timeline, groups.size > 0, sums, 1 / groups.size[0], head_start)
    p_value = screen([columns], timeline, ScreenSettings(level=level, **settings))
    windows = timeline.first_step[timeline.windows[columns.window]].tolist()
    return {at: (p, *windows[at]) for at, p in enumerate(p_value.tolist()) if p <= level}


both_ways = pytest.mark.parametrize("exchangeable", [True, False])


def test_step_down_agrees_with_its_definition():
    rng = np.random.default_rng(0)
    observed, null = np.array([9.0, 6, 4, 1]), rng.chisquare(1, (99, 5))
    raw = [(1 + (null[:, k:].max(axis=1) >= observed[k]).sum()) / 100 for k in range(4)]
    assert step_down(observed, null).tolist() == [max(raw[: k + 1]) for k in range(4)]


@pytest.mark.parametrize(
    ("shape", "exchangeable"), [((40, 4, 4), True), ((40, 4, 4), False), ((8, 24, 4), True)]
)
def test_unchanged_runs_pass_at_the_stated_level(shape, exchangeable):
    groups, rng = layout(*shape), np.random.default_rng(1)
    runs = [draw(groups, 0.2, rng, 200) for _ in range(150)]
    alarms = sum(bool(run_screen(groups, m, exchangeable, 0.2, permutations=19)) for m in runs)
    assert 12 <= alarms <= 44  # 30 are expected, with a standard deviation of 4.9.


@both_ways
def test_rises_falls_and_transients_are_found_beside_a_huge_change(exchangeable):
    groups, rng = layout(64, 8, 8), np.random.default_rng(2)
    step = np.arange(64)
    rates = [
        np.where(step < 32, 0, 1),
        np.where(step < 40, 0.01, 0.08),
        np.where(step < 20, 0.5, 0.35),
        np.where((step >= 16) & (step < 32), 0.3, 0.1),
    ]
    masks = np.vstack([*(draw(groups, rate, rng) for rate in rates), draw(groups, 0.1, rng, 300)])
    found = run_screen(groups, masks, exchangeable)
    assert sorted(found) == [0, 1, 2, 3]
    expected = [[0.005, 32, 64], [0.005, 40, 64], [0.005, 20, 64], [0.005, 16, 32]]
    assert (np.abs(np.array(list(found.values())) - expected) <= [0, 2, 2]).all()


def test_what_the_permutations_skip_changes_no_p_value(monkeypatch):
    groups, rng = layout(48, 6, 4), np.random.default_rng(4)
    late = np.arange(48) >= 30
    rates = [base * (1 + rise * late) for base in (0.01, 0.05, 0.3) for rise in (-1, -0.5, 0.5, 2)]
    masks = np.vstack([draw(groups, rate, rng, 20) for rate in rates])
    found = run_screen(groups, masks, level=1.0)
    start = permutation._Shuffles.__init__
    monkeypatch.setattr(
        permutation._Shuffles, "__init__", lambda *given: start(*given[:-1], given[-1] * 0)
    )
    assert found == run_screen(groups, masks, level=1.0)
    assert len({p_value for p_value, *_ in found.values()}) > 10


@both_ways
@pytest.mark.parametrize("steps", [6, 19, 20, 60, 300])
def test_a_jump_after_the_first_step_or_before_the_last_is_found(steps, exchangeable):
    groups, rng, step = layout(steps, 32, 2), np.random.default_rng(3), np.arange(steps)
    jumps = [draw(groups, np.where(step < at, 0.06, 0.95), rng) for at in (1, steps - 1)]
    found = run_screen(groups, np.vstack([*jumps, draw(groups, 0.1, rng, 300)]), exchangeable)
    assert sorted(found) == [0, 1]


def test_so_is_one_that_takes_two_steps_among_whole_batches_of_single_samples():
    groups, rng = layout(32, 32, 1), np.random.default_rng(3)
    jump = draw(groups, np.r_[0.15, 0.6, np.full(30, 0.97)], rng)
    assert list(run_screen(groups, np.vstack([jump, draw(groups, 0.1, rng, 3000)]), False)) == [0]


def test_batches_that_keep_to_topics_are_no_change():
    groups, alarms = layout(40, 16, 4), 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        masks = np.vstack([draw(groups, rng.beta(2, 6, 40), rng) for _ in range(100)])
        alarms += bool(run_screen(groups, masks, exchangeable=False))
    assert alarms <= 4


def test_among_such_batches_one_odd_step_in_the_middle_is_no_change():
    groups, rng = layout(60, 16, 8), np.random.default_rng(3)
    odd = draw(groups, np.where(np.arange(60) == 30, 1, 0.02), rng)
    assert not run_screen(groups, odd, exchangeable=False)


@both_ways
@pytest.mark.parametrize("steps", [2, 4, 5, 19, 20, 33, 257, 1000])
def test_every_window_leaves_something_outside_it(steps, exchangeable):
    timeline = timeline_of(layout(steps, 3, 2), exchangeable)
    start, end = timeline.first_step[timeline.windows].T
    assert (start > 0).all() and (start < end).all() and (end <= steps).all()
    start, end = timeline.windows_of_units().T
    assert (start > 0).all() and (start < end).all() and (end <= timeline.units).all()


@pytest.mark.parametrize("way", [-1, 1])
def test_no_ratio_over_the_bar_is_passed_over_by_its_plain_z(way):
    count, bar, size = 120.0, permutation.MIN_Z, np.arange(4.0, 120, 4)[:, None]
    p, spread = np.tile([0.01, 0.03, 0.1, 0.5, 0.95], 3), np.repeat([0.1, 1, 3.5], 5)
    deviation = np.sqrt(size * (1 - size / count) * spread * p * (1 - p))
    inside = p * size + way * permutation._plain_z(bar, way, size, count, p, spread) * deviation
    inside = np.clip(inside, np.maximum(p * count - count + size, 0), np.minimum(size, p * count))
    ratio = deviance(inside, size, p * count, count) / spread
    assert ratio.max() <= bar**2 * 1.001 and np.median(ratio) > bar**2 / 2
