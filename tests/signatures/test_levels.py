import numpy as np
import polars as pl
import pytest

from rolloutdiff import store
from rolloutdiff.signatures.levels import median_so_far, sustained
from rolloutdiff.signatures.quantity import Quantity
from rolloutdiff.signatures.rollouts import Rollouts
from rolloutdiff.stats.onset import find_onset
from tests.signatures.helpers import ramp


def series(values):
    return Quantity.logged("x", np.arange(1, len(values) + 1), np.asarray(values, float))


@pytest.mark.parametrize("seed", range(4))
def test_the_onset_fit_agrees_with_plain_least_squares(seed):
    values = ramp(1, 2, onset=15, over=8, steps=30, noise=0.1, seed=seed)
    fits = []
    for first in range(1, 30):
        for length in (1, 2, 3, 4, 5, 6, 8, 11, 14, 18, 23, 30):
            shape = np.clip((np.arange(30) - first + 1) / length, 0, 1)
            fits.append((np.corrcoef(shape, values)[0, 1], -first))
    r, first = max(fits)
    found = find_onset(values)
    assert (found.at, found.z) == (-first, pytest.approx(r * (28 / (1 - r**2)) ** 0.5))


def test_a_slow_ramp_is_dated_at_its_foot_and_not_its_middle():
    found = sustained(series(ramp(1, 5, onset=50, over=100, steps=200)), above=4)
    assert abs(found.first_step - 50) <= 3
    assert found.alert_step > 120


def test_a_ramp_from_the_first_step_is_a_change():
    assert sustained(series(np.linspace(1, 3, 100)), above=2).first_step <= 3


@pytest.mark.parametrize("width", [1, 2, 6])
def test_a_blip_is_not_sustained(width):
    values = np.ones(100)
    values[50 : 50 + width] = 1e9
    assert sustained(series(values), above=2) is None


def test_a_fault_that_ends_has_an_end_and_a_later_one_replaces_it():
    values = np.repeat([1, 5, 1, 5], 30)
    over = sustained(series(values[:90]), above=2)
    assert (over.first_step, over.alert_step, over.end_step) == (31, 37, 61)
    again = sustained(series(values), above=2)
    assert (again.first_step, again.end_step) == (91, None)


def test_a_level_from_the_start_counts_only_if_asked_and_a_warm_up_never():
    assert sustained(series([5] * 40), above=2) is None
    assert sustained(series([5] * 40), above=2, must_change=False).from_start
    assert sustained(series([5] * 20 + [1] * 20), above=2, must_change=False) is None


def test_the_running_median_never_looks_ahead():
    values = ramp(1, 9, steps=300)
    assert np.array_equal(median_so_far(values)[:170], median_so_far(values[:170]))


def test_a_long_curve_is_binned():
    curve = series(np.arange(5000)).curve()
    assert (len(curve.steps), curve.steps[1], curve.values[0]) == (200, 26, 12)


def test_a_batch_of_prompts_that_is_used_again_stays_in_its_point():
    rows = [
        {
            "step": step,
            "prompt": f"Task {step // 4} {task}",
            "completion": "Done.",
            "reward": sample,
        }
        for step in range(24)
        for task in range(5)
        for sample in range(2)
    ]
    rollouts = Rollouts(store.ingest(pl.DataFrame(rows)).load())
    assert rollouts.series("reward", rollouts.reward).steps.tolist() == [0, 4, 8, 12, 16, 20]
