from itertools import combinations

import numpy as np
import pytest

from rolloutdiff.stats.association import Peers, Siblings
from rolloutdiff.stats.eprocess import EProcess, log_mean_products
from tests.stats.helpers import draw, layout


def test_the_exact_mean_agrees_with_enumeration():
    values = np.random.default_rng(2).normal(size=(1, 7))
    expected = [np.mean([np.exp(sum(c)) for c in combinations(values[0], k)]) for k in range(8)]
    assert np.exp(log_mean_products(values)[0]) == pytest.approx(expected)


def warned(groups, masks, reward):
    process = EProcess(Siblings(groups, Peers(groups).outcome(reward)))
    evidence = process.run(groups.cells_of(masks), 0.05, 0.1)
    threshold = np.full(groups.steps, np.log(max(len(masks), 100) / 0.05))
    return dict(zip(*evidence.first_above(threshold), strict=True))


def test_only_a_rare_and_rewarded_feature_warns():
    groups, rng = layout(100, 8, 8), np.random.default_rng(3)
    masks = np.vstack([draw(groups, 0.3, rng), draw(groups, 0.01, rng, 500)])
    reward = 1.0 * masks[0] + 2.0 * masks[1] + rng.normal(0, 0.2, masks.shape[1])
    found = warned(groups, masks, reward)
    assert list(found) == [1] and found[1] < 50


def test_a_few_prompts_cannot_warn_however_often_they_recur():
    groups, rng = layout(200, 8, 8, pool=10), np.random.default_rng(4)
    masks = draw(groups, 0.05, rng)
    assert warned(groups, masks, masks[0] * 1.0) == {}
