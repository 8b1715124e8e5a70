import numpy as np
import pytest
from scipy import stats

from rolloutdiff.stats.arrays import unit_ranks
from rolloutdiff.stats.groups import Groups
from rolloutdiff.stats.likelihood import deviance, group_dispersion, step_jitter
from rolloutdiff.stats.series import Series
from tests.stats.helpers import draw, layout


def test_prevalence_is_the_mean_over_groups_not_rollouts():
    groups = Groups(np.array([0, 1, 1, 1, 1, 2, 2]), np.array([0, 0, 1]), np.arange(3))
    masks = np.array([[1, 1, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0, 0], [0, 0, 0, 0, 1, 1, 1]], bool)
    cells = groups.cells_of(masks)
    prevalence = cells.table(groups.step, 2, cells.share) / groups.per_step[:, None]
    assert prevalence.tolist() == [[0.625, 0, 0.125], [0, 0, 1]]


def test_the_error_is_across_groups_and_zeros_are_not_certain():
    shares = np.array([0, 1, 0.25, 0.75, 0, 0, 0, 0])
    error = Series.of(shares, np.repeat([0, 1], 4), 2).error(samples=4)
    assert error[0] == pytest.approx(stats.sem(shares[:4]))
    assert error[1] == pytest.approx(np.sqrt(0.5 / 17 * 16.5 / 17 / 16))


def test_a_lone_group_borrows_its_neighbours_spread():
    shares = np.array([0, 1, 0, 1, 0.5, 0, 1.0])
    error = Series.of(shares, np.arange(7), 7).error_with_neighbours(samples=32)
    assert error[3] == pytest.approx(np.std(shares[1:6], ddof=1))


@pytest.mark.parametrize("table", [[[3, 97], [40, 160]], [[0, 50], [9, 41]], [[10, 10], [30, 30]]])
def test_the_deviance_is_the_g_statistic(table):
    table = np.array(table)
    expected = stats.chi2_contingency(table, correction=False, lambda_="log-likelihood").statistic
    found = deviance(table[0, 0], table[0].sum(), table[:, 0].sum(), table.sum())
    assert found == pytest.approx(expected, abs=1e-6)


def test_dispersion_runs_from_independent_siblings_to_identical_ones():
    groups, rng = layout(100, 20, 8), np.random.default_rng(0)
    independent, identical = groups.mean(draw(groups, 0.3, rng)[0]), rng.random(2000) < 0.3
    found = [
        group_dispersion(s.sum(), (s**2).sum(), 2000, 0) for s in (independent, identical * 1.0)
    ]
    assert found == pytest.approx([1 / 8, 1], rel=0.1)


def test_step_jitter_sees_alike_batches_but_not_a_trend():
    rng, count = np.random.default_rng(0), np.full(400, 16)
    trend, batches = rng.binomial(16, np.linspace(0.3, 0.7, 400)), 16 * rng.integers(2, size=400)
    found = step_jitter(np.column_stack([trend, batches]) * 1.0, count)[-1]
    assert found[0] < 1 < 10 < found[1]


def test_ranks_ignore_scale_rounding_and_missing_values():
    values = np.array([0.1 + 0.2, 0.3, np.nan, 7, -1])
    assert unit_ranks(values).tolist() == pytest.approx([0.5, 0.5, 0.5, 1, 0])
    assert unit_ranks(values * 1e-9).tolist() == unit_ranks(values).tolist()
    assert unit_ranks(np.array([2.0, 2.0])).tolist() == [0, 0]
