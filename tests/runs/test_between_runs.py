import numpy as np
import pytest
from scipy import stats

from rolloutdiff.stats.between_runs import least_p_value, max_t_test


@pytest.mark.parametrize("sizes", [(4, 4), (2, 5), (2, 2, 3)])
def test_one_row_gets_the_p_value_of_an_exact_permutation_test(sizes):
    label = np.repeat(np.arange(len(sizes)), sizes)
    levels = np.random.default_rng(1).normal(label, 0.8)
    groups = [levels[label == each] for each in range(len(sizes))]
    exact = stats.permutation_test(
        groups, lambda *g, axis: stats.f_oneway(*g, axis=axis)[0], alternative="greater"
    )
    assert max_t_test(levels[None], label, 0)[0] == pytest.approx(exact.pvalue)


@pytest.mark.parametrize(
    ("sizes", "least"), [((1, 1), 1), ((3, 3), 0.1), ((4, 4), 2 / 70), ((1, 2), 1 / 3)]
)
def test_a_clean_split_gets_the_least_p_value(sizes, least):
    label = np.repeat([0, 1], sizes)
    assert least_p_value(sizes) == pytest.approx(least)
    assert max_t_test(label[None] * 1.0, label, 0)[0] == pytest.approx(least)


def test_the_level_holds_over_many_rows_of_noise():
    random, label = np.random.default_rng(0), np.repeat([0, 1], 5)
    alarms = [max_t_test(random.normal(size=(20, 10)), label, 0).min() <= 0.05 for _ in range(200)]
    assert sum(alarms) <= 18


def test_constant_and_unknown_rows_and_many_runs():
    label = np.repeat([0, 1], 15)
    levels = np.array([np.zeros(30), np.r_[np.nan, np.ones(29)], label])
    assert max_t_test(levels, label, 0) == pytest.approx([1, np.nan, 1e-4], nan_ok=True)
