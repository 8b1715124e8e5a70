import numpy as np
import pytest
from scipy import sparse

from rolloutdiff.stats.union import best_union


def search(bonus, seed):
    rng, group = np.random.default_rng(seed), np.repeat(np.arange(400), 6)
    features = rng.random((200, len(group))) < 0.02
    score = bonus * features[:12].any(axis=0) + rng.normal(0, 0.4, len(group))
    centred = score - np.bincount(group, score)[group] / 6
    matrix, cost = sparse.csr_array(features * 1.0), np.full(200, 6.0)
    return best_union(matrix, cost, centred, group, group >= 0), features, score, group


def test_the_members_are_found_and_the_bonus_is_least_squares_within_groups():
    union, features, score, group = search(1.0, 0)
    assert sorted(union.members) == list(range(12))
    design = np.column_stack([features[:12].any(axis=0), np.eye(400)[group]])
    assert union.bonus == pytest.approx(np.linalg.lstsq(design, score, rcond=None)[0][0])


@pytest.mark.parametrize("seed", range(5))
def test_noise_has_no_union(seed):
    assert len(search(0.0, seed)[0].members) <= 1
