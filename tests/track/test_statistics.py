import numpy as np
import pytest
from scipy import stats

from rolloutdiff.analysis.core.data import RunData
from rolloutdiff.analysis.screen.screening import screen_alone
from rolloutdiff.commands.dumps import open_dump
from rolloutdiff.commands.options import Options
from rolloutdiff.stats.sampling import sample_groups
from rolloutdiff.stats.series import mean_interval, newcombe


@pytest.mark.parametrize("yes", [0, 3, 100, 200])
def test_independent_rollouts_get_about_the_exact_binomial_interval(yes):
    shares = (np.arange(200) < yes).astype(float)
    found = mean_interval(shares, np.arange(200), np.ones(200, int))
    assert found == pytest.approx(tuple(stats.binomtest(yes, 200).proportion_ci()), abs=0.002)


def test_the_interval_covers_when_prompts_differ_and_recur():
    random, covered = np.random.default_rng(0), 0
    prompt = np.arange(120) % 40
    for _ in range(400):
        shares = random.binomial(4, random.beta(0.5, 2, 40)[prompt]) / 4
        low, high = mean_interval(shares, prompt, np.full(120, 4))
        covered += low <= 0.2 <= high
    assert 0.92 <= covered / 400 <= 0.99


def test_newcombes_example():
    """56/70 against 48/80, from their Wilson intervals."""
    first, second = (
        stats.binomtest(*c).proportion_ci(method="wilson") for c in ((48, 80), (56, 70))
    )
    assert newcombe(0.6, first, 0.8, second) == pytest.approx((0.0524, 0.3339), abs=1e-4)


def test_a_sample_is_spread_evenly_and_keeps_siblings_together():
    random, group = np.random.default_rng(0), np.arange(8000) // 8
    rows = sample_groups(group, random.random(1000)[group], random.random(8000), 200)
    assert np.bincount(rows // 800).tolist() == [20] * 10
    assert set(np.unique(group[rows], return_counts=True)[1]) == {4}


def test_an_unchanged_behaviour_is_seldom_called_changed(table):
    options, random = Options.parse({}), np.random.default_rng(0)
    data = RunData.of(open_dump(table, options).run(), options.config, options.judging)
    prompt = data.rewards.peers.prompt
    masks = (random.random(len(prompt)) < random.beta(1, 4, 24)[prompt] for _ in range(100))
    assert sum(screen_alone(data, "track:x", mask).p_value <= 0.025 for mask in masks) <= 6
