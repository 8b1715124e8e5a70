import numpy as np
import pytest

from rolloutdiff.stats.association import Peers
from rolloutdiff.stats.onset import find_onset
from rolloutdiff.stats.outages import Outage, find_outages
from rolloutdiff.stats.scales import Scales
from tests.stats.helpers import layout

GROUPS = layout(40, 8, 4, pool=80)
SIZE = len(GROUPS.of_rollout)
PROMPT = GROUPS.prompt[GROUPS.of_rollout]


def rewarded(bonus, seed=0):
    rng = np.random.default_rng(seed)
    mask = rng.random(SIZE) < rng.beta(1, 3, GROUPS.prompts)[PROMPT]
    return mask, (rng.random(SIZE) < rng.random(GROUPS.prompts)[PROMPT]) + bonus * mask


def lift(mask, reward, environment=None):
    peers, unit = Peers(GROUPS), Scales.of(reward, GROUPS, environment).unit
    return peers.associate(mask, peers.outcome(reward / unit[GROUPS.of_rollout], unit))


@pytest.mark.parametrize("share", [1 / SIZE, 0.01, 0.1])
def test_sentinels_are_outliers_and_leave_the_lift_alone(share):
    mask, reward = rewarded(0.5)
    failed = np.random.default_rng(1).permutation(SIZE) < share * SIZE
    spoilt = np.where(failed, -1000, reward)
    assert (Scales.of(spoilt, GROUPS).outlier == failed).all()
    found = lift(mask, spoilt)
    assert found.z > 3 and found.low < 0.5 < found.high


def test_a_second_scale_is_that_of_an_environment():
    mask, reward = rewarded(0.5)
    other = GROUPS.prompt % 4 == 0
    rows = other[GROUPS.of_rollout]
    reward[rows], mask[rows] = 100 * np.random.default_rng(2).random(rows.sum()), False
    assert (Scales.of(reward, GROUPS, other.astype(int)).label == other).all()
    assert lift(mask, reward, other.astype(int)).lift == pytest.approx(0.5, abs=0.1)


def test_a_reward_that_grows_a_hundredfold_has_one_scale_and_no_outlier():
    growth = np.geomspace(2, 992, GROUPS.steps)[GROUPS.rollout_step]
    scales = Scales.of(growth * np.random.default_rng(0).uniform(0.5, 1.5, SIZE), GROUPS)
    assert scales.count == 1 and not scales.outlier.any()


@pytest.mark.parametrize("shaping", [0.1, 0.001])
def test_rare_successes_among_shaping_rewards_are_no_outliers(shaping):
    rng = np.random.default_rng(0)
    scales = Scales.of((rng.random(SIZE) < 0.02) + shaping * rng.random(SIZE), GROUPS)
    assert (scales.unit == 1).all() and not scales.outlier.any()


def test_an_outage_is_abrupt_and_a_policy_that_gets_there_is_not():
    rng, step = np.random.default_rng(0), GROUPS.rollout_step
    reward, out = rng.integers(2, size=SIZE) * 1.0, (step >= 15) & (step < 22)
    assert find_outages(reward, GROUPS) == []
    assert find_outages(np.where(out, 0, reward), GROUPS) == [Outage(15, 22, 0)]
    (gap,) = find_outages(np.where(out, np.nan, reward), GROUPS)
    assert (gap.start, gap.end) == (15, 22) and np.isnan(gap.value)
    for end in (0, 1):
        for seed in range(20):
            chance = np.interp(step, [0, 25], [0.5, end])
            assert (
                find_outages((np.random.default_rng(seed).random(SIZE) < chance) * 1.0, GROUPS)
                == []
            )


@pytest.mark.parametrize("steps_a_topic", [1, 5])
def test_a_hard_topic_is_no_outage(steps_a_topic):
    groups, found = layout(100, 8, 4), 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        ease = rng.normal(0, 2.5, 100)[groups.rollout_step // steps_a_topic]
        reward = (rng.logistic(size=len(ease)) < ease) * 1.0
        found += any(each.end - each.start > 1 for each in find_outages(reward, groups))
    assert found <= 2


def test_a_score_that_is_added_late_or_graded_now_and_then_has_no_outage():
    reward, step = np.random.default_rng(0).random(SIZE), GROUPS.rollout_step
    for absent in (step < 10, step % 5 > 0):
        assert find_outages(np.where(absent, np.nan, reward), GROUPS) == []


def test_the_range_of_an_onset_covers_the_foot_of_a_ramp():
    ramp = np.interp(np.arange(100), [39, 80], [0, 1])
    found = [find_onset(ramp + np.random.default_rng(s).normal(0, 0.2, 100)) for s in range(100)]
    assert sum(each.earliest <= 40 <= each.latest for each in found) >= 93
    assert np.median([each.latest - each.earliest for each in found]) < 25


def test_a_value_that_is_common_anyway_is_no_outage_where_it_is_commoner():
    random = np.random.default_rng(0)
    hard = (GROUPS.rollout_step >= 15) & (GROUPS.rollout_step < 22)
    for usual, found in ((0.02, 1), (0.3, 0)):
        failed = random.random(SIZE) < np.where(hard, 0.8, usual)
        assert len(find_outages(np.where(failed, 0, random.random(SIZE)), GROUPS)) == found


def test_a_passing_exploit_that_earns_the_top_score_is_no_outage():
    random = np.random.default_rng(0)
    hacks = (GROUPS.rollout_step >= 15) & (GROUPS.rollout_step < 22) & (random.random(SIZE) < 0.7)
    assert find_outages(np.where(hacks, 1, random.random(SIZE)), GROUPS) == []
