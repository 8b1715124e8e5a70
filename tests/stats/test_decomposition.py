import numpy as np
import pytest
from scipy import sparse

from rolloutdiff.stats.association import Peers
from rolloutdiff.stats.decomposition import Decomposition, cross_fitted
from tests.stats.helpers import layout

GROUPS = layout(2, 100, 4)
LATE = GROUPS.rollout_step == 1
CONTRAST = np.where(LATE, 1, -1) / LATE.sum()


def decomposed(seed, late_rates=(0.7, 0.7)):
    """The first habit earns 0.4 and the second nothing. Skill adds 0.2 that neither explains."""
    rng, peers, known = np.random.default_rng(seed), Peers(GROUPS), np.ones(len(LATE), bool)
    rates = np.where(LATE[:, None], late_rates, 0.2)
    columns = (rng.random(rates.shape) < rates) * 1.0
    ease = rng.normal(0, 0.3, GROUPS.count)[GROUPS.of_rollout]
    score = 0.4 * columns[:, 0] + 0.2 * LATE + ease + rng.normal(0, 0.3, len(LATE))
    among_peers = np.column_stack([peers.residual(each, known) for each in columns.T])
    residuals = among_peers, peers.residual(score, known)
    return Decomposition.of(columns, score, residuals, CONTRAST, GROUPS.of_rollout, np.ones(2))


@pytest.mark.parametrize(("column", "true"), [(0, 0.2), (1, 0.0)])
def test_the_interval_of_a_part_covers_it(column, true):
    parts = [decomposed(seed).part(np.arange(2) == column) for seed in range(200)]
    assert 0.91 <= np.mean([abs(each.value - true) < 1.96 * each.error for each in parts]) <= 0.99


def test_what_is_rewarded_and_did_not_move_has_no_part():
    found = decomposed(0, (0.2, 0.7))
    assert found.slopes[0] == pytest.approx(0.4, abs=0.06)
    assert abs(found.part(np.array([True, False])).value) < 0.03


def test_a_cross_fitted_score_learns_a_pattern_and_cannot_learn_a_row_by_heart():
    rng = np.random.default_rng(0)
    features = rng.random((1000, 2000)) < 0.01
    features[:, 0] = rng.random(1000) < 0.5
    targets = np.column_stack([features[:, 0], rng.normal(size=1000)])
    found = cross_fitted(sparse.csr_array(features * 1.0), targets, np.arange(1000) % 5)
    pattern, noise = (np.corrcoef(found[:, at], targets[:, at])[0, 1] for at in (0, 1))
    assert pattern > 0.6 and abs(noise) < 0.1
