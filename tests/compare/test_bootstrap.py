import numpy as np
import pytest
from scipy import stats

from rolloutdiff.stats.bootstrap import MAX_BLOCKS, Bootstrap, Means
from scripts.measure_compare import covers_zero


def means(values):
    return Means.of(np.asarray(values, float), np.arange(len(values)), len(values))


def level(values):
    return Bootstrap(len(values), 8000, 0.95, 0).level(means(values), "x").interval(0.95)


@pytest.mark.parametrize(("right", "prompts"), [(3, 10), (45, 50), (20, 20), (0, 500)])
def test_a_rate_gets_jeffreys_interval(right, prompts):
    low, high = stats.beta.ppf([0.025, 0.975], right + 0.5, prompts - right + 0.5)
    expected = (low if right else 0, high if right < prompts else 1)
    found = level(np.arange(prompts) < right)
    assert found == pytest.approx(expected, abs=0.05 * (high - low))


@pytest.mark.parametrize("prompts", [12, 300])
def test_a_paired_difference_agrees_with_students_t(prompts):
    random = np.random.default_rng(prompts)
    a = random.normal(0, 5, prompts)
    b = a + random.normal(0.3, 1, prompts)
    low, high = stats.ttest_rel(b, a).confidence_interval()
    found = Bootstrap(prompts, 8000, 0.95, 0).difference(means(a), means(b), "x")
    assert found.value == pytest.approx(np.mean(b - a))
    assert found.interval(0.95) == pytest.approx((low, high), abs=0.15 * (high - low))


def test_blocks_of_prompts_give_the_same_width():
    values = np.random.default_rng(0).normal(size=10 * MAX_BLOCKS)
    low, high = Bootstrap(len(values), 1000, 0.95, 0).level(means(values), "x").interval(0.95)
    assert high - low == pytest.approx(2 * 1.96 * stats.sem(values), rel=0.1)


@pytest.mark.parametrize("value", [0.0, 1.0, 0.5, 7.0, -3.0])
def test_agreeing_prompts_give_no_certainty(value):
    widths = []
    for prompts in (10, 100):
        same = means(np.full(prompts, value))
        low, high = Bootstrap(prompts, 2000, 0.95, 0).difference(same, same, "x").interval(0.95)
        assert low < 0 < high
        widths.append(high - low)
    assert widths[1] < widths[0] / 5


def test_one_prompt_with_many_rollouts_is_still_one_prompt():
    prompt = np.r_[np.zeros(500, int), np.arange(1, 20)]
    a, b = (Means.of(values, prompt, 20) for values in (0.0 * prompt, 1.0 * (prompt == 0)))
    assert Bootstrap(20, 2000, 0.95, 0).difference(a, b, "x").interval(0.95)[0] < 0


@pytest.mark.parametrize(
    ("column", "paired"), [("0/1 at 44%, 6 samples", True), ("skewed length, 1 sample", False)]
)
def test_intervals_cover_zero_when_nothing_changed(column, paired):
    random = np.random.default_rng(3)
    assert 0.92 <= np.mean([covers_zero(column, 20, paired, random) for _ in range(400)]) <= 0.98
