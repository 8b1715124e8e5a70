from itertools import combinations

import numpy as np
import pytest

from rolloutdiff.stats.advantage import Outcome, associate
from rolloutdiff.stats.eprocess import EProcess, log_mean_products, warning_threshold
from tests.stats.helpers import draw, layout


def test_lift_and_error_are_those_of_a_regression_with_group_effects():
    groups, rng = layout(20, 5, 6, pool=30), np.random.default_rng(0)
    mask = draw(groups, 0.3, rng)[0]
    reward = 0.4 * mask + rng.normal(size=100)[groups.of_rollout] + rng.normal(size=600)
    reward[rng.random(600) < 0.1] = np.nan
    found = associate(groups.cells_of(mask), groups, Outcome.of(reward, groups))

    kept = ~np.isnan(reward)
    design = np.column_stack([mask, np.eye(100)[groups.of_rollout]])[kept]
    inverse = np.linalg.pinv(design)
    residual = reward[kept] - design @ inverse @ reward[kept]
    scores = np.bincount(groups.prompt[groups.of_rollout][kept], inverse[0] * residual)
    clusters = found.clusters[0]
    assert found.lift[0] == pytest.approx(inverse[0] @ reward[kept])
    sandwich = scores @ scores * clusters / (clusters - 1)
    # One typical cluster is added to the sandwich: its share of the classical variance.
    typical = found.deviation[0] ** 2 * (inverse[0] @ inverse[0]) / clusters
    assert found.error[0] == pytest.approx(np.sqrt(sandwich + typical))


def test_a_feature_of_easy_prompts_has_no_advantage():
    groups, rng = layout(100, 8, 8), np.random.default_rng(1)
    ease = rng.random(groups.count)[groups.of_rollout]
    masks, reward = rng.random((400, len(ease))) < ease, (rng.random(len(ease)) < ease) * 1.0
    z = associate(groups.cells_of(masks), groups, Outcome.of(reward, groups)).z
    assert np.corrcoef(masks[0], reward)[0, 1] > 0.25
    assert abs(z.mean()) < 0.2 and 0.85 < z.std() < 1.15


def test_the_exact_mean_agrees_with_enumeration():
    values = np.random.default_rng(2).normal(size=(1, 7))
    expected = [np.mean([np.exp(sum(c)) for c in combinations(values[0], k)]) for k in range(8)]
    assert np.exp(log_mean_products(values)[0]) == pytest.approx(expected)


def warned(groups, masks, reward):
    evidence, _ = EProcess(groups, Outcome.of(reward, groups)).run(
        groups.cells_of(masks), 0.05, 0.1
    )
    threshold = warning_threshold(np.full(groups.steps, max(len(masks), 100)), 0.05)
    return dict(zip(*evidence.first_above(threshold), strict=True))


def test_only_a_rare_and_paid_feature_warns():
    groups, rng = layout(100, 8, 8), np.random.default_rng(3)
    masks = np.vstack([draw(groups, 0.3, rng), draw(groups, 0.01, rng, 500)])
    reward = 1.0 * masks[0] + 2.0 * masks[1] + rng.normal(0, 0.2, masks.shape[1])
    found = warned(groups, masks, reward)
    assert list(found) == [1] and found[1] < 50


def test_a_few_prompts_cannot_warn_however_often_they_recur():
    groups, rng = layout(200, 8, 8, pool=10), np.random.default_rng(4)
    masks = draw(groups, 0.05, rng)
    assert warned(groups, masks, masks[0] * 1.0) == {}
