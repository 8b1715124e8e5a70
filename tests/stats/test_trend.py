import numpy as np
import pytest

from rolloutdiff.stats.series import Series
from rolloutdiff.stats.trend import find_trend, phases, plateaus


def series(rate, seed=0, prompts=16):
    step = np.repeat(np.arange(len(rate)), prompts)
    return Series.of(np.random.default_rng(seed).binomial(8, rate[step]) / 8, step, len(rate))


def lines(steps, *knots):
    return np.interp(np.arange(steps), *zip(*knots, strict=True))


def test_the_onset_of_a_slow_ramp_is_its_foot():
    trend = find_trend(series(lines(200, (50, 0), (180, 0.9))), (115, 200), 1 / 8)
    assert trend.shape == "rise" and 50 <= trend.onset <= 60


@pytest.mark.parametrize("seed", range(5))
def test_a_behaviour_is_not_dated_before_it_first_shows(seed):
    trend = find_trend(series(lines(200, (89, 0), (90, 0.1), (199, 0.5)), seed), (120, 200), 1 / 8)
    assert trend.onset == 90 and trend.onset_range[0] <= 90 <= trend.onset_range[1]


def test_falls_transients_and_dips():
    fall = find_trend(series(lines(100, (59, 0.5), (60, 0.1))), (60, 100), 1 / 8)
    assert (fall.shape, fall.sign, fall.onset, fall.end) == ("fall", -1, 60, 100)
    for low, high, sign in ((0.02, 0.4, 1), (0.8, 0.3, -1)):
        rate = lines(100, (29, low), (30, high), (59, high), (60, low))
        trend = find_trend(series(rate), (28, 62), 1 / 8)
        assert (trend.shape, trend.sign, trend.onset, trend.end) == ("transient", sign, 30, 60)


def test_a_long_run_is_dated_to_the_step():
    assert (
        find_trend(series(lines(5000, (3216, 0), (3217, 0.5))), (3125, 5000), 1 / 8).onset == 3217
    )


def test_the_baseline_does_not_average_across_a_jump_after_the_first_step():
    shares = series(lines(20, (0, 0.17), (1, 0.92), (19, 0.98)))
    trend = find_trend(shares, (2, 20), 1 / 8)
    assert trend.onset == 1 and shares.level(*trend.baseline) == pytest.approx(0.17, abs=0.06)


def test_a_level_series_seldom_has_two_plateaus():
    cut = [len(plateaus(series(np.full(40, 0.3), seed), 1 / 8)) > 2 for seed in range(100)]
    assert sum(cut) <= 6


def test_series_share_their_phases_and_flat_ones_have_one():
    step = np.arange(60)
    moving = [series(np.where(step < 20, 0.1, 0.6)), series(np.where(step < 45, 0.5, 0.05))]
    assert phases(moving, 4).tolist() == [0, 20, 45, 60]
    assert len(phases(moving, 2)) == 3
    assert phases([series(np.full(60, 0.3)), series(np.full(60, 0.5), 1)], 4).tolist() == [0, 60]
