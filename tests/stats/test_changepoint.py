from itertools import combinations, pairwise

import numpy as np
import pytest

from rolloutdiff.stats.changepoint import partition, trace
from rolloutdiff.stats.likelihood import log_likelihood
from rolloutdiff.stats.replication import replicates
from rolloutdiff.stats.series import Series


def series(rate, seed=0, prompts=16):
    step = np.repeat(np.arange(len(rate)), prompts)
    return Series.of(np.random.default_rng(seed).binomial(8, rate[step]) / 8, step, len(rate))


def lines(steps, *knots):
    return np.interp(np.arange(steps), *zip(*knots, strict=True))


@pytest.mark.parametrize("seed", range(5))
def test_partition_finds_the_best_of_all_segmentations(seed):
    total, groups = np.random.default_rng(seed).integers(0, 11, 10) * 1.0, np.full(10, 10.0)

    def cost(bounds):
        return sum(
            3 - 2 * log_likelihood(total[a:b].sum(), 10 * (b - a)) for a, b in pairwise(bounds)
        )

    options = [(0, *cuts, 10) for k in range(5) for cuts in combinations(range(1, 10), k)]
    best = min(cost(bounds) for bounds in options if min(np.diff(bounds)) >= 2)
    assert cost(partition(total, groups, 3, 2)) == pytest.approx(best)


def test_the_onset_of_a_slow_ramp_is_its_foot():
    course = trace(series(lines(200, (50, 0), (180, 0.9))), (115, 200), 1 / 8)
    assert course.shape == "rise" and 50 <= course.onset <= 60


@pytest.mark.parametrize("seed", range(5))
def test_a_behaviour_is_not_dated_before_its_first_carrier(seed):
    course = trace(series(lines(200, (89, 0), (90, 0.1), (199, 0.5)), seed), (120, 200), 1 / 8)
    assert course.onset == 90 and course.onset_range[0] <= 90 <= course.onset_range[1]


def test_falls_transients_and_dips():
    fall = trace(series(lines(100, (59, 0.5), (60, 0.1))), (60, 100), 1 / 8)
    assert (fall.shape, fall.sign, fall.onset, fall.end) == ("fall", -1, 60, 100)
    for low, high, sign in ((0.02, 0.4, 1), (0.8, 0.3, -1)):
        rate = lines(100, (29, low), (30, high), (59, high), (60, low))
        course = trace(series(rate), (28, 62), 1 / 8)
        assert (course.shape, course.sign, course.onset, course.end) == ("transient", sign, 30, 60)


def test_a_long_run_is_dated_to_the_step():
    assert trace(series(lines(5000, (3216, 0), (3217, 0.5))), (3125, 5000), 1 / 8).onset == 3217


def test_replication_needs_both_halves_at_the_same_time():
    rise, late = lines(100, (29, 0.1), (30, 0.4)), lines(100, (84, 0.1), (85, 0.4))
    course = trace(series(rise), (30, 100), 1 / 8)
    others = [rise, np.full(100, 0.1), late, 0.5 - rise]
    found = [replicates([series(rise, 1), series(rate, 2)], course, 1 / 8) for rate in others]
    assert found == [True, False, False, False]
    assert replicates([series(rise), series(rise, prompts=0)], course, 1 / 8) is None
