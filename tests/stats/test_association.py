import numpy as np
import pytest

from rolloutdiff.stats.association import Peers, Siblings
from tests.stats.helpers import draw, layout


def slope(groups, mask, reward, **given):
    peers = Peers(groups, **given)
    return peers.associate(mask, peers.outcome(reward))


def least_squares(mask, reward, *effects):
    kept = ~np.isnan(reward)
    design = np.column_stack([mask, *(np.eye(each.max() + 1)[each] for each in effects)])
    return np.linalg.lstsq(design[kept], reward[kept], rcond=None)[0][0]


def test_with_siblings_the_lift_is_that_of_a_regression_with_group_effects():
    groups, rng = layout(20, 5, 6, pool=30), np.random.default_rng(0)
    mask = draw(groups, 0.3, rng)[0]
    reward = 0.4 * mask + rng.normal(size=100)[groups.of_rollout] + rng.normal(size=600)
    reward[rng.random(600) < 0.1] = np.nan
    expected = least_squares(mask, reward, groups.of_rollout)
    assert slope(groups, mask, reward).lift == pytest.approx(expected)


def test_without_siblings_it_has_step_and_prompt_effects():
    groups, rng = layout(20, 15, 1, pool=30), np.random.default_rng(0)
    hard = rng.random(groups.prompts)[groups.prompt]
    mask = rng.random(groups.count) < hard
    reward = 0.2 * mask - hard + groups.step / 20 + rng.normal(0, 0.1, groups.count)
    found = slope(groups, mask, reward)
    expected = least_squares(mask, reward, groups.step, groups.prompt)
    assert found.lift == pytest.approx(expected, abs=1e-4)
    assert reward[mask].mean() < reward[~mask].mean() and found.z > 3


def test_where_no_prompt_recurs_its_topic_is_held_equal():
    groups, rng = layout(20, 60, 1), np.random.default_rng(0)
    topic = rng.random(groups.prompts)
    mask, reward = rng.random(len(topic)) < topic, topic + rng.normal(0, 0.1, len(topic))
    assert slope(groups, mask, reward).z > 5
    assert abs(slope(groups, mask, reward, topics=lambda: topic[:, None]).z) < 2


@pytest.mark.parametrize("shape", [(40, 8, 4), (40, 32, 1)])
def test_the_interval_covers_the_bonus(shape):
    groups, covered = layout(*shape, pool=80), 0
    prompt = groups.prompt[groups.of_rollout]
    for seed in range(300):
        rng = np.random.default_rng(seed)
        mask = rng.random(len(prompt)) < rng.beta(1, 3, groups.prompts)[prompt]
        reward = (rng.random(len(prompt)) < rng.random(groups.prompts)[prompt]) + 0.05 * mask
        found = slope(groups, mask, reward)
        covered += found.low <= 0.05 <= found.high
    assert 0.92 <= covered / 300 <= 0.98


def test_a_feature_of_easy_prompts_has_no_advantage():
    groups, rng = layout(100, 8, 8), np.random.default_rng(1)
    ease = rng.random(groups.count)[groups.of_rollout]
    masks, reward = rng.random((400, len(ease))) < ease, (rng.random(len(ease)) < ease) * 1.0
    z = Siblings(groups, Peers(groups).outcome(reward)).z(groups.cells_of(masks))
    assert np.corrcoef(masks[0], reward)[0, 1] > 0.25
    assert abs(z.mean()) < 0.2 and 0.85 < z.std() < 1.15
